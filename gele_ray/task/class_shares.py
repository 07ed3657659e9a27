"""Estimates how the classes' shares differ in unlabelled texts, from a model's scores on them."""

import numpy as np

from gele_ray.stats.metrics import Floats

MOST_ROUNDS, TOLERANCE = 500, 1e-6


def share_ratios(source: Floats, target: Floats) -> Floats:
    """Returns each class's share in the target over its share in the source, by expectation
    maximisation (Saerens et al. 2002). Both are calibrated probabilities, (texts, classes)."""
    # The model's own mean, so that a model that leans to a class does not look like a shift.
    before = source.mean(axis=0).clip(1e-12)
    after = before
    for _ in range(MOST_ROUNDS):
        weights = after / before
        expected = weights * (target.T @ (1 / (target @ weights)))
        # One more text with the source's shares keeps every class possible.
        previous, after = after, (expected + before) / (len(target) + 1)
        if np.abs(after - previous).max() < TOLERANCE:
            break
    return np.asarray(after / before)

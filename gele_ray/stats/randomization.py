"""The significance rule of Büyüköz et al. (2020), as a replication. It gives no verdict.

It runs Yeh's (2000) randomization test on every pair of seeds and takes the harmonic mean of the
p-values. That mean follows the smallest of them, so differences between seeds count as evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import AnyMetric, Counts, Floats, Metric, Numbers, metric_of

SHUFFLES = 10_000
_TIE = 1e-12
_DRAWS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Randomized:
    """A randomization test's counts: per pair of seeds, the shuffles as extreme as observed."""

    one_tailed: Numbers
    two_tailed: Numbers
    shuffles: int

    def harmonic_means(self, tails: int) -> tuple[float, float | None, float]:
        """Returns the harmonic means of p = r / R, of its nonzero values, of (r + 1) / (R + 1)."""
        counts = self.one_tailed if tails == 1 else self.two_tailed
        nonzero = _harmonic(counts[counts > 0] / self.shuffles) if counts.any() else None
        every = _harmonic(counts / self.shuffles) if counts.all() else 0.0
        return every, nonzero, _harmonic((counts + 1) / (self.shuffles + 1))


def randomize(
    metric: AnyMetric,
    first: Sequence[Predictions],
    second: Sequence[Predictions],
    shuffles: int = SHUFFLES,
    seed: int = 0,
) -> Randomized:
    """Tests if `first` is better, per pair of seeds. Give each one split, or two for Drop."""
    metric = metric_of(metric, first[0].classes)
    if first[0].labels.ndim > 1 or metric.kind not in ("accuracy", "macro_f1", "f1"):
        raise InputError(
            "The paper's test is for accuracy, macro_f1 or f1:<label>, with one label to a text. "
            "Leave out --replication."
        )
    rng, one, two = np.random.default_rng(seed), [], []
    for i, j in product(range(len(first[0].predicted)), range(len(second[0].predicted))):
        scores = [
            _shuffled_scores(metric, a, a.predicted[i], b.predicted[j], shuffles, rng)
            for a, b in zip(first, second, strict=True)
        ]  # each (2, 1 + R): both models, as observed and then shuffled
        if len(scores) == 2:  # the share of the score that is kept, which is 1 - Drop
            test, cross = scores
            scores = [np.divide(cross, test, np.zeros_like(test), where=test > 0)]
        gaps = scores[0][0] - scores[0][1]
        one.append(np.count_nonzero(gaps[1:] >= gaps[0] - _TIE))
        two.append(np.count_nonzero(abs(gaps[1:]) >= abs(gaps[0]) - _TIE))
    return Randomized(np.array(one), np.array(two), shuffles)


def _shuffled_scores(
    metric: Metric,
    split: Predictions,
    a: Numbers,
    b: Numbers,
    shuffles: int,
    rng: np.random.Generator,
) -> Floats:
    """Returns both models' scores, as observed and after each shuffle. Examples with the same label
    and predictions are interchangeable, so each such kind takes one binomial draw."""
    size, differ = len(split.classes), a != b
    codes = np.ravel_multi_index((split.labels[differ], a[differ], b[differ]), (size,) * 3)
    kinds, counts = np.unique(codes, return_counts=True)
    label, from_a, from_b = np.unravel_index(kinds, (size,) * 3)

    # What one swap of each kind adds to the first model's counts, and takes from the second's.
    more_hits, more_occurrences = np.zeros((2, len(kinds), size))
    each = np.arange(len(kinds))
    more_hits[each, label] = 1.0 * (from_b == label) - (from_a == label)
    more_occurrences[each, from_b], more_occurrences[each, from_a] = 1, -1

    counted = (Counts.of(split.labels, predicted, size) for predicted in (a, b))
    observed = [(counts.hits, counts.true + counts.predicted) for counts in counted]
    weights = metric.class_weights(split.labels)
    at_once = max(_DRAWS_AT_ONCE // max(len(kinds), size), 1)
    batches = [0, *(min(at_once, shuffles - done) for done in range(0, shuffles, at_once))]
    scores = []
    for batch in batches:
        swaps = rng.binomial(counts, 0.5, (batch, len(kinds))) if batch else 0 * counts[None]
        gained = swaps @ more_hits, swaps @ more_occurrences
        scores.append(
            [
                _from_counts(metric, hits + s * gained[0], occurrences + s * gained[1], weights)
                for s, (hits, occurrences) in zip((1, -1), observed, strict=True)
            ]
        )
    return np.concatenate(scores, axis=1)


def _from_counts(metric: Metric, hits: Floats, occurrences: Floats, weights: Floats) -> Floats:
    """Computes the metric from class counts: (..., classes) -> (...)."""
    if metric.weighs == "examples":
        return np.asarray(2 * hits.sum(axis=-1) / occurrences.sum(axis=-1))
    return np.asarray((2 * hits / np.maximum(occurrences, 1) * weights).sum(axis=-1))


def _harmonic(values: Floats) -> float:
    return len(values) / float((1 / values).sum())

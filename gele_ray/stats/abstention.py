"""Error against coverage, and the threshold at which an error can be promised."""

import math

import numpy as np
from numpy.typing import NDArray

from gele_ray.stats.metrics import Floats

RISK = 0.05  # of a promise that does not hold
CANDIDATES = 100
Marks = NDArray[np.bool_]


def errors_by_threshold(
    certainty: Floats, wrong: Marks, thresholds: Floats
) -> tuple[Floats, Floats]:
    """Counts the texts that are as certain as each threshold or more, and their errors."""
    answered, errors = (
        len(values) - np.searchsorted(np.sort(values), thresholds)
        for values in (certainty, certainty[wrong])
    )
    return answered.astype(float), errors.astype(float)


def least_answers(max_error: float) -> int:
    """So many held-out answers without an error are the fewest that support the promise."""
    return math.ceil(math.log(RISK) / math.log(1 - max_error))


def promised_threshold(
    held_out: tuple[Floats, Marks], guide: tuple[Floats, Marks], max_error: float
) -> float | None:
    """Returns the lowest certainty that keeps the error within `max_error`, or None. The method is
    Learn-then-Test (Angelopoulos et al. 2021), and each pair holds certainties and errors.

    Thresholds are tested on `held_out` from strict to lax, until one fails. A very strict one
    fails for want of answers, so the tests start where a pass is likeliest by the `guide` texts.
    """
    from scipy.stats import binom

    thresholds = np.unique([0, *np.quantile(guide[0], np.arange(1, CANDIDATES) / CANDIDATES)])[::-1]
    answered, errors = errors_by_threshold(*held_out, thresholds)
    guide_answered, guide_errors = errors_by_threshold(*guide, thresholds)
    most_errors = binom.ppf(RISK, answered, max_error) - 1
    chance = binom.cdf(most_errors, answered, (guide_errors + 0.5) / (guide_answered + 1))
    start = int(np.argmax(chance))
    passes = binom.cdf(errors, answered, max_error)[start:] <= RISK
    passed = len(passes) if passes.all() else int(np.argmin(passes))
    return float(thresholds[start + passed - 1]) if passed else None

"""Statistics of a search's trials: the expected best score, and whether a setting matters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special  # scipy.stats would add half a second to every report

from gele_ray.stats.metrics import Floats


def expected_best(scores: Sequence[float]) -> Floats:
    """Returns the expected best of k trials drawn without replacement, for k from 1 to all."""
    trials = len(scores)
    ordered, ranks = np.sort(scores), np.arange(trials + 1)
    # The chance that all k come from the r lowest, for each r.
    drawn = np.arange(trials)[:, None]
    within = np.cumprod((ranks - drawn).clip(min=0) / (trials - drawn), axis=0)  # (k, r)
    return np.asarray(np.diff(within) @ ordered)


def p_of_no_effect(values: Sequence[Any], scores: Sequence[float], ordered: bool) -> float:
    """Tests whether the trials' ranks depend on one setting, by the F test of a fit.

    The fit is a parabola in the values' ranks if they are `ordered`, else a mean for each value.
    """
    if ordered:
        design = np.vander(_ranks(values) / len(values), 3)
    else:
        spellings = np.array([repr(value) for value in values])
        design = 1.0 * (spellings[:, None] == np.unique(spellings))
    ranks = _ranks(scores)
    coefficients, _, terms, _ = np.linalg.lstsq(design, ranks)
    if terms < 2 or len(ranks) - terms < 2 or not np.ptp(ranks):
        return 1.0
    unexplained = ((ranks - design @ coefficients) ** 2).mean() / ranks.var()
    return float(special.betainc((len(ranks) - terms) / 2, (terms - 1) / 2, min(unexplained, 1)))


def _ranks(values: Sequence[Any]) -> Floats:
    """From 1. Ties share the mean of theirs."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[places])

"""Statistics of a search's trials: the expected best score, and whether a setting matters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gele_ray.stats.metrics import Floats


def expected_best(scores: Sequence[float]) -> Floats:
    """Returns the expected best of k trials drawn without replacement, for k from 1 to all."""
    from scipy.stats import hypergeom  # which takes half a second to import

    trials = len(scores)
    ordered, ranks = np.sort(scores), np.arange(trials + 1)
    # The chance that all k come from the r lowest, for each r.
    within = (hypergeom.pmf(k, trials, ranks, k) for k in range(1, trials + 1))
    return np.array([np.diff(chances) @ ordered for chances in within])


def p_of_no_effect(values: Sequence[Any], scores: Sequence[float], ordered: bool) -> float:
    """Tests whether the trials' ranks depend on one setting, by the F test of a fit.

    The fit is a parabola in the values' ranks if they are `ordered`, else a mean for each value.
    """
    from scipy.stats import beta, rankdata

    if ordered:
        design = np.vander(rankdata(values) / len(values), 3)
    else:
        spellings = np.array([repr(value) for value in values])
        design = 1.0 * (spellings[:, None] == np.unique(spellings))
    ranks = rankdata(scores)
    coefficients, _, terms, _ = np.linalg.lstsq(design, ranks)
    if terms < 2 or len(ranks) - terms < 2 or not np.ptp(ranks):
        return 1.0
    unexplained = ((ranks - design @ coefficients) ** 2).mean() / ranks.var()
    return float(beta.cdf(unexplained, (len(ranks) - terms) / 2, (terms - 1) / 2))

"""Whether a model does worse on some slice of the examples than on the others, beyond luck."""

import numpy as np
from scipy import special

from gele_ray.stats.contrast import holm
from gele_ray.stats.metrics import Floats, Numbers

LEAST_UNITS = 10  # independent examples or groups, both in a slice and outside it, for a test


def p_of_worse(influence: Floats, is_in: Numbers, clusters: Numbers | None) -> float:
    """Returns the p against a slice that does as well as the rest, or NaN if either is too small.

    It is Welch's test on the examples' influences, with a cluster's mean as one observation. A
    slice without an error has no variance, so each side takes at least that of both together. Only
    "worse" counts, but the p is doubled, as a verdict's is two-sided.
    """
    inside, outside = (_by_cluster(influence, part, clusters) for part in (is_in, ~is_in))
    if (fewest := min(len(inside), len(outside))) < LEAST_UNITS:
        return np.nan
    shared = np.r_[inside, outside].var(ddof=1)
    variance = sum(max(side.var(ddof=1), shared) / len(side) for side in (inside, outside))
    if not variance:
        return 1.0
    t = (inside.mean() - outside.mean()) / variance**0.5
    return min(2 * float(special.stdtr(fewest - 1, t)), 1.0)


def corrected(p_values: Floats) -> Floats:
    """Holm's correction over the slices that were tested."""
    found, is_tested = p_values.copy(), ~np.isnan(p_values)
    found[is_tested] = holm(p_values[is_tested].tolist())
    return found


def _by_cluster(influence: Floats, chosen: Numbers, clusters: Numbers | None) -> Floats:
    if clusters is None:
        return np.asarray(influence[chosen])
    members = np.unique(clusters[chosen], return_inverse=True)[1]
    return np.asarray(np.bincount(members, influence[chosen]) / np.bincount(members))

"""The sampling error of a statistic that has no formula for it: the jackknife and the bootstrap.

A statistic is a function from the numbers of some examples, which may repeat, to their score.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gele_ray.stats.metrics import Floats, Numbers

DRAWS = 400  # of the bootstrap; an interval's width is then right to about 4%
MOST_KINDS = 1000  # of example; with more, the bootstrap takes far fewer calls than the jackknife
CHECKED_DRAWS = 16
MOST_UNEXPLAINED = 0.2  # of the variance that the jackknife finds
_ROUNDING = 1e-9

Statistic = Callable[[Numbers], float]


def bootstrap_samples(
    examples: int, clusters: Numbers | None = None, draws: int = DRAWS
) -> Iterator[Numbers]:
    """Yields the examples of each sample. All models get the same ones, which pairs them."""
    rng = np.random.RandomState(0)  # unlike a Generator's, its numbers are the same in every numpy
    owners = np.arange(examples) if clusters is None else clusters
    count = int(owners.max()) + 1
    for _ in range(draws):
        times = np.bincount(rng.randint(count, size=count, dtype=np.int64), minlength=count)
        yield np.repeat(np.arange(examples), times[owners])


def jackknife(statistic: Statistic, kinds: Numbers) -> Floats | None:
    """Returns the influence of each kind of example; `kinds` numbers each example's from 0.

    None if there are too many kinds, or if the statistic is not smooth: a minimum, a threshold or
    a rounded value moves on a few bootstrap samples in ways that the influences do not foretell.
    """
    _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
    if len(first) > MOST_KINDS or (examples := len(kinds)) < 2:
        return None
    without = np.array([statistic(np.delete(np.arange(examples), one)) for one in first])
    influence = (examples - 1) * (counts @ without / examples - without)
    samples = bootstrap_samples(examples, draws=CHECKED_DRAWS)
    unexplained = np.var([statistic(drawn) - influence[kinds[drawn]].mean() for drawn in samples])
    variance = counts @ influence**2 / examples**2
    is_smooth = unexplained <= MOST_UNEXPLAINED * variance + _ROUNDING**2  # and none is NaN
    return np.asarray(influence) if is_smooth else None

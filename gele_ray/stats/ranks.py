"""Compares models over many datasets, as Demšar (2006) advises: by their ranks on each."""

import math
from dataclasses import dataclass

import numpy as np

from gele_ray.stats.contrast import ALPHA
from gele_ray.stats.metrics import Floats

LEAST_DATASETS = 5


@dataclass(frozen=True)
class Ranking:
    mean_ranks: Floats  # 1 is the best, and ties share their ranks
    p: float  # that all models are alike: Friedman's test, or for two models the sign test
    critical_difference: float  # Nemenyi's, between two mean ranks

    @classmethod
    def of(cls, scores: Floats) -> "Ranking":
        """`scores` is (datasets, models)."""
        from scipy import stats  # which takes half a second to import

        (datasets, models), ranks = scores.shape, stats.rankdata(-scores.round(12), axis=1)
        if not np.ptp(ranks):
            p = 1.0
        elif models == 2:
            p = stats.binomtest((ranks[:, 0] == 1).sum(), (ranks[:, 0] != 1.5).sum()).pvalue
        else:
            p = stats.friedmanchisquare(*ranks.T).pvalue
        spread = math.sqrt(models * (models + 1) / (12 * datasets))
        critical = stats.studentized_range.ppf(1 - ALPHA, models, np.inf) * spread
        return cls(ranks.mean(axis=0), float(p), float(critical))

    def differ(self, first: int, second: int) -> bool:
        gap = abs(self.mean_ranks[first] - self.mean_ranks[second])
        return self.p < ALPHA and bool(gap > self.critical_difference)


def mean_with_interval(differences: Floats) -> tuple[float, float, float]:
    """Returns the mean over datasets, and the ends of its 95% t interval."""
    from scipy import stats

    mean = float(differences.mean())
    half = float(stats.t.ppf(1 - ALPHA / 2, len(differences) - 1) * stats.sem(differences))
    return mean, mean - half, mean + half

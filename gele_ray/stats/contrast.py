"""The test behind every verdict: a difference of mean scores, uncertain in seeds and in examples.

Its variance is u + v. The seeds' part, u, is Welch's. The examples' part, v, is the variance of the
paired difference over examples, less the seed-by-example noise that u holds already. As u rests on
a few seeds and v on many examples, the critical value is (u * t + v * z) / (u + v). Where v rests
on a few groups or on a rare class, a t takes the place of z. With repeated searches, each search
stands in the place of a seed.
docs/explanations/statistics.md has the reasons.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from gele_ray.stats.evidence import ModelScores
from gele_ray.stats.metrics import Floats

ALPHA = 0.05
POWER = 0.8
LEAST_SEEDS = 3
LEAST_GROUPS = 6  # with fewer, not even a difference in every group is significant
MOST_SEEDS = 10**7  # the upper bound of the search in `seeds_needed`
_ROUNDING = 1e-12
_LARGEST_Z = 30.0  # p = 1e-197; smaller ones are reported as this


class Obstacle(Enum):
    """Why a comparison gets no verdict."""

    FEW_GROUPS = f"under {LEAST_GROUPS} groups"
    FEW_SEEDS = f"under {LEAST_SEEDS} seeds"
    NOT_RUN = "not run"
    ZERO_SCORE = "a test score of 0"
    ONE_CLASS = "answers one class"
    MAY_FAIL = "too few seeds to tell how often training fails"


class SeedPart(NamedTuple):
    """One random model's contribution to a contrast's variance over seeds."""

    weight: float
    variance: float  # of its seeds' scores
    seeds: int


@dataclass(frozen=True)
class Contrast:
    estimate: float
    seed_parts: Sequence[SeedPart]
    example_variance: float
    disputed: int  # examples, or groups, on which any two of the runs disagree
    examples: int  # without copies
    example_freedom: float = math.inf  # v's degrees of freedom
    groups: int | None = None  # in the split that has fewest
    step: float = 0.0  # about the most that one example's answer can move the estimate
    class_share: float = 1.0  # of the class that gives that step, in the score
    span: float = 1.0  # the whole scale, from the worst score to the best

    @classmethod
    def of(cls, terms: Sequence[tuple[float, ModelScores]]) -> "Contrast":
        """Builds a weighted sum of models' mean scores; weights 1 and -1 give a difference."""
        variance, disputed, freedom, samples = 0.0, 0, math.inf, terms[0][1].samples
        for number, first in enumerate(samples):
            own = [model.samples[number] for _, model in terms]
            if any(sample.needs_bootstrap for sample in own):
                own = [sample.resampled() if sample.resampled else sample for sample in own]
            clusters = len(own[0].influence)
            paired, counted = np.zeros(clusters), 0.0
            differs = first.consensus < 0
            for (weight, model), sample in zip(terms, own, strict=True):
                paired += weight * sample.influence
                counted += weight**2 * sample.noise / len(model.scores)
                differs |= sample.consensus != first.consensus
            spread = float(paired @ paired) / max(clusters - 1, 1) - counted
            variance += first.inflation * spread / clusters + first.unseen_variance
            disputed += first.clusters_among(differs)
            freedom = min(freedom, first.group_freedom)
            if any(sample.has_rare_class for sample in own) and paired.any():
                # Satterthwaite's, with each example's square as a variance of one degree.
                freedom = min(freedom, float((paired @ paired) ** 2 / (paired**4).sum()))
        estimate = math.fsum(weight * float(model.scores.mean()) for weight, model in terms)
        parts = [
            SeedPart(w, m.seed_variance, len(m.scores)) for w, m in terms if not m.deterministic
        ]
        coarsest = max(samples, key=lambda sample: sample.step)
        return cls(
            estimate if abs(estimate) > _ROUNDING else 0.0,
            parts,
            max(variance, 0.0),
            disputed,
            min(sample.texts for sample in samples),
            freedom,
            min((len(sample.influence) for sample in samples if sample.has_groups), default=None),
            coarsest.step,
            coarsest.class_share,
            terms[0][1].span,
        )

    @property
    def obstacle(self) -> Obstacle | None:
        if self.groups is not None and self.groups < LEAST_GROUPS:
            return Obstacle.FEW_GROUPS
        few_seeds = any(part.seeds < LEAST_SEEDS for part in self.seed_parts)
        return Obstacle.FEW_SEEDS if few_seeds else None

    @property
    def testable(self) -> bool:
        return not self.obstacle

    def margin(self, alpha: float = ALPHA) -> float:
        """Returns how far from 0 an estimate must be for a two-sided p of `alpha`."""
        (u, freedom), v = self._seed_error, self.example_variance
        if not u + v:
            return 0.0
        t = -float(special.stdtrit(freedom, alpha / 2)) if u else 0.0
        z = -float(special.stdtrit(self.example_freedom, alpha / 2))
        return (u * t + v * z) / math.sqrt(u + v)

    def p(self) -> float:
        """Returns the two-sided p: the alpha at which the estimate just reaches the margin."""
        if not self.estimate:
            return 1.0

        def alpha(z: float) -> float:
            return 2 * float(special.ndtr(-z))

        def beyond(z: float) -> float:
            return abs(self.estimate) - self.margin(alpha(z))

        # The margin is at least that of a normal test, which bounds the search.
        spread = self.example_variance + self._seed_error[0]
        most = min(abs(self.estimate) / math.sqrt(spread), _LARGEST_Z) if spread else _LARGEST_Z
        z = most if beyond(most) >= 0 else optimize.brentq(beyond, 0, most, xtol=1e-9)
        return max(alpha(z), self._least_p)

    def is_positive(self, alpha: float) -> bool:
        """Whether it is above 0 in a one-sided test."""
        return self.estimate > self.margin(2 * alpha) and self._least_p < 2 * alpha

    def p_above(self, bound: float) -> float:
        """Returns the one-sided p against a true difference of `bound` or less.

        Models that happen to agree on every example have no variance, and would pass any bound.
        So the examples that a true difference of `bound` needs are added to the variance, as in
        Tango's score test, and half an example is given up for continuity.
        """
        distance = self.estimate - bound - self.step / 2
        if distance <= 0:
            return 1.0
        variance = self.example_variance + (self.estimate - bound) * self.step
        return replace(self, estimate=distance, example_variance=variance, disputed=10**3).p() / 2

    def negated(self) -> "Contrast":
        return replace(self, estimate=-self.estimate)

    def with_seeds(self, seeds: int) -> "Contrast":
        """Returns the contrast as it would be with that many seeds of each random model."""
        return replace(self, seed_parts=[part._replace(seeds=seeds) for part in self.seed_parts])

    def interval(self) -> tuple[float, float]:
        """Returns the 95% confidence interval. It holds 0 exactly when p is above 0.05."""
        low, high = self.estimate - self.margin(), self.estimate + self.margin()
        return (min(low, 0.0), max(high, 0.0)) if self._least_p > ALPHA else (low, high)

    def largest_gap(self, alpha: float) -> float:
        """Returns the largest true difference, either way, that the data allow.

        Models that agree on n examples may still differ on -ln(alpha) / n of all texts.
        """
        unseen = min(-math.log(alpha) * self.step, self.class_share)
        return min(abs(self.estimate) + max(self.margin(alpha), unseen), self.span)

    def detectable(self, alpha: float = ALPHA) -> float:
        """Returns the smallest true difference that would be found four times in five."""
        disputes_needed = math.ceil(1 - math.log2(alpha))
        (u, freedom), v = self._seed_error, self.example_variance
        # A variance that rests on few seeds or groups comes out too low more often than not.
        typical = u / _median_share(freedom) + v / _median_share(self.example_freedom)
        by_variance = self.margin(alpha) + self.margin(2 * (1 - POWER))
        by_variance *= math.sqrt(typical / (u + v)) if u + v else 1
        # A difference that lies wholly in the rarest class needs that many of its rows.
        in_one_class = min(disputes_needed * self.step, self.class_share)
        return max(by_variance, self.span * disputes_needed / self.examples, in_one_class)

    def seeds_needed(self, difference: float, alpha: float = ALPHA) -> int | None:
        """Returns the seeds per random model to detect `difference`; None if no number would."""

        def enough(seeds: int) -> bool:
            return self.with_seeds(seeds).detectable(alpha) <= difference

        counts = range(LEAST_SEEDS if self.seed_parts else 1, MOST_SEEDS + 1)
        first = bisect_left(counts, True, key=enough)
        return counts[first] if first < len(counts) else None

    @cached_property
    def _seed_error(self) -> tuple[float, float]:
        """The variance due to seeds, u, and its degrees of freedom."""

        def satterthwaite(variances: list[float]) -> tuple[float, float]:
            parts = zip(self.seed_parts, variances, strict=True)
            shares = [(part.weight**2 * var / part.seeds, part.seeds - 1) for part, var in parts]
            total = sum(share for share, _ in shares)
            return total, total**2 / sum(share**2 / freedom for share, freedom in shares)

        variances = [part.variance for part in self.seed_parts]
        if max(variances, default=0) < _ROUNDING**2:
            return 0.0, math.inf
        u, freedom = satterthwaite(variances)
        # Three seeds that agree by luck would borrow the freedom of the other side's ten. So it is
        # held to what equal variances would give; with equal counts that changes nothing.
        return u, min(freedom, satterthwaite([1.0] * len(variances))[1])

    @property
    def _least_p(self) -> float:
        """The lower bound on p: a sign test's over the examples on which the runs disagree."""
        return min(math.ldexp(1, 1 - self.disputed), 1.0)


def _median_share(freedom: float) -> float:
    """The median of an estimated variance, as a share of the true one."""
    return 1.0 if math.isinf(freedom) else float(special.chdtri(freedom, 0.5)) / freedom


def holm(p_values: Sequence[float], unseen: int = 0) -> Floats:
    """Adjusts p-values by Holm's method, which keeps the family-wise error rate at alpha.

    `unseen` more members of the family count as not significant.
    """
    order = np.argsort(p_values, kind="stable")
    left = unseen + np.arange(len(order), 0, -1)
    stepped = np.asarray(p_values, dtype=np.float64)[order] * left
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return adjusted

"""Whether a difference could be nothing but luck in how many seeds failed to learn.

A failure costs most of a score, so a few seeds that all happen to learn flatter a model, and agree
closely while they do. The test asks at what rate of failure the two sides would be equal, and how
likely the failures that were seen are at that rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gele_ray.stats import chance
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import class_rows

RUN_COUNTS = (10, 20, 30)  # to which confirmation may raise a row's runs
LEARNT_SHARE = 0.5  # of the best run's lead over the commonest class; a run with less has failed


@dataclass(frozen=True)
class Unstable:
    """The runs of a model that may fail to learn."""

    runs: int
    failed: int
    lead: float  # over the commonest class, of the runs that learnt
    lost: float  # from its mean score, by those that did not

    @classmethod
    def of(cls, metric: str, model: Predictions) -> "Unstable | None":
        """None for a model that shows no failure, and whose family is not known for them."""
        if model.deterministic:
            return None
        commonest = model.classes[int(class_rows(model.labels, len(model.classes)).argmax())]
        guessed = chance.mean_score(metric, chance.always(commonest, model))
        leads = replace(model, replicates=None).linearised(metric)[0] - guessed
        learnt = leads[leads >= LEARNT_SHARE * leads.max()]
        if leads.max() <= 0 or (len(learnt) == len(leads) and not model.may_fail):
            return None
        lead = float(learnt.mean())
        return cls(len(leads), len(leads) - len(learnt), lead, lead - float(leads.mean()))


@dataclass(frozen=True)
class FailureTest:
    runs: int
    failed: int
    equal_at: float  # the rate of failure at which there would be no difference

    @classmethod
    def of(cls, estimate: float, terms: Sequence[tuple[float, Unstable]]) -> "FailureTest | None":
        """`terms` are the contrast's unstable models, with their weights. There is no test where
        both sides have some, as their luck is alike, nor where no rate would make them equal."""
        if len({weight > 0 for weight, _ in terms}) != 1:
            return None
        without_failures = estimate + sum(weight * model.lost for weight, model in terms)
        rate = without_failures / sum(weight * model.lead for weight, model in terms)
        runs, failed = sum(m.runs for _, m in terms), sum(m.failed for _, m in terms)
        return cls(runs, failed, rate) if 0 < rate < 1 else None

    def passes(self, alpha: float) -> bool:
        from scipy.stats import binomtest

        # However small the difference, so many runs without a failure are enough.
        if self.runs >= RUN_COUNTS[-1] and not self.failed:
            return True
        return bool(binomtest(self.failed, self.runs, self.equal_at).pvalue < alpha)

    def runs_needed(self, alpha: float) -> int | None:
        """The runs with which it would pass if they failed as often as so far; None if too many."""
        for runs in (count for count in RUN_COUNTS if count > self.runs):
            if replace(self, runs=runs, failed=round(self.failed * runs / self.runs)).passes(alpha):
                return runs
        return None

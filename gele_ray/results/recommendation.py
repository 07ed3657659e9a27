"""Which model to use: the leader on validation, and the rows that test does not rule out.

It is about the models as they were trained, so only the test examples' luck counts.
"""

from dataclasses import dataclass

import polars as pl

from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding, Measure, Question
from gele_ray.stats.verdicts import pairs_without_the_leader
from gele_ray.store.index import SpeedEntry

CLEARLY_FASTER = 2  # times; timings of one model on one machine differ by less


@dataclass(frozen=True)
class Recommendation:
    dataset: str
    leader: str
    findings: list[Finding]  # every other row against the leader, on each test split
    beaten_by: dict[str, list[str]]  # on test, for each row that did not fail to learn
    speeds: dict[str, SpeedEntry]
    has_learnt: bool  # the leader beats guessing; if not, nothing is recommended

    def on(self, split: str = IN_DOMAIN) -> dict[str, Finding]:
        """The other rows' findings on a split, the highest score first."""
        found = [finding for finding in self.findings if finding.measure.split == split]
        found.sort(key=lambda finding: -(finding.verdict.difference or 0))
        return {finding.question.subject: finding for finding in found}

    @property
    def contenders(self) -> list[str]:
        """The rows that could be the best."""
        return [row for row in (self.leader, *self.on()) if self.beaten_by.get(row) == []]

    def word(self, model: str) -> str:
        if model == self.leader:
            return "leader"
        if self.beaten_by.get(model):
            return "worse"
        if model in self.beaten_by.get(self.leader, ()):
            return "better"
        return "no verdict" if self.on()[model].obstacle else "no evidence"

    @property
    def choices(self) -> list[str]:
        """The leader, and the contenders that could be tested."""
        tested = [row for row in self.contenders if self.word(row) not in ("leader", "no verdict")]
        return [self.leader, *tested] if self.has_learnt else []

    @property
    def timed(self) -> list[str]:
        """The choices whose speed and size were measured."""
        return [model for model in self.choices if model in self.speeds]

    @property
    def fastest(self) -> list[str]:
        """The choices that none is clearly faster than, the fastest first."""
        if any(self.speeds[model].passes < 2 for model in self.timed):
            return []
        rates = {model: self.speeds[model].texts_per_second for model in self.timed}
        ranked = sorted(rates, key=rates.__getitem__, reverse=True)
        return [model for model in ranked if CLEARLY_FASTER * rates[model] > rates[ranked[0]]]

    @property
    def smallest(self) -> str | None:
        return min(self.timed, key=lambda model: self.speeds[model].bytes, default=None)


def recommend(study: Comparisons, dataset: str) -> Recommendation | None:
    """Returns None until some model has a validation score."""
    results, models = study.results, study.results.scored(dataset)
    if (leader := results.best(dataset, models)) is None:
        return None
    # Folds validate on each other's test rows. Then the leader is a lucky one, so the correction
    # is for every pair that it could be in.
    tests = study.tests_as_trained[dataset]
    unseen = pairs_without_the_leader(len(models)) if results.folds(dataset) else 0
    questions = [Question.pair(model, leader) for model in models if model != leader]
    findings = [
        finding
        for split in results.test_splits(dataset)
        for finding in tests.findings(
            questions, Measure(split), study.difference, study.margin, unseen
        )
    ]
    speeds = {model: speed for model in models if (speed := results.speed(dataset, model))}
    has_learnt = study.chance[dataset].has_learnt(leader)
    beaten_by = tests.beaten_by(tuple(models))
    return Recommendation(dataset, leader, findings, beaten_by, speeds, has_learnt)


SCHEMA = {
    **dict.fromkeys(("dataset", "model", "verdict", "ruled_out_by"), pl.String),
    **dict.fromkeys(("validation", "test", "low", "high"), pl.Float64),
    **dict.fromkeys(("difference", "p_holm", "largest_gap"), pl.Float64),
    "within_margin": pl.String,
    "texts_per_second": pl.Float64,
    "bytes": pl.Int64,
    **dict.fromkeys(("leader", "recommended", "contender", "fastest", "smallest"), pl.Boolean),
}


def recommendation_frame(study: Comparisons) -> pl.DataFrame:
    """Returns a row for each model, the leader first. Differences are from the leader, on test."""
    rows = []
    for advice in filter(None, (recommend(study, dataset) for dataset in study.results.datasets)):
        others, contenders, fastest = advice.on(), advice.contenders, advice.fastest
        for model in (advice.leader, *others):
            scores = {
                s: study.results.score(advice.dataset, model, s) for s in ("validation", IN_DOMAIN)
            }
            low, high = study.interval(advice.dataset, model, IN_DOMAIN) or (None, None)
            rows.append(
                {
                    **(vars(others[model].verdict) if model in others else {}),
                    **(vars(advice.speeds[model]) if model in advice.speeds else {}),
                    **{
                        split: s.mean / 100
                        for split, s in scores.items()
                        if s and s.mean is not None
                    },
                    "dataset": advice.dataset,
                    "model": model,
                    "low": low,
                    "high": high,
                    "verdict": advice.word(model),
                    "ruled_out_by": next(iter(advice.beaten_by.get(model, ())), None),
                    "leader": model == advice.leader,
                    "recommended": model == advice.leader and advice.has_learnt,
                    "contender": model in contenders,
                    "fastest": fastest == [model],
                    "smallest": model == advice.smallest,
                }
            )
    return pl.DataFrame(rows, schema=SCHEMA)

"""Which model to use: the leader on validation, tested against every other row."""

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
    speeds: dict[str, SpeedEntry]
    has_learnt: bool  # the leader beats guessing; if not, nothing is recommended

    def with_verdict(self, word: str, split: str = IN_DOMAIN) -> list[Finding]:
        found = [f for f in self.findings if f.verdict.word == word and f.measure.split == split]
        return sorted(found, key=lambda finding: -(finding.verdict.difference or 0))

    @property
    def contenders(self) -> list[str]:
        """The leader, and the rows that were tested against it and not found worse."""
        if not self.has_learnt:
            return []
        found = self.with_verdict("better") + self.with_verdict("no evidence")
        return [self.leader, *(finding.question.subject for finding in found)]

    @property
    def timed(self) -> list[str]:
        """The contenders whose speed and size were measured."""
        return [model for model in self.contenders if model in self.speeds]

    @property
    def fastest(self) -> list[str]:
        """The contenders that none is clearly faster than, the fastest first."""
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
    # A seed's luck shows on validation and on test alike, and folds validate on each other's test
    # rows. Then the leader is a lucky one, so the correction is for every pair that it could be in.
    tests = study.tests[dataset]
    fixed = all(
        predictions.deterministic for model in models for predictions in tests.load(model).values()
    )
    may_be_lucky = not fixed or results.folds(dataset)
    unseen = pairs_without_the_leader(len(models)) if may_be_lucky else 0
    questions = [Question.pair(model, leader) for model in models if model != leader]
    findings = [
        finding
        for split in results.test_splits(dataset)
        for finding in tests.findings(
            questions, Measure(split), study.difference, study.margin, unseen
        )
    ]
    speeds = {model: speed for model in models if (speed := results.speed(dataset, model))}
    return Recommendation(
        dataset, leader, findings, speeds, study.chance[dataset].has_learnt(leader)
    )


SCHEMA = {
    **dict.fromkeys(("dataset", "model", "verdict"), pl.String),
    **dict.fromkeys(("validation", "test", "difference", "p_holm", "largest_gap"), pl.Float64),
    "within_margin": pl.String,
    "texts_per_second": pl.Float64,
    "bytes": pl.Int64,
    **dict.fromkeys(("leader", "recommended", "fastest", "smallest"), pl.Boolean),
}


def recommendation_frame(study: Comparisons) -> pl.DataFrame:
    """Returns a row for each model, the leader first. Differences are from the leader, on test."""
    rows = []
    for advice in filter(None, (recommend(study, dataset) for dataset in study.results.datasets)):
        verdicts = {
            f.question.subject: f.verdict for f in advice.findings if f.measure.split == IN_DOMAIN
        }
        for model in (
            advice.leader,
            *sorted(verdicts, key=lambda m: -(verdicts[m].difference or 0)),
        ):
            scores = {
                s: study.results.score(advice.dataset, model, s) for s in ("validation", IN_DOMAIN)
            }
            rows.append(
                {
                    **(vars(verdicts[model]) if model in verdicts else {}),
                    **(vars(advice.speeds[model]) if model in advice.speeds else {}),
                    **{
                        split: s.mean / 100
                        for split, s in scores.items()
                        if s and s.mean is not None
                    },
                    "dataset": advice.dataset,
                    "model": model,
                    "verdict": verdicts[model].word if model in verdicts else "leader",
                    "leader": model == advice.leader,
                    "recommended": model == advice.leader and advice.has_learnt,
                    "fastest": advice.fastest == [model],
                    "smallest": model == advice.smallest,
                }
            )
    return pl.DataFrame(rows, schema=SCHEMA)

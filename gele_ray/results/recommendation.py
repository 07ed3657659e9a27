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
    exports: list[str]  # models in use, which the leader must beat to replace them

    @property
    def kept(self) -> list[str]:
        """The exports that the leader is not shown to beat, the highest score first."""
        return [row for row in self.on() if row in self.exports and not self.beaten_by[row]]

    @property
    def recommended(self) -> str | None:
        """The export to keep, or else the leader, if it has learnt."""
        return next(iter(self.kept), self.leader if self.has_learnt else None)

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
    if (leader := results.leader(dataset)) is None:
        return None
    # Folds validate on each other's test rows. Then the leader is a lucky one, so the correction
    # is for every pair that it could be in.
    tests, chance = study.tests_as_trained[dataset], study.chance[dataset]
    exports = [model for model in models if model in results.exports]
    rivals = [model for model in models if model not in (leader, *exports)]

    def against_the_leader(rows: list[str], unseen: int) -> list[Finding]:
        questions = [Question.pair(row, leader) for row in rows]
        about = study.difference, study.margin, unseen if results.folds(dataset) else 0
        splits = results.test_splits(dataset)
        return [f for split in splits for f in tests.findings(questions, Measure(split), *about)]

    findings = against_the_leader(rivals, pairs_without_the_leader(len(rivals) + 1))
    # Keep or replace is a question of its own, so the number of fresh rows costs it no power.
    findings += against_the_leader(exports, len(rivals) * len(exports))
    speeds = {model: speed for model in models if (speed := results.speed(dataset, model))}
    has_learnt = chance.has_learnt(leader)
    beaten_by = dict(tests.beaten_by(tuple(model for model in models if model not in exports)))
    for finding in findings:
        export, word = finding.question.subject, finding.verdict.word
        if export in exports and finding.measure.split == IN_DOMAIN:
            is_beaten = has_learnt and (word == "worse" or chance.has_failed(export))
            beaten_by[export] = [leader] if is_beaten else []
            if word == "better":
                beaten_by[leader] = [export, *beaten_by.get(leader, [])]
    return Recommendation(dataset, leader, findings, beaten_by, speeds, has_learnt, exports)


SCHEMA = {
    **dict.fromkeys(("dataset", "model", "verdict", "ruled_out_by"), pl.String),
    **dict.fromkeys(("validation", "test", "low", "high", "test_refitted"), pl.Float64),
    **dict.fromkeys(("difference", "p_holm", "largest_gap"), pl.Float64),
    **dict.fromkeys(("within_margin", "action"), pl.String),
    "texts_per_second": pl.Float64,
    "bytes": pl.Int64,
    **dict.fromkeys(("leader", "recommended", "contender", "fastest", "smallest"), pl.Boolean),
}


def _action(advice: Recommendation, model: str) -> str | None:
    if model not in advice.exports:
        return None
    return "keep" if model in advice.kept else "replace"


def recommendation_frame(study: Comparisons) -> pl.DataFrame:
    """Returns a row for each model, the leader first. Differences are from the leader, on test."""
    rows = []
    for advice in filter(None, (recommend(study, dataset) for dataset in study.results.datasets)):
        others, contenders, fastest = advice.on(), advice.contenders, advice.fastest
        refitted = study.refitted(advice.dataset, advice.leader)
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
                    "test_refitted": refitted.scores[IN_DOMAIN]
                    if refitted and model == advice.leader
                    else None,
                    "verdict": advice.word(model),
                    "ruled_out_by": next(iter(advice.beaten_by.get(model, ())), None),
                    "leader": model == advice.leader,
                    "recommended": model == advice.recommended,
                    "action": _action(advice, model),
                    "contender": model in contenders,
                    "fastest": fastest == [model],
                    "smallest": model == advice.smallest,
                }
            )
    return pl.DataFrame(rows, schema=SCHEMA)

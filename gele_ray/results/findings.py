"""Verdicts on named models, from predictions made here or anywhere else."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache

from gele_ray.results.cached import cached_method
from gele_ray.stats.chance import FailureTest, Unstable
from gele_ray.stats.contrast import ALPHA, Contrast, Obstacle
from gele_ray.stats.evidence import ModelScores, Predictions, of_drop, of_metric
from gele_ray.stats.metrics import AnyMetric
from gele_ray.stats.verdicts import Verdict, beaten_by, verdicts_of

IN_DOMAIN = "test"  # the split that Drop is measured from


@dataclass(frozen=True)
class Measure:
    """A metric on one split, or its Drop from `test` to that split."""

    split: str
    drop: bool = False

    @property
    def title(self) -> str:
        return f"Drop to {self.split}" if self.drop else self.split


@dataclass(frozen=True)
class Question:
    """A comparison to test: whether a weighted sum of models' scores differs from 0."""

    subject: str
    against: str
    weights: Mapping[str, float]
    remark: str = ""
    change: str = ""  # of a factor, in words

    @classmethod
    def pair(cls, model: str, baseline: str, remark: str = "") -> "Question":
        return cls(model, baseline, {model: 1, baseline: -1}, remark)


class Unequal(Enum):
    """Why a comparison that could be tested gets no verdict."""

    MORE_ROWS = "trained on more rows"


@dataclass(frozen=True)
class Finding:
    dataset: str
    measure: Measure
    question: Question
    verdict: Verdict
    obstacle: Obstacle | Unequal | None
    deterministic: bool  # every model in it is, so seeds do not matter
    repeats: str = "seeds"  # or "searches": what the verdict's numbers of seeds count
    excluded_row: str | None = None  # the first in it that answers one class, or had more rows
    # What would confirm it: more searches of these rows, and so many runs of those.
    searched_once: tuple[str, ...] = ()
    runs_needed: Mapping[str, int] = field(default_factory=dict)

    @property
    def reason(self) -> str:
        """Says why there is no verdict, if there is none."""
        if self.obstacle in (Obstacle.ONE_CLASS, Unequal.MORE_ROWS):
            return f"{self.excluded_row} {self.obstacle.value}"
        return self.obstacle.value if self.obstacle else ""


class DatasetTests:
    """Runs the tests on one dataset. `load` gives a model's predictions by split, if it has any.

    A model that `has_failed` to learn gets no verdict: to beat it would say nothing. Nor does one
    that `with_more_rows` picks out of those compared.
    """

    def __init__(
        self,
        dataset: str,
        metric: AnyMetric,
        load: Callable[[str], Mapping[str, Predictions]],
        has_failed: Callable[[str], bool] = lambda model: False,
        with_more_rows: Callable[[Collection[str]], list[str]] = lambda models: [],
    ) -> None:
        self.dataset, self.metric, self.load = dataset, metric, cache(load)
        self.has_failed, self.with_more_rows = has_failed, with_more_rows

    def as_trained(self) -> "DatasetTests":
        """Returns the tests of the models as they were trained, and not of their methods."""

        def load(model: str) -> dict[str, Predictions]:
            return {split: runs.as_trained() for split, runs in self.load(model).items()}

        return DatasetTests(self.dataset, self.metric, load, self.has_failed, self.with_more_rows)

    def findings(
        self,
        questions: Sequence[Question],
        measure: Measure,
        difference: float,
        margin: float | None = None,
        unseen: int = 0,
    ) -> list[Finding]:
        """Tests the questions, as one family for Holm's correction."""
        contrasts = [self._contrast(question, measure) for question in questions]
        verdicts = verdicts_of(contrasts, difference, measure.drop, margin, unseen)
        findings = [
            Finding(
                self.dataset,
                measure,
                question,
                verdict,
                self._obstacle(question, measure, contrast),
                deterministic=contrast is not None and not contrast.seed_parts,
                excluded_row=next(iter(self._excluded(question.weights)), None),
            )
            for question, contrast, verdict in zip(questions, contrasts, verdicts, strict=True)
        ]
        return findings if measure.drop else self._allowing_for_failures(findings)

    def splits(self, model: str, measure: Measure) -> list[Predictions]:
        """Returns the model's predictions on the measure's splits; empty if any is missing."""
        names = [IN_DOMAIN, measure.split] if measure.drop else [measure.split]
        by_split = self.load(model)
        return [by_split[name] for name in names] if set(names) <= by_split.keys() else []

    def _excluded(self, models: Collection[str]) -> list[str]:
        return [*filter(self.has_failed, models), *self.with_more_rows(models)]

    def beaten_by(self, models: list[str]) -> dict[str, list[str]]:
        """Returns, for each of the models that can be tested, those that rule it out on test."""
        excluded = self._excluded(models)
        found = {model: self.evidence(model, Measure(IN_DOMAIN)) for model in models}
        return beaten_by({m: s for m, s in found.items() if s and m not in excluded})

    @cached_method
    def unstable(self, model: str, split: str) -> Unstable | None:
        return Unstable.of(self.metric, self.load(model)[split])

    def _allowing_for_failures(self, findings: list[Finding]) -> list[Finding]:
        """Withholds each verdict that luck in the number of failed seeds could explain."""
        tests: dict[int, tuple[FailureTest, list[str]]] = {}
        for place, finding in enumerate(findings):
            if finding.verdict.word in ("better", "worse"):
                weights, split = finding.question.weights, finding.measure.split
                rows = {model: found for model in weights if (found := self.unstable(model, split))}
                terms = [(weights[model], found) for model, found in rows.items()]
                if test := FailureTest.of(finding.verdict.difference or 0, terms):
                    tests[place] = test, list(rows)
        allowed, alpha = list(findings), ALPHA / max(len(tests), 1)
        for place, (test, models) in tests.items():
            if not test.passes(alpha):
                each = math.ceil((test.runs_needed(alpha) or 0) / len(models))
                allowed[place] = replace(
                    findings[place],
                    verdict=replace(findings[place].verdict, word="no verdict", within_margin=None),
                    obstacle=Obstacle.MAY_FAIL,
                    runs_needed=dict.fromkeys(models, each) if each else {},
                )
        return allowed

    @cached_method
    def evidence(self, model: str, measure: Measure) -> ModelScores | None:
        if not (splits := self.splits(model, measure)):
            return None
        return of_drop(self.metric, *splits) if measure.drop else of_metric(self.metric, *splits)

    def _contrast(self, question: Question, measure: Measure) -> Contrast | None:
        if self._excluded(question.weights):
            return None
        found = {model: self.evidence(model, measure) for model in question.weights}
        terms = [(question.weights[model], scores) for model, scores in found.items() if scores]
        return Contrast.of(terms) if terms and len(terms) == len(found) else None

    def _obstacle(
        self, question: Question, measure: Measure, contrast: Contrast | None
    ) -> Obstacle | Unequal | None:
        if contrast is not None:
            return contrast.obstacle
        scored = question.weights and all(self.splits(model, measure) for model in question.weights)
        if not scored:
            return Obstacle.NOT_RUN
        if any(map(self.has_failed, question.weights)):
            return Obstacle.ONE_CLASS
        return Unequal.MORE_ROWS if self.with_more_rows(question.weights) else Obstacle.ZERO_SCORE

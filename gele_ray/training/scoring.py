"""Turns a run's class scores into answers, the metrics' values and `predictions.parquet`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from gele_ray.common import cache
from gele_ray.data.corpus import Split
from gele_ray.data.dataset import UNLABELLED
from gele_ray.stats.metrics import AnyMetric, metric_of
from gele_ray.store.files import parts_to_parquet
from gele_ray.store.predictions import prediction_rows, predictions_schema
from gele_ray.task.decision import Decision, cross_fitted
from gele_ray.task.labels import label_names, label_numbers
from gele_ray.task.tasks import Scores, Targets, Task

WARM_SPLITS = 32  # a worker keeps this many open; their files are mapped, not loaded

Metrics = dict[str, float]
Scorer = Callable[[str], Iterable[Scores]]  # a split's class scores, in parts that fit in memory


@dataclass(frozen=True)
class SplitLabels:
    rows: pa.Table  # label, example
    names: list[str]  # the train split's classes, then any that only this split has
    labels: Targets
    task: Task

    @classmethod
    def of(cls, split: Split, train: Split) -> "SplitLabels":
        task = train.task
        return _opened(cache.root(), split.labels_file, tuple(train.labels | split.labels), task)

    def held_out_answers(
        self, parts: Iterable[Scores], metric: AnyMetric
    ) -> Iterator[tuple[Scores, Targets]]:
        """Yields the scores and the answers on the split to which decisions are fitted."""
        if not self.task.fits_decision(metric):
            yield from ((part, Decision(self.task).answers(part)) for part in parts)
            return
        scores, metric = np.concatenate(list(parts)), metric_of(metric, self.names)

        def answers(held_out: Targets) -> Targets:
            decision = Decision.fitted(self.task, scores[~held_out], self.labels[~held_out], metric)
            return decision.answers(scores[held_out])

        yield scores, cross_fitted(len(scores), answers)

    def metrics(self, answered: Iterable[tuple[Scores, Targets]], metric: AnyMetric) -> Metrics:
        """Scores the split part by part. It keeps class scores only if the metric needs them."""
        scores, predicted, found, metric = [], [], {}, metric_of(metric)
        for part, answers in answered:
            predicted.append(answers)
            if metric.needs_scores:
                scores.append(part)
        for name in dict.fromkeys([*self.task.metrics, metric.name]):
            own = self.task.metric(metric if name == metric.name else name, self.names)
            answers = np.concatenate(scores if own.needs_scores else predicted)
            if answers.ndim == 2:  # a class that train lacks has no column
                answers = np.pad(answers, [(0, 0), (0, len(self.names) - answers.shape[1])])
            found[name] = own.score(self.labels, answers)
        return found


@dataclass(frozen=True)
class FinalPredictions:
    decision: Decision
    metrics: dict[str, Metrics]  # by split
    content: bytes  # of predictions.parquet

    @classmethod
    def of(
        cls,
        splits: Mapping[str, SplitLabels],
        scorer: Scorer,
        metric: AnyMetric,
        shifted: bool = False,
    ) -> "FinalPredictions":
        """Fits the decision on validation, and answers every split with it. A `shifted` one allows
        for the classes' shares in the unlabelled texts."""
        validation, metrics = splits["validation"], {}
        decision, metric = Decision(task := validation.task), metric_of(metric, validation.names)
        if task.fits_decision(metric):
            whole = np.concatenate(list(scorer("validation")))
            decision = Decision.fitted(task, whole, validation.labels, metric)
        if shifted:
            whole, target = (
                np.concatenate(list(scorer(name))) for name in ("validation", UNLABELLED)
            )
            decision = decision.shifted(whole, validation.labels, target)

        def tables() -> Iterator[pa.Table]:
            for name, split in splits.items():
                if name == "validation" and task.fits_decision(metric):
                    answered = split.held_out_answers(scorer(name), metric)
                else:
                    answered = ((part, decision.answers(part)) for part in scorer(name))
                kept, start = [], 0
                for scores, answers in answered:
                    examples = split.rows.slice(start, len(scores))
                    predicted = label_names(answers, split.names)
                    yield prediction_rows(task, name, examples, predicted, scores)
                    kept.append((scores if metric.needs_scores else scores[:0].copy(), answers))
                    start += len(scores)
                metrics[name] = split.metrics(kept, metric)

        return cls(decision, metrics, parts_to_parquet(tables(), predictions_schema(task)))

    @property
    def details(self) -> dict[str, object]:
        """What a run stores of the decision."""
        return {name: value for name, value in self.decision.to_json().items() if value}


@lru_cache(maxsize=WARM_SPLITS)
def _opened(root: Path, labels_file: str, names: tuple[str, ...], task: Task) -> SplitLabels:
    rows = cache.read_table(labels_file)
    return SplitLabels(rows, list(names), label_numbers(rows["label"], names), task)

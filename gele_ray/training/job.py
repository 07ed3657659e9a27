"""One run to be trained: its model, its training rows, its stopping rule and its id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Split
from gele_ray.data.dataset import UNLABELLED
from gele_ray.models.contract import Model
from gele_ray.models.trees.model import Trees
from gele_ray.stats.metrics import AnyMetric, metric_of
from gele_ray.store.runs import Stage
from gele_ray.task.tasks import Task

LOOP_REVISION = 1  # raise it when the loop would train the same model differently

AdaptationMethod = Literal["self-training", "class-shares"]


@dataclass(frozen=True)
class Adaptation:
    method: AdaptationMethod
    texts: Split  # without their labels


@dataclass(frozen=True)
class TrainingRows:
    """The rows of these splits, or a stratified sample of `limit` that varies with the seed."""

    splits: tuple[str, ...] = ("train",)
    limit: int | None = None

    def count(self, splits: Mapping[str, Split]) -> int:
        return self.within(sum(splits[name].rows for name in self.splits))

    def within(self, rows: int) -> int:
        return min(rows, self.limit or rows)

    def repeats_exactly(self, model: Model) -> bool:
        """Whether every seed gives the model the same result on them."""
        return model.deterministic and not self.limit


@dataclass(frozen=True)
class StoppingRule:
    """By default a run follows its model's schedule, and keeps its best check."""

    floor: tuple[float, ...] = ()  # see pruning.py: it may end a run, but changes no step of it
    steps: int | None = None  # train exactly so many, with a check only after the last
    scheduled_in: str | None = None  # the key of the search whose Tune scheduler may stop it


@dataclass(frozen=True, kw_only=True)
class Job:
    model: Model
    stage: Stage
    seed: int
    metric: AnyMetric
    splits: dict[str, Split]  # a search run is given train and validation only
    rows: TrainingRows = field(default_factory=TrainingRows)
    stop: StoppingRule = field(default_factory=StoppingRule)
    adaptation: Adaptation | None = None
    out_of_fold: bool = False  # whether it also scores its training rows, for a `Stack`

    # None of these changes the result.
    needs: tuple[str, ...] = ()  # the ids of the runs that must have ended before it starts
    title: str = ""
    keep_weights: bool = False
    checkpoint_seconds: float | None = None  # where a pause calls for more than the usual
    features: dict[str, list[str]] = field(default_factory=dict)  # split -> index, then shards

    @cached_property
    def run_id(self) -> str:
        parts = {
            "train_rows": self.rows.limit,
            "train_splits": self.rows.splits[1:],
            "steps": self.stop.steps,
            "adapted": self.adaptation
            and [self.adaptation.method, self.adaptation.texts.fingerprint],
            "out_of_fold": self.out_of_fold,
            "groups": [split.grouping for split in self.folded],
        }
        identity = self.model.identity() | {name: part for name, part in parts.items() if part}
        return run_id(identity, self.stage, self.seed, self.metric, self.splits)

    @property
    def task(self) -> Task:
        return self.splits["train"].task

    @property
    def folded(self) -> list[Split]:
        """Its training splits, if it cross-validates within them."""
        folds = self.out_of_fold or isinstance(self.model, Trees)
        return [self.splits[name] for name in self.rows.splits] if folds else []

    @property
    def texts(self) -> dict[str, Split]:
        """All that it needs the features of."""
        return self.splits | ({UNLABELLED: self.adaptation.texts} if self.adaptation else {})

    def cached_tables(self) -> list[str]:
        """What the worker's node must hold, besides the model's pretrained files."""
        labels = [split.labels_file for split in self.splits.values()]
        folded = [name for s in self.folded for name in (s.texts_file, s.groups_file)]
        features = [name for names in self.features.values() for name in names]
        return [*labels, *filter(None, folded), *features]


def run_id(
    identity: dict[str, Any],
    stage: Stage,
    seed: int,
    metric: AnyMetric,
    splits: Mapping[str, Split],
) -> str:
    """Hashes all that decides a run's result. `identity` is the part that is about its row."""
    data = {name: [split.fingerprint] for name, split in splits.items()}
    if stage == "final":  # its predictions carry the rows' numbers
        for name in data.keys() - {"train"}:
            data[name].append(splits[name].numbering)
    if metric_of(metric).moves_threshold and splits["train"].task.classes_compete:
        identity = identity | {"threshold": "tuned"}
    metric = metric_of(metric).key
    # Only where validation lacks a class does it matter which classes macro-F1 is averaged over.
    if metric == "macro_f1" and splits["train"].labels.keys() - splits["validation"].labels:
        metric = "macro_f1:true classes"
    if (classes := list(splits["train"].labels)) != sorted(classes):  # it numbers the outputs
        identity = identity | {"classes": classes}
    if order := splits["train"].order:
        identity = identity | {"order": order}
    return digest(LOOP_REVISION, identity, stage, seed, metric, data)

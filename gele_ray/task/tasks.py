"""The kinds of label, and all that follows from each: the loss, the scores and the answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError, unknown
from gele_ray.stats.metrics import (
    ALL_SCORES_UP_TO_CLASSES,
    AnyMetric,
    Floats,
    Metric,
    Numbers,
    metric_of,
)
from gele_ray.task.labels import LIST_TYPE, in_class_order, is_list, label_values, type_of_labels
from gele_ray.task.thresholds import fit_thresholds, order_cuts

if TYPE_CHECKING:
    from torch import Tensor

Targets = NDArray[Any]  # a row for each text: its label or prediction, as numbers
Scores = NDArray[np.float32]  # (texts, classes)
ClassWeight = Literal["balanced"] | dict[str, float] | None  # a setting, by the labels' names
WeightByNumber = Literal["balanced"] | dict[int, float] | None  # as scikit-learn takes it

LEAST_SCORE, MOST_SCORE = 1e-38, 1 - 1e-7  # what float32 can tell from 0 and 1
UNBALANCED = 2  # times as many rows in the largest class as in the smallest
# These decide run ids. Scores are training rows times classes.
MANY_CLASSES, MANY_SCORES, VERY_MANY_SCORES = 100, 1_000_000, 50_000_000
DISTANCE_WEIGHT = 50  # in the loss, on the square of a distance as a share of the whole order


@dataclass(frozen=True)
class Task(ABC):
    """A kind of label. `classes` counts those of the train split."""

    classes_compete: ClassVar[bool]  # a text has exactly one, so its probabilities add up to 1
    fits_thresholds: ClassVar[bool]  # by any metric, its answers depend on a fit to validation
    label_type: ClassVar[pa.DataType]
    metrics: ClassVar[tuple[str, ...]]  # stored for every run, beside the study's own
    answer_in_words: ClassVar[str]

    classes: int
    class_weights: tuple[float, ...] | None = None  # in the loss
    names: tuple[str, ...] = field(default=(), compare=False, repr=False)  # of the classes
    order: tuple[str, ...] = ()  # from the lowest to the highest, with any that train lacks

    @property
    def stored(self) -> dict[str, Any]:
        """What `task_of` tells it by."""
        order = {"order": list(self.order)} if self.order else {}
        return {"multi_label": not self.classes_compete, **order}

    @property
    def places(self) -> Floats:
        """Each class's place in the `order`, from 0."""
        return np.array(list(map(self.order.index, self.names)), np.float64)

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self.order.index) if self.order else in_class_order(names)

    def with_classes(self, names: Sequence[str]) -> Self:
        return replace(self, classes=len(names), names=tuple(names))

    def metric(self, metric: AnyMetric, classes: Sequence[str] | None = None) -> Metric:
        """Returns the metric, ready to score this task's labels as positions in `classes`."""
        return replace(metric_of(metric, classes), order=self.order)

    def fits_decision(self, metric: AnyMetric) -> bool:
        """Whether its answers under this metric depend on a fit to validation."""
        return self.fits_thresholds or metric_of(metric).moves_threshold

    @property
    @abstractmethod
    def classes_in_words(self) -> str: ...

    @abstractmethod
    def default_metric(self, class_sizes: Collection[int]) -> str: ...

    def check_metric(self, metric: str, classes: Sequence[str], owner: str) -> None:
        if metric_of(metric).needs_order and not self.order:
            raise InputError(
                f"{metric} is for classes that have an order, and {owner} was read without one. "
                "Give --ordered (ordered=), or choose another metric."
            )
        metric_of(metric, classes).check_applies(owner)

    @abstractmethod
    def known(self, targets: Targets) -> tuple[NDArray[np.int64], Targets]:
        """Returns the texts that can be learnt from, and their targets without the classes that
        train lacks."""

    @abstractmethod
    def marks(self, targets: Targets) -> Targets:
        """Returns (texts, classes), true where the text has that class."""

    @abstractmethod
    def balanced(self, targets: Targets) -> Self:
        """The task with weights that give rare and common labels the same share of the loss."""

    def by_number(self, class_weight: ClassWeight) -> WeightByNumber:
        """Gives every class a weight. A label that these rows lack, as a refit's may, is left."""
        if not isinstance(class_weight, dict):
            return class_weight
        named = {label_named(key, self.names): weight for key, weight in class_weight.items()}
        return {number: named.get(name, 1.0) for number, name in enumerate(self.names)}

    def weighted(self, class_weight: ClassWeight, targets: Targets) -> Self:
        """The task whose loss follows a model's `class_weight`."""
        if isinstance(weights := self.by_number(class_weight), dict):
            return replace(self, class_weights=tuple(weights.values()))
        return self.balanced(targets) if weights else self

    @abstractmethod
    def loss(self, logits: "Tensor", targets: "Tensor", reduction: str = "sum") -> "Tensor":
        """The sum over the texts, or with `reduction="mean"` the mean."""

    @abstractmethod
    def loss_and_slopes(self, logits: Floats, targets: Targets) -> tuple[float, Floats]:
        """The same summed loss without torch, and its slope in each logit."""

    @abstractmethod
    def probabilities(self, logits: Any) -> Scores:
        """Turns logits or margins, (texts, classes) as an array or a tensor, into class scores."""

    @staticmethod
    @abstractmethod
    def from_logits(logits: Floats) -> Floats:
        """Returns the probabilities, at the logits' own precision."""

    @staticmethod
    @abstractmethod
    def logits(scores: Numbers) -> Floats:
        """The inverse of `from_logits`."""

    def centred_logits(self, scores: Scores) -> Floats:
        """The logits, without any part that has no effect on the probabilities."""
        return self.logits(scores)

    @abstractmethod
    def log_odds(self, probabilities: Scores, label: int) -> NDArray[np.float64]:
        """Each text's log-odds of having that label."""

    def restored_scores(self, stored: Scores) -> Scores:
        """Fills in the low scores, which a run of very many classes stores as 0."""
        return stored

    def thresholds(self, scores: Scores, labels: Targets, metric: AnyMetric) -> Floats | None:
        """Returns those with which its answers to these texts do best by the metric, if any."""
        return None

    @abstractmethod
    def answers(self, scores: Scores, thresholds: Sequence[float] | None) -> Targets: ...

    @abstractmethod
    def answer_of(self, name: str) -> Any:
        """Returns the answer that gives a text this class alone."""

    @abstractmethod
    def answer_type(self, one_label: Any, list_of: Callable[[Any], Any]) -> Any:
        """Returns the type of an answer, from that of a label and a way to make a list's."""


@dataclass(frozen=True)
class SingleLabel(Task):
    """Each text has exactly one class, and a target is that class's number."""

    classes_compete, fits_thresholds = True, False
    label_type = pa.string()
    metrics = ("accuracy", "macro_f1")
    answer_in_words = "one label"

    @property
    def classes_in_words(self) -> str:
        return f"{self.classes:,} classes"

    def default_metric(self, class_sizes: Collection[int]) -> str:
        return "macro_f1" if max(class_sizes) > UNBALANCED * min(class_sizes) else "accuracy"

    def known(self, targets: Targets) -> tuple[NDArray[np.int64], Targets]:
        texts = np.flatnonzero(targets < self.classes)
        return texts, targets[texts]

    def marks(self, targets: Targets) -> Targets:
        return np.asarray(targets[:, None] == np.arange(self.classes))

    def balanced(self, targets: Targets) -> Self:
        sizes = np.bincount(targets, minlength=self.classes).clip(min=1)
        return replace(self, class_weights=tuple((len(targets) / self.classes / sizes).tolist()))

    def loss(self, logits: "Tensor", targets: "Tensor", reduction: str = "sum") -> "Tensor":
        from torch.nn.functional import cross_entropy

        if self.class_weights is None:
            return cross_entropy(logits, targets, reduction=reduction)
        weights = _as_tensor(self.class_weights, logits.device, logits.dtype)
        total = cross_entropy(logits, targets, weights, reduction="sum")
        # torch's mean divides by the batch's weights, which would undo them in a small batch.
        return total / len(targets) if reduction == "mean" else total

    def loss_and_slopes(self, logits: Floats, targets: Targets) -> tuple[float, Floats]:
        from scipy.special import log_softmax

        costs = np.array(self.class_weights or np.ones(self.classes))[targets]
        logs, marks = log_softmax(logits, axis=1), self.marks(targets)
        return float(-(costs * logs[marks]).sum()), costs[:, None] * (np.exp(logs) - marks)

    def probabilities(self, logits: Any) -> Scores:
        if isinstance(logits, np.ndarray):
            return self.from_logits(logits).astype(np.float32, copy=False)
        return np.asarray(logits.softmax(dim=1).cpu().numpy())

    @staticmethod
    def from_logits(logits: Floats) -> Floats:
        # scipy's softmax is the same sums, but its checks take longer than one text's.
        powers = np.exp(logits - np.max(logits, axis=-1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=-1, keepdims=True))

    @staticmethod
    def logits(scores: Numbers) -> Floats:
        return np.asarray(np.log(np.asarray(scores, dtype=np.float64).clip(LEAST_SCORE)))

    def centred_logits(self, scores: Scores) -> Floats:
        logits = self.logits(scores)
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))

    def log_odds(self, probabilities: Scores, label: int) -> NDArray[np.float64]:
        scores = probabilities.astype(np.float64) + 1e-30
        return np.asarray(np.log(scores[:, label] / np.delete(scores, label, axis=1).sum(axis=1)))

    def restored_scores(self, stored: Scores) -> Scores:
        if self.classes <= ALL_SCORES_UP_TO_CLASSES:
            return stored
        rest = (1 - stored.sum(axis=1)).clip(0) / (stored == 0).sum(axis=1).clip(1)
        return np.where(stored == 0, rest[:, None].astype(np.float32), stored)

    def answers(self, scores: Scores, thresholds: Sequence[float] | None) -> Targets:
        return np.asarray(scores.argmax(axis=1))

    def answer_of(self, name: str) -> Any:
        return name

    def answer_type(self, one_label: Any, list_of: Callable[[Any], Any]) -> Any:
        return one_label


@dataclass(frozen=True)
class Ordered(SingleLabel):
    """The classes have an order, so a wrong answer may be near or far.

    An answer follows from a text's expected place. Its thresholds lie between all places of the
    `order`, and so also serve a model that was trained on more of them, or on fewer.
    """

    fits_thresholds = True

    @property
    def classes_in_words(self) -> str:
        return f"{self.classes:,} classes, in order from {self.names[0]} to {self.names[-1]}"

    def default_metric(self, class_sizes: Collection[int]) -> str:
        return "kappa"

    def loss(self, logits: "Tensor", targets: "Tensor", reduction: str = "sum") -> "Tensor":
        """Adds the squared distance from the expected place to the label's. Both parts are least
        for the true probabilities."""
        places = _as_tensor(tuple(self._scaled_places.tolist()), logits.device, logits.dtype)
        squares = ((logits.softmax(dim=1) * places).sum(dim=1) - places[targets]) ** 2
        if self.class_weights:
            squares = squares * _as_tensor(self.class_weights, logits.device, logits.dtype)[targets]
        added = squares.mean() if reduction == "mean" else squares.sum()
        return super().loss(logits, targets, reduction) + added

    def loss_and_slopes(self, logits: Floats, targets: Targets) -> tuple[float, Floats]:
        loss, slopes = super().loss_and_slopes(logits, targets)
        places, shares = self._scaled_places, self.from_logits(logits)
        costs = np.array(self.class_weights or np.ones(self.classes))[targets]
        distances = (expected := shares @ places) - places[targets]
        slopes += (2 * costs * distances)[:, None] * shares * (places - expected[:, None])
        return loss + float(costs @ distances**2), slopes

    @property
    def _scaled_places(self) -> Floats:
        return np.asarray(DISTANCE_WEIGHT**0.5 * self.places / np.ptp(self.places))

    def thresholds(self, scores: Scores, labels: Targets, metric: AnyMetric) -> Floats | None:
        metric = self.metric(metric)
        about = scores @ self.places, metric.places(labels, labels)[0], len(self.order)
        found = [order_cuts(rule, *about) for rule in metric.order_rules]
        if len(found) == 1 or not len(labels):
            return found[0]
        return max(found, key=lambda cuts: metric.score(labels, self.answers(scores, cuts)))

    def class_cuts(self, thresholds: Sequence[float] | Floats) -> Floats:
        """The expected place above which each class but the first is answered."""
        between = (self.places[1:] + self.places[:-1]) / 2
        return np.interp(between, np.arange(len(thresholds)) + 0.5, thresholds)

    def answers(self, scores: Scores, thresholds: Sequence[float] | Floats | None) -> Targets:
        if thresholds is None:
            return super().answers(scores, None)
        return np.searchsorted(self.class_cuts(thresholds), scores @ self.places)


@dataclass(frozen=True)
class MultiLabel(Task):
    """A text has any number of labels. Targets are booleans, (texts, labels)."""

    classes_compete, fits_thresholds = False, True
    label_type = LIST_TYPE
    metrics = ("accuracy", "macro_f1", "micro_f1")
    answer_in_words = "several labels"

    @property
    def classes_in_words(self) -> str:
        return f"{self.classes:,} labels, of which a text may have several"

    def default_metric(self, class_sizes: Collection[int]) -> str:
        return "micro_f1"

    def check_metric(self, metric: str, classes: Sequence[str], owner: str) -> None:
        if metric_of(metric).is_for_one_label:
            raise InputError(
                f"{metric} is for one label to a text, and {owner} has several. Use micro_f1, "
                "macro_f1, weighted_f1, roc_auc, accuracy or f1:<label>."
            )
        super().check_metric(metric, classes, owner)

    def known(self, targets: Targets) -> tuple[NDArray[np.int64], Targets]:
        return np.arange(len(targets)), self.marks(targets)

    def marks(self, targets: Targets) -> Targets:
        return targets[:, : self.classes]

    def balanced(self, targets: Targets) -> Self:
        positives = targets.sum(axis=0).clip(min=1)
        weights = (len(targets) - positives).clip(min=1) / positives
        return replace(self, class_weights=tuple(weights.tolist()))

    def loss(self, logits: "Tensor", targets: "Tensor", reduction: str = "sum") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        weights = None
        if self.class_weights:
            weights = _as_tensor(self.class_weights, logits.device, logits.dtype)
        total = binary_cross_entropy_with_logits(
            logits, targets.to(logits.dtype), pos_weight=weights, reduction="sum"
        )
        return total / len(targets) if reduction == "mean" else total

    def loss_and_slopes(self, logits: Floats, targets: Targets) -> tuple[float, Floats]:
        costs = np.where(targets, self.class_weights or 1.0, 1)
        losses = np.logaddexp(0, logits) - targets * logits
        return float((costs * losses).sum()), costs * (self.from_logits(logits) - targets)

    def probabilities(self, logits: Any) -> Scores:
        values = logits if isinstance(logits, np.ndarray) else logits.cpu().numpy()
        return self.from_logits(values).astype(np.float32, copy=False)

    @staticmethod
    def from_logits(logits: Floats) -> Floats:
        from scipy.special import expit

        return np.asarray(expit(logits))

    @staticmethod
    def logits(scores: Numbers) -> Floats:
        from scipy.special import logit

        return np.asarray(logit(np.asarray(scores, dtype=np.float64).clip(LEAST_SCORE, MOST_SCORE)))

    def log_odds(self, probabilities: Scores, label: int) -> NDArray[np.float64]:
        scores = probabilities[:, label].astype(np.float64).clip(1e-30, 1 - 1e-8)
        return np.asarray(np.log(scores / (1 - scores)))

    def thresholds(self, scores: Scores, labels: Targets, metric: AnyMetric) -> Floats:
        return fit_thresholds(scores, labels, metric)

    def answers(self, scores: Scores, thresholds: Sequence[float] | None) -> Targets:
        return np.asarray(scores > np.array(thresholds or 0.5))

    def answer_of(self, name: str) -> Any:
        return [name]

    def answer_type(self, one_label: Any, list_of: Callable[[Any], Any]) -> Any:
        return list_of(one_label)


@lru_cache(maxsize=8)
def _as_tensor(values: tuple[float, ...], device: Any, dtype: Any) -> "Tensor":
    import torch

    return torch.tensor(values, device=device, dtype=dtype)


def has_many_classes(classes: int, rows: int) -> bool:
    """Whether it is too slow to fit each class against all of so many training rows."""
    return classes > MANY_CLASSES and classes * rows > MANY_SCORES


def check_weighted_labels(class_weight: object, names: Collection[str], owner: str) -> None:
    """Refuses a dict of class weights unless each key is another of these labels."""
    keys: dict[str, str] = {}
    for key in class_weight if isinstance(class_weight, dict) else ():
        if (name := label_named(key, names)) is None:
            raise unknown("label", key, names, f"the class_weight of {owner}")
        if keys.setdefault(name, key) != key:
            raise InputError(f"The class_weight of {owner} has the label {name!r} twice. Keep one.")


def label_named(key: str, names: Collection[str]) -> str | None:
    """Numbers and booleans count by their value: 1 is the label `1.0`, and True is `true`."""
    if key in names:
        return key
    if (kind := type_of_labels(names)) == "boolean":
        return {name.lower(): name for name in names}.get(key.lower())
    with suppress(ValueError):
        return dict(zip(label_values(names, kind), names, strict=True)).get(float(key))
    return None


def task_of(classes: Collection[str], stored: Mapping[str, Any]) -> Task:
    """Returns the task that a stored record names, such as a split or an export's model.json."""
    order = tuple(stored.get("order") or ())
    kind = MultiLabel if stored["multi_label"] else Ordered if order else SingleLabel
    return kind(len(classes), names=tuple(classes), order=order)


def task_of_column(labels: pa.ChunkedArray, classes: Collection[str] = ()) -> Task:
    """Returns the task that a table's `label` column is for."""
    return task_of(classes, {"multi_label": is_list(labels)})

"""What a label is, and what follows from that: the loss and the class scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.task.labels import LIST_TYPE

if TYPE_CHECKING:
    from torch import Tensor

Targets = NDArray[Any]  # a row for each text: its label or prediction, as numbers
Scores = NDArray[np.float32]  # (texts, classes)
ClassWeight = Literal["balanced"] | None


@dataclass(frozen=True)
class Task(ABC):
    """`classes` counts those of the train split."""

    multi_label: ClassVar[bool]
    label_type: ClassVar[pa.DataType]
    metrics: ClassVar[tuple[str, ...]]  # stored for every run, beside the study's own

    classes: int
    class_weights: tuple[float, ...] | None = None  # in the loss

    @abstractmethod
    def balanced(self, targets: Targets) -> Self:
        """The task with weights that give rare and common labels the same share of the loss."""

    @abstractmethod
    def loss(self, logits: "Tensor", targets: "Tensor", reduction: str = "sum") -> "Tensor":
        """The sum over the texts, or with `reduction="mean"` the mean."""

    @abstractmethod
    def probabilities(self, logits: Any) -> Scores:
        """Turns logits or margins, (texts, classes) as an array or a tensor, into class scores."""

    @abstractmethod
    def log_odds(self, probabilities: Scores, label: int) -> NDArray[np.float64]:
        """Each text's log-odds of having that label."""


@dataclass(frozen=True)
class SingleLabel(Task):
    """Each text has exactly one class, and a target is that class's number."""

    multi_label = False
    label_type = pa.string()
    metrics = ("accuracy", "macro_f1")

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

    def probabilities(self, logits: Any) -> Scores:
        if isinstance(logits, np.ndarray):
            from scipy.special import softmax

            return np.asarray(softmax(logits, axis=1), dtype=np.float32)
        return np.asarray(logits.softmax(dim=1).cpu().numpy())

    def log_odds(self, probabilities: Scores, label: int) -> NDArray[np.float64]:
        scores = probabilities.astype(np.float64) + 1e-30
        return np.asarray(np.log(scores[:, label] / np.delete(scores, label, axis=1).sum(axis=1)))


@dataclass(frozen=True)
class MultiLabel(Task):
    """A text has any number of labels. Targets are booleans, (texts, labels)."""

    multi_label = True
    label_type = LIST_TYPE
    metrics = ("accuracy", "macro_f1", "micro_f1")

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

    def probabilities(self, logits: Any) -> Scores:
        from scipy.special import expit

        values = logits if isinstance(logits, np.ndarray) else logits.cpu().numpy()
        return np.asarray(expit(values), dtype=np.float32)

    def log_odds(self, probabilities: Scores, label: int) -> NDArray[np.float64]:
        scores = probabilities[:, label].astype(np.float64).clip(1e-30, 1 - 1e-8)
        return np.asarray(np.log(scores / (1 - scores)))


@lru_cache(maxsize=8)
def _as_tensor(values: tuple[float, ...], device: Any, dtype: Any) -> "Tensor":
    import torch

    return torch.tensor(values, device=device, dtype=dtype)


def task_of(classes: Sequence[str], multi_label: bool = False) -> Task:
    """The task of a dataset whose train split has these classes."""
    return MultiLabel(len(classes)) if multi_label else SingleLabel(len(classes))

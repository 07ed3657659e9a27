"""What a training function is given, and how the scores of its `predict` are read."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.models.callers_process import generators_restored
from gele_ray.models.classifier import slices
from gele_ray.models.columns import data_frame
from gele_ray.models.contract import Checked
from gele_ray.models.source.definitions import is_tensor
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import Scores, Task

TEXTS_AT_ONCE = 512
SUM_TOLERANCE = 0.02  # bfloat16's probabilities miss 1 by up to about 0.01

Predict = Callable[[Any], Any]  # from a list of texts, or a frame


@dataclass
class TrainingRun:
    """The `run` of `train(run, ...)`. Making one seeds Python, numpy and torch."""

    texts: list[str] = field(repr=False)  # of the training rows
    labels: NDArray[Any] = field(repr=False)  # class numbers; or (texts, classes) of 0.0 and 1.0
    classes: list[str]
    seed: int
    device: str
    folder: Path
    _check: Callable[[Predict, float], Checked] = field(repr=False)
    scores: list[float] = field(default_factory=list)  # on validation, at each check so far
    is_best: bool = False  # whether the last check beat all earlier ones
    _table: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        import torch

        # A copy, of the type that torch's losses take.
        self.labels = self.labels.astype(np.int64 if self.labels.ndim == 1 else np.float32)
        for set_seed in (torch.manual_seed, np.random.seed, random.seed):
            set_seed(self.seed)

    @property
    def table(self) -> Any:
        """The training rows' texts and columns, as a pandas frame."""
        if self._table is None:
            raise InputError("For run.table, give from_function table=True.")
        return self._table

    def check(self, predict: Predict, loss: SupportsFloat = math.nan) -> bool:
        """Scores `predict` on validation, and returns False when the run should stop.

        `loss` is your training loss, for the curves.
        """
        loss = loss.item() if hasattr(loss, "item") else loss
        with generators_restored():  # so that checking changes no step of the training
            score, self.is_best, goes_on = self._check(predict, float(loss))
        self.scores.append(score)
        return goes_on


@dataclass
class Reader:
    """Calls a user's `predict`, and makes class scores of its answers.

    Its first answer tells whether it gives logits. A later one could not: a single text's logits
    may well look like probabilities.
    """

    predict: Predict
    task: Task
    title: str
    table_of: Inputs | None  # whose fields it takes as a frame, in place of a list of texts
    gives_logits: bool | None = None
    first_texts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not callable(self.predict):
            found = "None" if self.predict is None else f"a {type(self.predict).__name__}"
            raise InputError(
                f"{self.title} must give `predict`, a function from a list of texts to their "
                f"class scores, not {found}."
            )

    def scores(self, texts: list[str]) -> Scores:
        self.first_texts = self.first_texts or texts[:TEXTS_AT_ONCE]
        parts = [self._scores(texts[part]) for part in slices(len(texts), TEXTS_AT_ONCE)]
        return np.concatenate([np.empty((0, self.task.classes), np.float32), *parts])

    def _scores(self, texts: list[str]) -> Scores:
        values = self._array(texts)
        are_probabilities = bool(((values >= 0) & (values <= 1 + 1e-6)).all())
        if self.task.classes_compete and are_probabilities:
            are_probabilities = np.allclose(values.sum(axis=1), 1, atol=SUM_TOLERANCE)
        if self.gives_logits is None:
            self.gives_logits = not are_probabilities
        if self.gives_logits:
            with np.errstate(invalid="ignore"):  # the caller reports scores that are not finite
                return self.task.probabilities(values)
        if not are_probabilities and np.isfinite(values).all():
            raise InputError(
                f"The predict of {self.title} gave probabilities for some texts and not for "
                "others. Let it always give probabilities, or always logits."
            )
        return values

    def _array(self, texts: list[str]) -> Scores:
        shape = len(texts), self.task.classes
        given = self.predict(data_frame(self.table_of, texts) if self.table_of else texts)
        values: Any = getattr(given, "logits", given)  # as in transformers' outputs
        values = values.detach().float().cpu() if is_tensor(values) else values
        try:
            array: Scores = np.asarray(values, dtype=np.float64).astype(np.float32)
        except (TypeError, ValueError, RuntimeError):
            found = f"a {type(given).__name__} that is no array of numbers"
        else:
            if array.shape == shape:
                return array
            found = "None" if given is None else f"an array of shape {array.shape}"
        raise InputError(
            f"The predict of {self.title} must return probabilities or logits of shape {shape}, "
            f"with a row for each text and a column for each of run.classes, not {found}."
        )

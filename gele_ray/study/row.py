"""A trained row: a model with its search space and any ablation of the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from gele_ray.common.errors import InputError, require_count, unknown
from gele_ray.models.capabilities import LearnsNothing
from gele_ray.models.contract import Model
from gele_ray.models.source.code import Code
from gele_ray.training.job import AdaptationMethod, TrainingRows

LOOP_ADVICE = (
    "If a loop made them, give each its own value as a default argument, as in "
    "`lambda text, n=n: ...`."
)


@dataclass(frozen=True)
class Row:
    """A model with a search space of its own, or with an ablation of the data.

    `space` takes the place of the study's; the budget stays equal. `preprocess` is a function from
    a text to a text, which the model sees in its place. `train_rows` trains on a stratified sample
    of that size, which varies with the seed. With `adapt`, "self-training" or "class-shares", its
    final runs also see the dataset's unlabelled texts.
    """

    model: Model
    space: Mapping[str, Any] | None = None
    preprocess: Callable[[str], str] | None = None
    train_rows: int | None = None
    adapt: AdaptationMethod | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"A Row takes a model that trains, not {self.model!r:.80}.")
        if self.train_rows is not None:
            require_count("A row's train_rows", self.train_rows, 2)
        if self.preprocess is not None and not callable(self.preprocess):
            raise InputError(f"A row's preprocess must be a function, not {self.preprocess!r:.80}.")
        if self.adapt not in (None, *get_args(AdaptationMethod)):
            raise unknown("way to adapt", self.adapt, get_args(AdaptationMethod))
        if self.adapt == "self-training" and (
            not self.is_one_step or isinstance(self.model, LearnsNothing)
        ):
            raise InputError(
                "Self-training is for models that learn in one step, such as NgramSvm and "
                f"Embeddings. Give {type(self.model).__name__} adapt='class-shares', or none."
            )

    @cached_property
    def ablated(self) -> Model:
        """The model with the row's preprocessing."""
        if self.preprocess is None:
            return self.model
        return self.model.but(preprocess_code=Code.of(self.preprocess))

    @property
    def training_rows(self) -> TrainingRows:
        return TrainingRows(limit=self.train_rows)

    @property
    def deterministic(self) -> bool:
        return self.training_rows.repeats_exactly(self.model)

    @property
    def is_one_step(self) -> bool:
        return self.model.resolved({}).schedule().is_one_step

    def data_settings(self) -> dict[str, Any]:
        """Its ablations of the data, as settings; None where it has none."""
        code = self.ablated.preprocess_code
        return {
            "preprocess": code and code.title,
            "train_rows": self.train_rows,
            "adapt": self.adapt,
        }

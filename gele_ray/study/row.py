"""A trained row: a model with its search space and any ablation of the data.

Its space is its own, its model's, or the ranges of the study's that apply to it. A range that was
meant for one model can break another: Adam's learning rates are a thousandth of AdaDelta's. Such a
row would lose by the study's fault, and its rival would seem to win.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, get_args

from gele_ray.common.errors import InputError, require_count, unknown
from gele_ray.models.contract import HasUsualRanges, LearnsNothing, Model
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Choice, Range, Space, read_space
from gele_ray.training.job import AdaptationMethod, TrainingRows

LOOP_ADVICE = (
    "If a loop made them, give each its own value as a default argument, as in "
    "`lambda text, n=n: ...`."
)


@dataclass(frozen=True)
class Row:
    """A model with a search space of its own, or with a change to its data.

    Attributes:
        model: A model that trains.
        space: It takes the place of the study's search space. The budget stays the same.
        preprocess: A function from a text to the text that the model sees.
        train_rows: Train on a stratified sample of so many rows, which varies with the seed.
        adapt: "self-training" or "class-shares": the model also sees the unlabelled texts.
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
            require_count("A Row's train_rows", self.train_rows, 2)
        if self.preprocess is not None and not callable(self.preprocess):
            raise InputError(f"A Row's preprocess must be a function, not {self.preprocess!r:.80}.")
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

    @property
    def can_be_stacked(self) -> bool:
        """Whether it gives out-of-fold scores of the whole train split in a few short fits."""
        return self.is_one_step and not (self.train_rows or self.adapt)

    def data_settings(self) -> dict[str, Any]:
        """Its ablations of the data, as settings; None where it has none."""
        code = self.ablated.preprocess_code
        return {
            "preprocess": code and code.title,
            "train_rows": self.train_rows,
            "adapt": self.adapt,
        }


def declared_space(row: Row, shared: Space, rows: Iterable[Row]) -> Space:
    if row.space is not None:
        return read_space(row.space)
    if (space := row.model.default_space()) is None:
        return _share_of(shared, row.model, [other.model for other in rows if shares(other)])
    if "class_weight" in shared and "class_weight" in row.model.settings():
        return {**space, "class_weight": shared["class_weight"]}  # fair only if all have it
    return space


def shares(row: Row) -> bool:
    """Whether the row takes the study's space."""
    return row.space is None and row.model.default_space() is None


def checked_space(name: str, model: Model, declared: Space) -> Space:
    """Returns the space less the settings that would change nothing in the model."""
    unused = model.unused_settings()
    for setting, dimension in declared.items():
        if setting not in model.settings():
            problem = unknown("setting", setting, model.settings(), f"the search of {name!r}")
            raise InputError(f"{problem} Or give it a space of its own: Row(model, space={{...}}).")
        for value in dimension.extremes():
            try:
                varied = model.but(**{setting: value})
            except InputError as error:
                raise InputError(f"The search space of {name!r} goes too far: {error}") from None
            if varied.source() != model.source():
                raise InputError(
                    f"{setting!r} cannot be searched for {name!r}. Give each choice of "
                    "pretrained files its own entry in `models`."
                )
            unused &= varied.unused_settings()  # searching one setting can bring another into use
    return {setting: dimension for setting, dimension in declared.items() if setting not in unused}


def _share_of(shared: Space, model: Model, sharing: Sequence[Model]) -> Space:
    """Returns the model's space. `sharing` holds every model that takes the study's."""
    if not isinstance(model, HasUsualRanges):
        return shared
    space, usual = {}, model.usual_ranges()
    for setting, dimension in shared.items():
        if _applies(setting, dimension, model, sharing):
            space[setting] = dimension
        elif setting in usual:
            space[setting] = usual[setting]
    return space


def _applies(
    setting: str, dimension: Choice | Range, model: Model, sharing: Sequence[Model]
) -> bool:
    if _fits(setting, dimension, model):
        return True
    if setting == "lr":
        return False
    # Any other range is held back only if it was meant for another family.
    meant_for = {
        other.family
        for other in sharing
        if setting in other.settings() and _fits(setting, dimension, other)
    }
    return not meant_for or model.family in meant_for


def _fits(setting: str, dimension: Choice | Range, model: Model) -> bool:
    """Whether the range spans the model's default or the value that it was given."""
    defaults = {item.name: item.default for item in fields(model)}
    if not isinstance(model, HasUsualRanges) or setting not in defaults:
        return True
    versions = (model, model.but(**{setting: defaults[setting]}))
    values = [version.resolved({}).settings()[setting] for version in versions]
    ends = dimension.values if isinstance(dimension, Choice) else [dimension.low, dimension.high]
    if not all(type(value) in (int, float) for value in (*values, *ends)):
        return True
    return any(min(ends) <= value <= max(ends) for value in values)

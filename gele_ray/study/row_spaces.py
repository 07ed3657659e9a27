"""Each row's search space: its own, its model's, or the ranges of the study's that apply to it.

A range that was meant for one model can break another: Adam's learning rates are a thousandth of
AdaDelta's. Such a row would lose by the study's fault, and its rival would seem to win.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from gele_ray.common.errors import InputError, unknown
from gele_ray.models.capabilities import HasUsualRanges
from gele_ray.models.contract import Model
from gele_ray.models.spaces import Choice, Range, Space, read_space
from gele_ray.study.row import Row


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
                    "pretrained files a row of its own."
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

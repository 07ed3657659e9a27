"""Which ranges of a study's search space apply to a built-in row.

A range that was meant for one model can break another: Adam's learning rates are a thousandth of
AdaDelta's. Such a row would lose by the study's fault, and its rival would seem to win.
"""

from collections.abc import Sequence
from dataclasses import fields

from gele_ray.models.contract import Model
from gele_ray.models.spaces import Choice, Range, Space


def share_of(shared: Space, model: Model, sharing: Sequence[Model]) -> Space:
    """Returns the model's space. `sharing` holds every model that takes the study's."""
    if (own_ranges := model.own_ranges()) is None:
        return shared
    space = {}
    for setting, dimension in shared.items():
        if _applies(setting, dimension, model, sharing):
            space[setting] = dimension
        elif setting in own_ranges:
            space[setting] = own_ranges[setting]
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
    if model.own_ranges() is None or setting not in defaults:
        return True
    versions = (model, model.but(**{setting: defaults[setting]}))
    values = [version.resolved({}).settings()[setting] for version in versions]
    ends = dimension.values if isinstance(dimension, Choice) else [dimension.low, dimension.high]
    if not all(type(value) in (int, float) for value in (*values, *ends)):
        return True
    return any(min(ends) <= value <= max(ends) for value in values)

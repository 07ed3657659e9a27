"""Frozen settings that check themselves against their annotations."""

import json
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from numbers import Integral, Real
from pathlib import PurePath
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from gele_ray.common.errors import InputError, unknown
from gele_ray.models.source.code import Code
from gele_ray.task.tasks import ClassWeight

T = TypeVar("T", bound=NamedTuple)
NOT_PLAIN = object()


def setting(
    default: Any,
    *,
    least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    added_later: bool = False,
    locates: bool = False,
) -> Any:
    """A field with bounds.

    `added_later` is for a setting that came after a release: at its default it stays out of run
    ids, so that older runs are still found. Such a default must never change.
    `locates` is for the name or path of pretrained files: their content is hashed instead.
    """
    rules = {"least": least, "above": above, "below": below, "added_later": added_later}
    return field(default=default, metadata={**rules, "locates": locates})


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __new__(cls, *_: Any, **given: Any) -> Self:
        names = [item.name for item in fields(cls)]
        for name in given:
            if name not in names:
                raise unknown("setting", name, _setting_names(cls), cls.__name__)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for item in fields(self):
            label = f"{type(self).__name__}'s {item.name}"
            given, hint = getattr(self, item.name), _hints(self.__class__)[item.name]
            if hint == ClassWeight:
                given = checked_class_weight(given, label)
            try:
                value = _convert(given, hint)
            except TypeError:
                raise InputError(f"{label} must be {_describe(hint)}, not {given!r}.") from None
            for number in value if isinstance(value, tuple) else [value]:
                if isinstance(number, Real):
                    _check_bounds(label, float(number), item.metadata)
            object.__setattr__(self, item.name, value)

    def but(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return replace(self, **changes)

    def settings(self) -> dict[str, Any]:
        """Every setting, as JSON values."""
        values = {name: getattr(self, name) for name in _setting_names(type(self))}
        return {name: _as_json(value) for name, value in values.items()}

    def values_for(self, recipe: type[T]) -> T:
        """Fills a named tuple from the settings of the same names, for code that needs no more."""
        return recipe(*(getattr(self, name) for name in recipe._fields))

    def codes(self) -> dict[str, Code]:
        """The user's code in it, by field."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Code)}

    def code_keys(self) -> dict[str, str]:
        return {name: code.key() for name, code in self.codes().items()}

    def hashed_settings(self, without: Iterable[str] = ()) -> dict[str, Any]:
        left_out = set(without) | {
            item.name
            for item in fields(self)
            if item.metadata.get("locates")
            or (item.metadata.get("added_later") and getattr(self, item.name) == item.default)
        }
        return {name: value for name, value in self.settings().items() if name not in left_out}


def checked_class_weight(given: Any, label: str) -> Any:
    """Returns a dict with its labels as text, in one order, so that equal weights hash equally."""
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if not isinstance(given, dict) or not given:
        raise InputError(
            f"{label} must be 'balanced', None or a dict from labels to weights, not {given!r}."
        )
    for key, weight in given.items():
        if (
            isinstance(weight, bool)
            or not isinstance(weight, Real)
            or not 0 < float(weight) < math.inf
        ):
            raise InputError(f"{label} for {key!r} must be a number above 0, not {weight!r}.")
    weights = {str(key): float(given[key]) for key in sorted(given, key=str)}
    if len(weights) < len(given):
        raise InputError(f"{label} has a label twice, in {given!r}. Keep one.")
    return weights


def plain(value: Any) -> Any:
    """Returns the value as JSON would hold it, or else `NOT_PLAIN`."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda v: v.item()))
    except (TypeError, ValueError, AttributeError, RuntimeError):
        return NOT_PLAIN


def required_plain(value: Any, label: str) -> Any:
    if (found := plain(value)) is NOT_PLAIN:
        raise InputError(f"{label} must be a number, text, True, False, None or a list of them.")
    return found


def with_tuples(value: Any) -> Any:
    """Settings hold lists, but arguments such as `ngram_range` must be tuples."""
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def _as_json(value: Any) -> Any:
    if isinstance(value, Code):
        return value.title
    return list(value) if isinstance(value, tuple) else value


def _setting_names(owner: type[Settings]) -> list[str]:
    return [item.name for item in fields(owner) if item.repr]


_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def _convert(value: Any, hint: Any) -> Any:
    """One spelling per value (1, 1.0 and numpy's 1.0), so that equal settings hash equally."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        for part in parts:
            with suppress(TypeError):
                return _convert(value, part)
    if origin is dict and isinstance(value, dict):
        return value
    if hint is Code and isinstance(value, type):
        return Code.of(value, getattr(value, "revision", None))
    if origin is Literal and value in parts:
        return value
    if origin is tuple and isinstance(value, list | tuple) and value:
        return tuple(_convert(element, parts[0]) for element in value)
    if hint is str and isinstance(value, PurePath):
        return str(value)
    if hint in (int, float):
        fits = isinstance(value, Integral if hint is int else Real)
        if fits and not isinstance(value, bool) and math.isfinite(value):
            return hint(value)
    elif origin is None and isinstance(value, hint):
        return value
    raise TypeError


def _describe(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(_describe(part) for part in parts)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, parts))
    if origin is tuple:
        return f"a list, each item {_describe(parts[0])}"
    words = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}
    return {**words, NoneType: "None", Code: "a class of your own"}.get(hint, f"a {hint.__name__}")


def _check_bounds(label: str, value: float, rules: Any) -> None:
    least, above, below = (rules.get(name) for name in ("least", "above", "below"))
    if least is not None and value < least:
        raise InputError(f"{label} must be at least {least}, not {value:g}.")
    if above is not None and value <= above:
        raise InputError(f"{label} must be above {above}, not {value:g}.")
    if below is not None and value >= below:
        raise InputError(f"{label} must be below {below}, not {value:g}.")

"""Flags that are declared once, as a dataclass's fields, for a command and for Python callers."""

import argparse
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, dataclass, field, fields
from datetime import timedelta
from typing import Any, Literal, Self, get_args, get_origin

from gele_ray.common.errors import InputError, require_count, unknown


def flag(
    metavar: str | None = None,
    help: str | None = None,
    *,
    default: Any = None,
    heading: str | None = None,
    least: int | None = None,
    most: int | None = None,
    convert: Callable[[Any], Any] | None = None,
    **for_argparse: Any,
) -> Any:
    """A field that is a flag. Its annotation says which values it takes, unless `convert` does.

    A `heading` begins a part of the command's help. `least` and `most` bound a whole number.
    """
    for_argparse |= {"help": help} | ({"metavar": metavar} if metavar else {})
    rules = {"least": least, "most": most, "convert": convert}
    return field(default=default, metadata={"argparse": for_argparse, "heading": heading, **rules})


def switch(help: str) -> Any:
    """A flag that takes no value."""
    return flag(help=help, default=False, action="store_true")


def names(text: str) -> list[str]:
    """Reads a flag's list, such as A,B."""
    return [name.strip() for name in text.split(",")]


@dataclass(frozen=True, kw_only=True)
class Flags:
    def __post_init__(self) -> None:
        for name, value in self.given().items():
            item = self.declared()[name]
            if item.metadata["least"] is not None:
                require_count(_dashed(name), value, item.metadata["least"], item.metadata["most"])
            if (choices := _choices(item)) and value not in choices:
                raise unknown("value", value, choices, _dashed(name))

    @classmethod
    def declared(cls) -> dict[str, Field[Any]]:
        return {item.name: item for item in fields(cls) if "argparse" in item.metadata}

    @classmethod
    def add_to(
        cls, parser: argparse.ArgumentParser, only: Collection[str] = (), **helps: str
    ) -> None:
        """Gives a command these flags, or `only` some. `helps` take the place of their own."""
        add = parser.add_argument
        for name, item in cls.declared().items():
            if only and name not in only:
                continue
            if heading := item.metadata["heading"]:
                add = parser.add_argument_group(heading).add_argument
            how: dict[str, Any] = {"default": item.default, **item.metadata["argparse"]}
            if name in helps:
                how["help"] = helps[name]
            if choices := _choices(item):
                how["choices"] = choices
            elif (kind := _kind(item)) in (int, float):
                how["type"] = kind
            add(_dashed(name), **how)

    @classmethod
    def from_command(cls, given: argparse.Namespace) -> Self:
        values = {}
        for name, item in cls.declared().items():
            if (value := getattr(given, name, None)) is not None:
                convert = item.metadata["convert"]
                values[name] = convert(value) if convert else value
        return cls(**values)

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any]) -> Self:
        """As Python callers spell them. None leaves a flag at its default."""
        declared = cls.declared()
        for name in given.keys() - declared:
            raise unknown("option", name, declared)
        return cls(**{n: _checked(declared[n], v) for n, v in given.items() if v is not None})

    def given(self) -> dict[str, Any]:
        """The flags that are not at their defaults."""
        found = {}
        for name, item in self.declared().items():
            value = getattr(self, name)  # may be a data frame, whose != gives no bool
            if type(value) is not type(item.default) or value != item.default:
                found[name] = value
        return found

    def as_arguments(self) -> list[str]:
        """Spells them for a command."""
        arguments = []
        for name, value in self.given().items():
            if isinstance(value, bool):
                arguments.append(_dashed(name if value else f"no_{name}"))
            elif self.declared()[name].metadata["argparse"].get("action") == "append":
                arguments += [f"{_dashed(name)}={one}" for one in value]
            else:
                spelt = ",".join(map(str, value)) if isinstance(value, list) else value
                arguments.append(f"{_dashed(name)}={spelt}")
        return arguments


def _dashed(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _kind(item: Field[Any]) -> Any:
    """The field's type, or the first of them."""
    is_union = get_origin(item.type) is not Literal and get_args(item.type)
    return get_args(item.type)[0] if is_union else item.type


def _choices(item: Field[Any]) -> tuple[str, ...]:
    return get_args(_kind(item)) if get_origin(_kind(item)) is Literal else ()


def _checked(item: Field[Any], given: Any) -> Any:
    """Returns a Python caller's value in the field's own type. One name needs no list."""
    from pydantic import TypeAdapter, ValidationError

    hint: Any = item.type
    if hint is Any or _choices(item):
        return given
    value = _plain(given)
    if convert := item.metadata["convert"]:
        return convert(value)
    if get_origin(_kind(item)) is list and isinstance(value, str | int):
        value = [value]
    try:
        TypeAdapter(hint).validate_python(value, strict=True)
    except ValidationError as error:
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))  # the most specific
        wanted = fault["msg"].removeprefix("Input should be ").replace("a valid ", "of type ")
        part = "" if fault["input"] is value else "Each value in "
        raise InputError(
            f"{part}{item.name} must be {wanted}, not {fault['input']!r:.80}."
        ) from None
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value  # numpy's and pandas' own

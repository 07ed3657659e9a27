"""The two usual shapes of an ablation, each as a study's `models`, and which rows of a study
form a grid, at which level of each factor."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from gele_ray.common.errors import InputError, unknown
from gele_ray.models.contract import Design, Model
from gele_ray.models.source.code import Code
from gele_ray.stats.factors import level_name
from gele_ray.study.row import LOOP_ADVICE, Row

Levels = dict[str, str]  # by a factor's title, without the factors that the row does not use


def grid(base: Model, **levels: Sequence[Any]) -> dict[str, Model | Row]:
    """Returns a model for every combination of these values. Each first value is the reference.

    Combinations that would be the same model, as two modes without an Encoder1, appear once.
    A `Row`'s `preprocess` and `train_rows` count as settings.
    """
    for name, values in levels.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"grid needs a list of values for {name}, not {values!r}.")
    rows: dict[str, Model | Row] = {}
    base = base.but(from_design=Design(tuple(levels)))
    of_the_data = {"preprocess", "train_rows"} - base.settings().keys()
    for values in product(*(_told_apart(name, values) for name, values in levels.items())):
        changes = dict(zip(levels, values, strict=True))
        data = {name: changes.pop(name) for name in of_the_data & changes.keys()}
        if "preprocess" in data:
            changes["preprocess_code"] = data["preprocess"]
        row = Row(model := base.but(**changes), train_rows=data.get("train_rows"))
        settings, unused = {**row.data_settings(), **model.settings()}, model.unused_settings()
        # No commas, as --models separates names with them.
        words = (f"{name}={settings[name]}" for name in levels if name not in unused)
        rows.setdefault(
            " ".join(words).replace(", ", "-") or "base", row if row.train_rows else model
        )
    return rows


def _told_apart(name: str, values: Sequence[Any]) -> list[Any]:
    """Returns the values with each function or class as code. Those of one name get numbers."""
    codes = {
        place: Code.of(value, getattr(value, "revision", None))
        for place, value in enumerate(values)
        if callable(value)
    }
    if len({code.key() for code in codes.values()}) < len({id(values[place]) for place in codes}):
        raise InputError(f"Two values of {name} do the same. {LOOP_ADVICE}")
    titles = [code.title for code in codes.values()]
    for number, (place, code) in enumerate(codes.items(), start=1):
        if titles.count(code.title) > 1:
            codes[place] = replace(code, title=f"{code.title}{number}")
    return [codes.get(place, value) for place, value in enumerate(values)]


def leave_one_out(full: Model, **without: Any) -> dict[str, Model]:
    """Returns `full`, and for each setting a model in which it alone has the value given here."""
    full = full.but(from_design=Design(tuple(without)))
    rows = {"full": full}
    for name, value in without.items():
        rows[f"without {name}"] = model = full.but(**{name: value})
        if model == full or name in full.unused_settings():
            raise InputError(f"Setting {name} to {value!r} leaves nothing out of the full model.")
    return rows


def designs_of(rows: Mapping[str, Row]) -> list[Design]:
    """The calls of `grid` and `leave_one_out` from which there are two rows or more."""
    counts = Counter(row.model.from_design for row in rows.values())
    return [design for design, count in counts.items() if design and count > 1]


def designed_grid(rows: Mapping[str, Row]) -> dict[str, Levels]:
    designs, grid = designs_of(rows), dict[str, Levels]()
    for name, row in rows.items():
        if (design := row.model.from_design) and design in designs:
            levels = _levels(row, {setting: setting for setting in design.factors})
            if len(designs) > 1:  # a level that is no factor's, so that pairs stay within a design
                levels["(design)"] = str(designs.index(design))
            if levels not in grid.values():  # else it is a variant that differs in something else
                grid[name] = levels
    return grid


def declared_grid(rows: Mapping[str, Row], factors: dict[str, str]) -> dict[str, Levels]:
    """Every row that has all the factors is in it. They are given as title -> setting."""
    known = [setting for row in rows.values() for setting in _values(row)]
    for setting in factors.values():
        if setting not in known:
            raise unknown("setting", setting, known, "a factor")
    grid: dict[str, Levels] = {}
    for name, row in rows.items():
        if set(factors.values()) <= _values(row).keys():
            levels = _levels(row, factors)
            if twins := [other for other in grid if grid[other] == levels]:
                raise InputError(
                    f"{twins[0]!r} and {name!r} differ in none of the factors. Add the setting "
                    "that tells them apart to the study's factors."
                )
            grid[name] = levels
    return grid


def _levels(row: Row, factors: dict[str, str]) -> Levels:
    values, unused = _values(row), row.model.unused_settings()
    return {title: level_name(values[key]) for title, key in factors.items() if key not in unused}


def _values(row: Row) -> dict[str, Any]:
    return {**row.data_settings(), **row.model.settings(), "family": row.model.family}

"""Which rows of a study form a grid, and at which level of each factor they stand."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gele_ray.common.errors import InputError, unknown
from gele_ray.models.design import Design
from gele_ray.stats.factors import level_name
from gele_ray.study.row import Row

Levels = dict[str, str]  # by a factor's title, without the factors that the row does not use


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

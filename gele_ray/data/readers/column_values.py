"""Finds the type of a column beside the text, and gives each of its values one spelling.

A column is read as a whole, as one value may show what another means: beside `12,5`, `1.234` is
over a thousand. What it leaves open follows the user's flags, then the train file, or is refused.
"""

import math
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_name
from gele_ray.data.readers.dates import NO_DATE, is_date, read_dates
from gele_ray.data.readers.sheet import DATE_ORDERS, Reading
from gele_ray.task.inputs import ColumnField, ColumnKind, as_text

NO_VALUE = NO_DATE | {"--", "\N{EN DASH}", "\N{EM DASH}", ".", "<na>", "\\n", "n.a.", "missing"}
_CATEGORIES_TOO = {"none", "unknown", "missing"}
JUDGED_VALUES = 200  # so many different values decide a column's type
LONGEST_VALUE = 80  # characters of a number or a date
_PLAIN_SIGNS = str.maketrans("\u00a0\u202f\u2009\u2212\u2019", "   -'")
_UNIT = "%|[A-Z]{0,2}[$\u00a2-\u00a5\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|PLN"
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>{_UNIT})? ?(?P<inner>[-(]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)"
    rf"(?:[eE](?P<power>[-+]?\d{{1,3}}))? ?(?P<after>{_UNIT})?(?P<end>[-)]?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_DIGITS = {  # by the decimal mark. Thousands stand in threes, or as in India
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:(?:,\d\d)*[{other}' ]\d{{3}})+)(?:[{mark}](\d+))?")
    for mark, other in (".,", ",.")
}
_CODE = re.compile(r"0\d+|\d{16,}")  # no amount starts so, and a float holds no more digits
_FRACTION = re.compile(r"\d[.,]0*[1-9]")
_NAMES_CODE = re.compile(r"(^|_)(id|zip|plz|phone|sku|(zip|post|postal)_?code)$")
_NAMES_DAY = re.compile(r"(^|_)(date|datetime|timestamp|created|posted)(_|$)|_at$")


class Cell(NamedTuple):
    text: str
    is_number: bool = False  # in a file with types, so its point is a decimal point
    is_nested: bool = False

    @classmethod
    def of(cls, value: Any) -> "Cell":
        if isinstance(value, list | dict):  # a nested field that a row lacks is an empty list
            return cls(reprlib.repr(value), is_nested=True) if value else cls("")
        return cls(as_text(value), isinstance(value, float | Decimal))


Spellings = dict[Cell, str]


@dataclass(frozen=True)
class ColumnCells:
    """A column's different cells, each with the first place at which it stands."""

    name: str
    places: Mapping[Cell, int | str]
    source: str
    reading: Reading
    in_spreadsheet: bool = False  # whose numbers come as text, with a decimal point

    def typed(self, kind: ColumnKind | None = None) -> tuple[ColumnField, Spellings]:
        """Reads a train file's column, whose type is found unless the user gave its `kind`."""
        if not self._filled():
            raise InputError(
                f"{self.source}: the column {self.name!r} is empty. Leave it out of --columns."
            )
        field = ColumnField(self.name, kind or self._kind())
        try:
            habits, spellings = self._read(field, is_train=True)
        except InputError as error:
            way_out = f" If it holds categories, give --columns {self.name}:category."
            raise InputError(f"{error}{'' if kind else way_out}") from None
        return replace(field, habits={k: v for k, v in habits.items() if v}), spellings

    def read_as(self, field: ColumnField) -> Spellings:
        """Reads the column of any other file, by the train file's `field`."""
        return self._read(field, is_train=False)[1]

    def _read(self, field: ColumnField, is_train: bool) -> tuple[dict[str, str], Spellings]:
        for cell in self.places:
            if cell.is_nested or (len(cell.text) > LONGEST_VALUE and field.kind != "category"):
                raise self._refusal(cell, f"is not one {field.kind}")
        read = {"number": self._numbers, "date": self._dates, "category": self._categories}
        habits, spellings = read[field.kind](None if is_train else field.habits)
        return habits, dict.fromkeys(self.places, "") | spellings

    def _filled(self) -> list[Cell]:
        return [cell for cell in self.places if cell.text.lower() not in NO_VALUE]

    def _kind(self) -> ColumnKind:
        """Most values decide, so that a slip among numbers is an error and makes no categories."""
        texts = sorted({cell.text for cell in self._filled()})
        some = texts[:: 1 + len(texts) // JUDGED_VALUES]
        title = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", self.name).lower()
        if _NAMES_DAY.search(title) and all(len(text) > 4 and is_date(text) for text in some):
            return "date"
        has_codes = any(map(_CODE.fullmatch, texts)) and not any(map(_FRACTION.search, some))
        if has_codes or _NAMES_CODE.search(title):
            return "category"
        others = [text for text in some if not _meanings(Cell(text))[1]]
        if 2 * len(others) < len(some):
            return "number"
        dates = sum(len(text) <= LONGEST_VALUE and is_date(text) for text in others)
        return "date" if 2 * dates > len(some) else "category"

    def _refusal(self, cell: Cell, problem: str) -> InputError:
        where = f"{self.source}, column {self.name!r}, {place_name(self.places[cell])}"
        return InputError(f"{where}: {cell.text[:60]!r} {problem}.")

    def _numbers(self, train: Mapping[str, str] | None) -> tuple[dict[str, str], Spellings]:
        marks, units, values = set(_DIGITS), dict[Cell, str](), dict[Cell, dict[str, float]]()
        for cell in self._filled():
            units[cell], values[cell] = _meanings(cell)
            if not values[cell]:
                raise self._refusal(cell, "is no number. Write it as 1234.5, or leave it empty")
            if not (marks := marks & values[cell].keys()):
                raise self._refusal(
                    cell, "has another decimal mark than the numbers before it. Write all alike"
                )
        unclear = [cell for cell, own in values.items() if len(set(own.values())) > 1]
        if len(marks) > 1 and unclear:
            is_cell = self.in_spreadsheet and not any("," in cell.text for cell in unclear)
            given = self.reading.decimal or ("." if is_cell else (train or {}).get("decimal"))
            if not given:
                point, comma = map(as_text, values[unclear[0]].values())
                raise self._refusal(
                    unclear[0],
                    f"could be {point} or {comma}, and no other number tells which. Give "
                    "--decimal point for the first, or --decimal comma",
                )
            marks = {given}
        mark = min(marks)
        numbers = {cell: own[mark] for cell, own in values.items()}
        habits = {"decimal": mark * (len(marks) == 1), "unit": self._unit(units, numbers, train)}
        return habits, {cell: as_text(number) for cell, number in numbers.items()}

    def _unit(
        self, units: dict[Cell, str], numbers: dict[Cell, float], train: Mapping[str, str] | None
    ) -> str:
        """Returns the column's one currency, or its percent sign."""
        known = (train or {}).get("unit")
        unit = known or next(filter(None, units.values()), "")
        for cell, own in units.items():
            if own == "%" and train is not None and not known:
                problem = "has a percent sign, which the training rows lack. Write it as they do"
            elif own and own != unit:
                problem = f"is not in {unit}, as other rows are. Give the column one unit"
            elif unit == "%" and not own and abs(numbers[cell]) > 1:
                problem = "lacks the percent sign that other rows have. Write 12% so, or as 0.12"
            else:
                continue
            raise self._refusal(cell, problem)
        return unit

    def _dates(self, train: Mapping[str, str] | None) -> tuple[dict[str, str], Spellings]:
        cells, source = self._filled(), f"{self.source}, column {self.name!r}"
        places = {cell.text: self.places[cell] for cell in cells}

        def read_in(order: str | None) -> dict[str, datetime | None] | None:
            with suppress(InputError):
                return read_dates(places, order, source)
            return None

        given, order = self.reading.date_order, (train or {}).get("order")
        times = read_in(given) or (order and read_in(order)) or read_dates(places, given, source)
        if train is None and not all(text[:4].isdecimal() and "-" in text for text in places):
            fitting = [order for order in DATE_ORDERS if read_in(order) == times]
            order = fitting[0] if len(fitting) == 1 else None
        spelt = {
            text: time.isoformat(timespec="seconds").removesuffix("T00:00:00")
            for text, time in times.items()
            if time
        }
        return {"order": order or ""}, {cell: spelt[cell.text] for cell in cells}

    def _categories(self, train: Mapping[str, str] | None) -> tuple[dict[str, str], Spellings]:
        """A frame or a spreadsheet may have made 2134.0 of 02134, and True of TRUE."""
        spelt = {cell: " ".join(cell.text.split()) for cell in self._filled()}
        for cell, text in spelt.items():
            if text.lower() in ("true", "false") or re.fullmatch(r"\d+\.0", text):
                spelt[cell] = text.lower().removesuffix(".0")
        habits = dict(train or {})
        if train is None:
            widths = {len(text) if text.isdecimal() else 0 for text in spelt.values()}
            habits["digits"] = str(max(widths) or "") if len(widths) == 1 else ""
            # Among codes such as EU or DE, it is North America or Namibia.
            habits["code"] = "NA" if all(map(str.isupper, spelt.values())) else ""
        width = int(habits.get("digits") or 0)
        spelt |= {cell: text.zfill(width) for cell, text in spelt.items() if text.isdecimal()}
        for cell in self.places:
            if cell.text.lower() in _CATEGORIES_TOO or cell.text == habits.get("code"):
                spelt[cell] = cell.text
        return habits, spelt


def _meanings(cell: Cell) -> tuple[str, dict[str, float]]:
    """Returns a number's unit, and its value under each decimal mark that fits it."""
    found = _NUMBER.fullmatch(cell.text.translate(_PLAIN_SIGNS))
    if not found or (sign := _SIGNS.get(found["sign"] + found["inner"] + found["end"])) is None:
        return "", {}
    unit, values = found["before"] or found["after"] or "", {}
    power = int(found["power"] or 0) - 2 * (unit == "%")
    for mark in _DIGITS:
        # Nor has a number with an exponent any thousands.
        is_point = cell.is_number or (found["power"] and mark == "," and "," not in cell.text)
        if parts := _DIGITS["." if is_point else mark].fullmatch(found["digits"]):
            whole = re.sub(r"\D", "", parts[1])
            values[mark] = float(f"{sign}{whole}.{parts[2] or 0}e{power}")
    return unit, {mark: value for mark, value in values.items() if math.isfinite(value)}

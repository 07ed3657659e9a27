"""Reads a column of dates as people write them. It never guesses which number is the day."""

import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, place_name
from gele_ray.data.readers.columns import plain_name
from gele_ray.data.readers.sheet import DATE_ORDERS

NO_DATE = {"", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown", "0000-00-00"}
_THREE_NUMBERS = re.compile(r"(?<![\d:])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{1,2})(?![\d:])")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_NO_YEAR = datetime(4, 1, 1)
_UNIX_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_UNIX_TICKS_A_SECOND = {9: 1, 10: 1, 12: 10**3, 13: 10**3, 16: 10**6, 19: 10**9}  # by the digits
_NAMES_TIME = re.compile("date|time|year|created|posted")


def read_dates(
    values: Mapping[str, int | str], order: str | None, source: str
) -> dict[str, datetime | None]:
    """Returns each value's time in UTC, or None for no date. `values` gives each one's line."""
    found: dict[str, datetime | None] = {}
    readings = {name: dict[str, datetime]() for name in ([order] if order else DATE_ORDERS)}
    for value, line in values.items():
        if value.lower() in NO_DATE:
            found[value] = None
            continue
        if not _THREE_NUMBERS.search(value):
            found[value] = _parsed(value)
            if found[value] is None:
                raise InputError(
                    f"{source}, {place_name(line)}: {value[:40]!r} is no date with a year. Write "
                    "it as 2024-03-31, or leave the cell empty."
                )
            continue
        possible = list(readings)
        for name in possible:
            if time := _parsed_in_order(value, name):
                readings[name][value] = time
            else:
                del readings[name]
        if not readings:
            how = listed(DATE_ORDERS[name] for name in possible)
            cause = "--date-order says" if order else "the dates before it allow"
            raise InputError(
                f"{source}, {place_name(line)}: {value[:40]!r} is no date when read {how}, as "
                f"{cause}. Write all dates in one order, such as 2024-03-31."
            )
    first, *others = readings.values()
    for value in (value for value in first for other in others if other[value] != first[value]):
        meanings = [f"{times[value]:%d %B %Y} ({name})" for name, times in readings.items()]
        raise InputError(
            f"{source}, {place_name(values[value])}: {value[:40]!r} could be "
            f"{' or '.join(meanings)}, and no other date tells which. Give --date-order "
            f"{' or '.join(readings)}."
        )
    return found | first


def holds_dates(title: str, values: Iterable[str]) -> bool:
    """Whether a sample of a column is several dates. Bare numbers count only under such a title."""
    given = {value for value in values if value.lower() not in NO_DATE}
    takes_numbers = bool(_NAMES_TIME.search(plain_name(title)))

    def is_date(value: str) -> bool:
        if len(value) > 40 or (_NUMBER.fullmatch(value) and not takes_numbers):
            return False
        return bool(_THREE_NUMBERS.search(value) or _parsed(value))

    return len(given) >= 3 and all(map(is_date, sorted(given)[:: 1 + len(given) // 100]))


def _parsed_in_order(value: str, order: str) -> datetime | None:
    match = _THREE_NUMBERS.search(value)
    assert match
    parts = dict(zip(order, match.group(1, 3, 4), strict=True))
    year = "%Y" if len(parts["y"]) == 4 else "%y"
    try:
        day = datetime.strptime("{y}-{m}-{d}".format(**parts), f"{year}-%m-%d")
    except ValueError:
        return None
    return _parsed(f"{value[: match.start()]}{day:%Y-%m-%d}{value[match.end() :]}")


def _parsed(value: str) -> datetime | None:
    """Reads a date whose parts have only one meaning."""
    from dateutil import parser

    try:
        if _NUMBER.fullmatch(value):
            return _of_number(value)
        with suppress(ValueError):  # the usual form, at a hundredth of the general parser's time
            return _in_utc(datetime.fromisoformat(value))
        with warnings.catch_warnings(action="ignore"):  # of a time zone that it does not know
            time = parser.parse(value, default=_NO_YEAR)
        return _in_utc(time) if time.year != _NO_YEAR.year else None
    except (ValueError, OverflowError):
        return None


def _of_number(value: str) -> datetime | None:
    digits = len(value.partition(".")[0])
    if form := {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}.get(len(value)):
        with suppress(ValueError):
            return datetime.strptime(value, form)
    if digits == 5:
        return _SPREADSHEET_EPOCH + timedelta(days=float(value))
    if ticks := _UNIX_TICKS_A_SECOND.get(digits):
        return _UNIX_EPOCH + timedelta(seconds=float(value) / ticks)
    return None


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time

"""Reads a column of dates as people write them, and refuses one that has several meanings."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, place_name
from gele_ray.data.readers.columns import plain_name
from gele_ray.data.readers.date_forms import (
    NUMBER,
    READINGS,
    YEAR_AND_MONTH,
    ZONE_HOURS,
    UnclearDateError,
    is_compact,
    meanings,
)

# fmt: off
NO_DATE = {
    "", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown", "0000-00-00",
    "0000-00-00 00:00:00",
}
# fmt: on
_NAMES_TIME = re.compile("date|time|year|created|posted")


def read_dates(
    values: Mapping[str, int | str], order: str | None, source: str
) -> dict[str, datetime | None]:
    """Returns each value's time in UTC, or None for no date. `values` gives each one's line."""

    def refusal(value: str, problem: str) -> InputError:
        return InputError(f"{source}, {place_name(values[value])}: {value[:60]!r} {problem}.")

    found: dict[str, datetime | None] = dict.fromkeys(values)
    dates = [value for value in values if value.lower() not in NO_DATE]
    numbers = {value: number[1] for value in dates if (number := NUMBER.fullmatch(value))}
    if short := _without_its_zero(numbers):
        raise refusal(short, "could be a day's number, or lack a first 0. Write it as 2024-03-31")
    # Beside its daylight time, CST is that of North America.
    zones = ZONE_HOURS | ({"CST": -6} if any("CDT" in value for value in dates) else {})
    hourly = _are_hourly(numbers.values())
    # For each reading that fits the dates so far, those dates that depend on it.
    readings = {name: dict[str, datetime]() for name in READINGS}
    if order:
        readings = {order: {}, YEAR_AND_MONTH: {}}
    for value in dates:
        try:
            times = meanings(value, zones, hourly)
        except UnclearDateError as error:
            raise refusal(value, str(error)) from None
        if not times:
            raise refusal(
                value, "is no date with a year. Write it as 2024-03-31, or leave the cell empty"
            )
        if len(times) == len(READINGS) and len(set(times.values())) == 1:
            found[value] = times[YEAR_AND_MONTH]
            continue
        if not times.keys() & readings.keys():
            how = listed(READINGS[name] for name in ([order] if order else readings))
            cause = "--date-order says" if order else "the dates before it allow"
            raise refusal(
                value,
                f"is no date when read {how}, as {cause}. Write all dates in one order, such as "
                "2024-03-31",
            )
        readings = {name: own for name, own in readings.items() if name in times}
        for name, own in readings.items():
            own[value] = times[name]
    first, *others = readings.values()
    for value in first if not order else ():
        if any(other[value] != first[value] for other in others):
            raise refusal(value, _choices({name: own[value] for name, own in readings.items()}))
    return found | first


def _are_hourly(numbers: Iterable[str]) -> bool:
    """Whether ten digits are a day and its hour. Of Unix times, few would fit that."""
    fit = [is_compact(digits) for digits in numbers if len(digits) == 10]
    return 2 * sum(fit) > len(fit)


def _without_its_zero(numbers: Mapping[str, str]) -> str | None:
    """Finds five digits among six, as a spreadsheet leaves 010324."""
    by_length = {len(digits): value for value, digits in reversed(list(numbers.items()))}
    return by_length.get(5) if 6 in by_length else None


def _choices(times: Mapping[str, datetime]) -> str:
    named = {time: name for name, time in reversed(list(times.items()))}
    orders = [name for name in times if name in named.values() and name != YEAR_AND_MONTH]
    days = [f"{times[name]:%d %B %Y} ({name})" for name in orders]
    fix = f"Give --date-order {' or '.join(orders)}"
    if month := times.get(YEAR_AND_MONTH):
        days, fix = [*days, f"{month:%B %Y}"], f"{fix}, or write a month as {month:%Y-%m}"
    return f"could be {' or '.join(days)}, and no other date tells which. {fix}"


def holds_dates(title: str, values: Iterable[str]) -> bool:
    """Whether a sample of a column is several dates. Bare numbers count only under such a title."""
    given = {value for value in values if value.lower() not in NO_DATE}
    takes_numbers = bool(_NAMES_TIME.search(plain_name(title)))

    def is_date(value: str) -> bool:
        if NUMBER.fullmatch(value) and not takes_numbers:
            return False
        try:
            return bool(meanings(value, ZONE_HOURS))
        except UnclearDateError:
            return True

    return len(given) >= 3 and all(map(is_date, sorted(given)[:: 1 + len(given) // 100]))

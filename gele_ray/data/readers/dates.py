"""Reads a column of dates as people write them, and refuses one that has several meanings.

dateutil parses each, and its guesses are checked here. Left alone, it takes an order of day and
month as a hint only, reads `UTC+2` as POSIX does, passes over a zone that it does not know, and
picks a century by today's date.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import filterfalse
from typing import cast

from dateutil import parser, tz

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, place_name
from gele_ray.data.readers.columns import plain_name
from gele_ray.data.readers.sheet import DATE_ORDERS

# fmt: off
NO_DATE = {
    "", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown", "0000-00-00",
    "0000-00-00 00:00:00",
}
# fmt: on
_NAMES_TIME = re.compile("date|time|year|created|posted")
YEAR_AND_MONTH = "ym"  # a fourth way to read six digits
READINGS = {**DATE_ORDERS, YEAR_AND_MONTH: "as a year and a month"}
# fmt: off
ZONE_HOURS: dict[str, float] = {  # without those that stand for several zones: AST, CST, IST, ...
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2,
    "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3,
    "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5,
    "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EST": -5, "EDT": -4,
    "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}
# fmt: on
_OPEN_CENTURY = range(40, 69)  # two digits are otherwise a year from 1969 to 2039
_CENTURIES = set(map(str, range(13, 21)))  # how a year among bare digits starts, and no month does
_UNIX_YEARS = range(1980, 2040)  # beyond them, such digits are more likely a date in another order
_UNIX_TICKS_A_SECOND = {9: 1, 10: 1, 12: 10**3, 13: 10**3, 16: 10**6, 19: 10**9}  # by the digits
_UNIX_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_NO_YEAR = datetime(4, 1, 1)

NUMBER = re.compile(r"(\d+)(\.\d+)?")
_ISO = re.compile(
    r"\d{4}-(\d\d-\d\d|W\d\d(-\d)?)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)((?:[01]\d|2[0-3])(?:[0-5]\d){,2})")
_PART = r"(?:\d{1,4}(?:st|nd|rd|th)?|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*)"
_CLOCK_WITHOUT_COLONS = re.compile(  # 10.15.30, 10-15, 10h15 or 1015, after a whole day
    rf"(?i)(?<![\w:])(\d{{8}}|{_PART}[ ./,-]+{_PART}[ ./,-]+\d{{1,4}})(?:,? (?:at )?|[T_-])"
    r"(\d\d?)(?:([.h-]?)(\d\d)(?:\3(\d\d))?)?(?![\d:])"
)
_CLOCK = re.compile(  # the hour with its minute, the second, and AM or PM
    r"(?i)(?<![\d+])(\d\d?(?::\d\d|(?= ?[ap]\.?m\b)))(?::([0-5]\d(?:[.,]\d+)?))?( ?[ap]\.?m\b\.?)?"
)
_ZONE_REMARK = re.compile(r"([+-]\d\d:?\d\d) ?[(\[].*[)\]]$")  # as JavaScript and Java add one
_ZONE = re.compile(r"[(\[]?([A-Za-z]+(?:/[A-Za-z][\w+-]*)*)?([+-]\d\d?(?::?\d\d)?)?[)\]]?,?")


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
            times = _meanings(value, zones, hourly)
        except _UnclearDateError as error:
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
    fit = [_is_compact(digits) for digits in numbers if len(digits) == 10]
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
    some = sorted(given)[:: 1 + len(given) // 100]
    return len(given) >= 3 and all(
        (takes_numbers or not NUMBER.fullmatch(value)) and is_date(value) for value in some
    )


def is_date(value: str) -> bool:
    try:
        return bool(_meanings(value, ZONE_HOURS))
    except _UnclearDateError:
        return True


class _UnclearDateError(Exception):
    """A date whose zone or century is open. The message follows the date, and gives the fix."""


class _Calendar(parser.parserinfo):  # type: ignore[misc]
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if century_specified or year >= 100:
            return year
        return year + (2000 if year < _OPEN_CENTURY.stop else 1900)


_CALENDAR = _Calendar()


def _meanings(value: str, zones: Mapping[str, float], hourly: bool = False) -> dict[str, datetime]:
    """Returns the time in UTC under each of the `READINGS` that makes a date of the value.

    `hourly` says that ten digits are a day and its hour, and not Unix time.
    """
    try:
        if _ISO.fullmatch(value):  # the usual form, at a hundredth of dateutil's time
            return dict.fromkeys(READINGS, _in_utc(datetime.fromisoformat(value)))
        if number := NUMBER.fullmatch(value):
            return _of_number(number[1], float(number[2] or 0), hourly)
        return _of_text(" ".join(value.replace("\N{MINUS SIGN}", "-").split()), zones)
    except (ValueError, OverflowError):
        return {}


def _is_compact(digits: str) -> bool:
    """Whether the digits are a year, a month, a day and a time."""
    return bool(_COMPACT.fullmatch(digits))


def _of_number(digits: str, fraction: float, hourly: bool) -> dict[str, datetime]:
    if len(digits) == 5:
        return dict.fromkeys(READINGS, _SPREADSHEET_EPOCH + timedelta(int(digits) + fraction))
    if len(digits) in (4, 6, 8):
        is_odd = fraction or (len(digits) == 4 and digits[:2] not in _CENTURIES)
        return {} if is_odd else _of_text(digits, {})
    if len(digits) == 14 or (hourly if len(digits) == 10 else _is_compact(digits)):
        return _of_text(f"{digits[:8]} {digits[8:]}", {})
    if ticks := _UNIX_TICKS_A_SECOND.get(len(digits)):
        found = _UNIX_EPOCH + timedelta(microseconds=(int(digits) + fraction) * (10**6 / ticks))
        return dict.fromkeys(READINGS, found) if found.year in _UNIX_YEARS else {}
    return {}


def _of_text(text: str, zones: Mapping[str, float]) -> dict[str, datetime]:
    """Parses the day, the clock and the zone apart, as each recurs more often than the whole."""
    text = _CLOCK_WITHOUT_COLONS.sub(_with_colons, _ZONE_REMARK.sub(r"\1", text), count=1)
    if not (clock := _CLOCK.search(text)):
        return _days(text)
    minute, second, half = clock.groups("")
    rest, of_zone = _rest_and_zone(text[clock.end() :])
    days = _days(f"{text[: clock.start()].rstrip(':_')} {rest}")
    since = _since_midnight(minute + half) + timedelta(seconds=float(second.replace(",", ".") or 0))
    if of_zone and days:
        zone = _zone(of_zone, zones)
        return {name: _in_utc((day + since).replace(tzinfo=zone)) for name, day in days.items()}
    return {name: day + since for name, day in days.items()}


def _with_colons(found: re.Match[str]) -> str:
    day, hour, _, minute, second = found.groups()
    return f"{day} {hour}:{minute or '00'}" + (f":{second}" if second else "")


@lru_cache(maxsize=10_000)
def _since_midnight(clock: str) -> timedelta:
    found: datetime = parser.parse(clock, default=_NO_YEAR)
    return found - _NO_YEAR


@lru_cache
def _rest_and_zone(after_clock: str) -> tuple[str, list[str]]:
    words = after_clock.split()
    return " ".join(filterfalse(_is_of_zone, words)), list(filter(_is_of_zone, words))


def _is_of_zone(word: str) -> bool:
    """Whether a word after the clock gives the zone, and is not the rest of the day."""
    if not (found := _ZONE.fullmatch(word)):
        return False
    name = found[1] or ""
    return not (_CALENDAR.month(name) or _CALENDAR.jump(name)) and _CALENDAR.weekday(name) is None


def _zone(words: list[str], zones: Mapping[str, float]) -> tzinfo | None:
    """An offset decides, even beside a name, as in `UTC+2` and `+0800 CST`."""
    pairs = [found.groups("") for word in words if (found := _ZONE.fullmatch(word))]
    names, offsets = ([pair[part] for pair in pairs if pair[part]] for part in (0, 1))
    # CET+1 may be one hour ahead of UTC, or two.
    is_relative = any(name and offset and zones.get(name.upper()) != 0 for name, offset in pairs)
    if len(offsets) == 1 and not is_relative:
        return _offset(offsets[0])
    if len(names) == 1 and not offsets:
        if (hours := zones.get(names[0].upper())) is not None:
            return timezone(timedelta(hours=hours))
        if "/" in names[0] and (place := tz.gettz(names[0])):
            return cast(tzinfo, place)
    raise _UnclearDateError(
        f"has {' '.join(words)!r} after its time, which names no one time zone. Write the offset "
        "from UTC there, such as +05:30"
    )


@lru_cache
def _offset(text: str) -> tzinfo | None:
    found: datetime = parser.parse(f"00:00{text}", default=_NO_YEAR)
    return found.tzinfo


@lru_cache(maxsize=100_000)
def _days(text: str) -> dict[str, datetime]:
    """Returns the day under each reading that fits it. A day with one meaning fits all."""
    numbers, found = re.findall(r"\d+", text), {}
    if len(numbers) == 1 and len(numbers[0]) in (6, 8):
        return _compact_days(numbers[0]) if text.strip(" T") == numbers[0] else {}
    words = re.findall(r"\d+|[A-Za-z]+", text)
    parts = ["m" if _CALENDAR.month(w) else w for w in words if w.isdigit() or _CALENDAR.month(w)]
    has_century = any(len(number) == 4 for number in numbers)
    is_open = not has_century and (len(parts) < 3 or parts[2] == "m")
    if is_open or (len(parts) == 1 and text != parts[0]):  # -0500 is no year
        return {}
    for order in DATE_ORDERS:
        with suppress(ValueError):
            hints = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"}
            day = parser.parse(text, _CALENDAR, default=_NO_YEAR, ignoretz=True, **hints)
            if _is_written(day, order, parts):
                found[order] = day
    if not has_century and any(day.year % 100 in _OPEN_CENTURY for day in found.values()):
        raise _UnclearDateError("could be in either century. Write the year with four digits")
    is_plain = len(parts) < 3 or len(parts[0]) == 4 or parts[0] == "m"
    if found and (is_plain or ("m" in parts and has_century)):
        return dict.fromkeys(READINGS, next(iter(found.values())))
    return found


def _is_written(day: datetime, order: str, parts: list[str]) -> bool:
    """Whether the `parts` are the day's numbers in this order. A month's name may be anywhere."""
    spellings = {
        "y": (f"{day.year:04}", f"{day.year % 100:02}"),
        "m": (f"{day.month}", f"{day.month:02}"),
        "d": (f"{day.day}", f"{day.day:02}"),
    }
    fields = [field for field in order if field in "ymd"[: len(parts)]]
    if "m" in parts:
        fields, parts = [f for f in fields if f != "m"], [part for part in parts if part != "m"]
    return (
        day.year != _NO_YEAR.year
        and day.time() == _NO_YEAR.time()
        and len(fields) == len(parts)
        and all(part in spellings[field] for field, part in zip(fields, parts, strict=True))
    )


def _compact_days(digits: str) -> dict[str, datetime]:
    if len(digits) == 8:
        if digits[4:6] in _CENTURIES:
            return _days(f"{digits[:2]}/{digits[2:4]}/{digits[4:]}")
        year_first = f"{digits[:4]}-{digits[4:6]}-{digits[6:]}"
        return _days(year_first) if digits[:2] in _CENTURIES else {}
    found = dict(_days(f"{digits[:2]}/{digits[2:4]}/{digits[4:]}"))
    if digits.startswith(("19", "20")) and (month := _days(f"{digits[:4]}-{digits[4:]}")):
        found[YEAR_AND_MONTH] = month[YEAR_AND_MONTH]
    return found


def _in_utc(found: datetime) -> datetime:
    return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found

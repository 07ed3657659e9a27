"""A command's limit of wall-clock time, and a model's for one answer. Whoever waits for workers
checks the first, and ends them."""

import math
import re
import time
from dataclasses import dataclass, field
from typing import Self

from gele_ray.common.errors import InputError

# Kept back to end the workers and write the report, which both take longer in a larger study.
CLOSING_SECONDS, CLOSING_SHARE = 4, 0.02
LONGEST_SECONDS = 365 * 86400
_UNITS = {"h": 3600, "min": 60, "m": 60, "s": 1}
_PART = r"(\d+\.?\d*|\.\d+) *(h|min|m|s) *"


class TimeIsUp(Exception):
    """Only the time for closing is left. It is never raised inside a model's code."""


@dataclass(frozen=True)
class TimeLimit:
    seconds: float
    started: float = field(default_factory=time.time, compare=False)

    @classmethod
    def of(cls, given: object) -> Self:
        """Starts the clock. It takes a text such as "10m" or "1h30m", or a number of seconds."""
        seconds = math.nan
        if isinstance(given, str) and re.fullmatch(f"(?:{_PART})+", text := given.strip().lower()):
            seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
        elif isinstance(given, int | float) and not isinstance(given, bool):
            seconds = given
        if not 0 < seconds <= LONGEST_SECONDS:
            raise InputError(
                f"--time takes a time of up to a year, with its unit, such as 90s, 10m or 2h, not "
                f"{given!r}."
            )
        return cls(seconds)

    def __str__(self) -> str:
        unit = next((unit for unit in "hm" if self.seconds % _UNITS[unit] == 0), "s")
        return f"{self.seconds / _UNITS[unit]:.10g}{unit}"

    @property
    def working_seconds_left(self) -> float:
        working = (1 - CLOSING_SHARE) * self.seconds - CLOSING_SECONDS
        return self.started + working - time.time()

    def check(self, needed_seconds: float = 0) -> None:
        """Raises `TimeIsUp` unless there is time for a step that takes so long."""
        if self.working_seconds_left <= needed_seconds:
            raise TimeIsUp


NO_LIMIT = TimeLimit(math.inf)


def latency_seconds(given: str | float | None) -> float | None:
    """Reads a time such as "5ms". A bare number is in seconds, and from 1 on it is refused, as it
    may have been meant in milliseconds."""
    if given is None or (isinstance(given, float) and 0 < given < 1):
        return given
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(us|ms|s)", str(given).strip().lower())
    if not (found and float(found[1])):
        raise InputError(
            f"--max-latency takes a time with its unit, such as 500us, 5ms or 1s, not {given!r}."
        )
    return float(found[1]) / {"us": 1e6, "ms": 1e3, "s": 1}[found[2]]

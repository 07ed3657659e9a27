"""A command's limit of wall-clock time, and the interrupt that enforces it."""

import math
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Self

from gele_ray.common.errors import InputError

# Kept back to end the workers and write the report, which both take longer in a larger study.
CLOSING_SECONDS, CLOSING_SHARE = 4, 0.02
RETRY_SECONDS = 0.1
LONGEST_SECONDS = 365 * 86400
_UNITS = {"h": 3600, "min": 60, "m": 60, "s": 1}
_PART = r"(\d+\.?\d*|\.\d+) *(h|min|m|s) *"


class TimeIsUp(KeyboardInterrupt):
    """Raised in the main thread. To all that it passes through, it is a Ctrl-C."""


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

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Within it, `TimeIsUp` is raised once only the time for closing is left."""
        if self.working_seconds_left <= 0:
            raise TimeIsUp
        if threading.current_thread() is not threading.main_thread():
            raise InputError("Only Python's main thread can keep a time limit in this process.")
        ended, callers = threading.Event(), _stack(sys._getframe())

        def interrupt(_: int, frame: FrameType | None) -> None:
            if not ended.is_set() and all(map(_can_be_interrupted, _stack(frame) - callers)):
                ended.set()
                raise TimeIsUp

        def watch(main_thread: int) -> None:
            wait = self.working_seconds_left
            while not ended.wait(wait):
                signal.pthread_kill(main_thread, signal.SIGALRM)  # which also ends a blocking call
                wait = RETRY_SECONDS

        handler = signal.signal(signal.SIGALRM, interrupt)
        watcher = threading.Thread(target=watch, args=[threading.get_ident()], daemon=True)
        try:
            watcher.start()
            yield
        except KeyboardInterrupt:  # what Ray's waiting calls turn any such exception into
            if ended.is_set():
                raise TimeIsUp from None
            raise
        finally:
            ended.set()
            watcher.join()
            signal.signal(signal.SIGALRM, handler)


def _stack(innermost: FrameType | None) -> set[FrameType]:
    return {frame for frame, _ in traceback.walk_stack(innermost)}


def _can_be_interrupted(frame: FrameType) -> bool:
    """A half-imported library could not write the report, and a finalizer swallows exceptions."""
    return frame.f_code.co_name not in ("<module>", "__del__")

"""A command's terminal: progress on stderr, as a bar or plain lines, and the signals to stop."""

import io
import os
import re
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from gele_ray.common import units

if TYPE_CHECKING:
    from rich.progress import Progress

LINE_EVERY_SECONDS = 15
# The time left is shown after this long, with this share done. The first steps are mostly start-up.
ESTIMATE_AFTER = [(5, 0.02), (600, 0)]
TRANSCRIPT_ENTRIES = 20_000

# What was said, and what a bar shows now: a sweep passes both on to other terminals.
transcript: deque[str] = deque(maxlen=TRANSCRIPT_ENTRIES)
bars: list["ProgressBar"] = []
progress_lines: set[str] = set()  # those printed in this sweep, none of which is printed again


def restart_in_utf8() -> None:
    """Under an ASCII locale, replaces this process by the same command in Python's UTF-8 mode.

    Python has by now decoded the arguments as ASCII, and would do so with every file's name. Only
    a new interpreter can choose otherwise. The processes that it starts inherit the mode.
    """
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, {**os.environ, "PYTHONUTF8": "1"})


class Terminated(KeyboardInterrupt):
    """Raised in the main thread by a signal. To all that it passes through, it is a Ctrl-C."""


class HungUp(Terminated):
    """The command's terminal was closed."""


def stop_on_sigterm() -> None:
    """Makes SIGTERM act as Ctrl-C. Call it again after `ray.init`, which replaces the handler."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _stop)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Within it, SIGTERM and SIGHUP act as Ctrl-C, unless they are ignored, as under nohup."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                before[number] = signal.signal(number, _stop)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, _: object) -> None:
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:  # a closed terminal, which would fail every message from here on
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    # `timeout`, systemd and a closing shell send two signals. The second must spare the clean-up.
    handled = sys.exception()
    while handled and not isinstance(handled, Terminated):
        handled = handled.__context__
    if not handled:
        raise HungUp if number == signal.SIGHUP else Terminated


def say(message: str = "", logged: bool = True) -> None:
    print(printable(message), file=sys.stderr, flush=True)
    if logged:
        log(message)


def _say_once(line: str) -> None:
    if line not in progress_lines:
        progress_lines.add(line)
        say(line, logged=False)


def log(message: str) -> None:
    stamp = time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime())
    transcript.extend(f"{stamp}  {line}" for line in printable(message).splitlines())


class LogStream(io.StringIO):
    """A stream that writes to the log. It replaces stdout, where Ray prints its nodes' warnings."""

    def write(self, text: str) -> int:
        log(re.sub(r"\x1b\[[\d;]*m", "", text).strip())
        return len(text)


def printable(text: str) -> str:
    """Escapes control characters, so that users' names and texts cannot act on the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


class ProgressBar:
    """Shows how far a job has got. `total`, `update`, `reset` and `close` are what pooch calls."""

    def __init__(
        self, title: str, total: float = 0, in_bytes: bool = False, live: bool = True
    ) -> None:
        self.title, self.total, self.in_bytes, self.live = title, total, in_bytes, live
        self.said: tuple[float, str] | None = None
        self.done, self.line = 0.0, title
        self.started = self.paused = self.last_line = time.monotonic()
        self.bar: Progress | None = None

    def __enter__(self) -> Self:
        bars.append(self)
        self.started += time.monotonic() - self.paused  # other work may come between two stages
        log(f"{self.title}...")
        if not (self.live and sys.stderr.isatty()):
            _say_once(f"{self.title}...")
            return self
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self.task = self.bar.add_task(self.title, total=None, status="")
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        bars.remove(self)
        self.paused = time.monotonic()
        if self.bar:
            self.bar.stop()

    def update(self, amount: float) -> None:
        done = self.done + amount
        shown = units.size if self.in_bytes else "{:,.0f}".format
        self.show(done, shown(done) + (f" of {shown(self.total)}" if self.total else ""))

    @property
    def seconds_left(self) -> float | None:
        spent = time.monotonic() - self.started
        if not 0 < self.done < self.total or not any(
            spent >= seconds and self.done >= share * self.total
            for seconds, share in ESTIMATE_AFTER
        ):
            return None
        return spent * (self.total - self.done) / self.done

    def show(self, done: float, status: str) -> None:
        self.done, now, state = done, time.monotonic(), (done, status)
        if (left := self.seconds_left) is not None:
            status += f", about {units.duration(left)} left"
        self.line = f"{self.title}: {status}"
        if self.bar:
            self.bar.update(self.task, total=self.total or None, completed=done, status=status)
        elif now - self.last_line >= LINE_EVERY_SECONDS and state != self.said:
            self.last_line, self.said = now, state
            _say_once(self.line)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        return

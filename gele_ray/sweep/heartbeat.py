"""Keeps a sweep's status and log in the results folder, and looks there for a request to stop."""

import _thread
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import asdict
from typing import Self

from gele_ray.cluster.job_protocol import ID_VARIABLE, STARTED
from gele_ray.common import terminal
from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import (
    BEAT_SECONDS,
    State,
    SweepFiles,
    SweepProgress,
    SweepStatus,
    new_sweep_id,
    sweeps_in,
)
from gele_ray.sweep.running_page import RunningPage


class Heartbeat:
    def __init__(
        self, folder: Folder, study: str, progress: SweepProgress, page: RunningPage | None = None
    ) -> None:
        self.page = page
        self.files = SweepFiles(folder, os.environ.get(ID_VARIABLE) or new_sweep_id())
        self.study, self.progress, self.started = study, progress, time.time()
        # A heartbeat that cannot be written is skipped, not retried.
        self._no_retry = SweepFiles(Folder(folder.given), self.files.id)
        self.is_paused = False
        self._logged: list[str] = []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._write(self.files, "running", "Starting")
        terminal.say(STARTED.format(self.files.id))
        self._sigterm_handler = signal.getsignal(signal.SIGTERM)
        terminal.stop_on_sigterm()
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        self._ended.set()
        self._thread.join()
        if (
            self._sigterm_handler is not None
            and threading.current_thread() is threading.main_thread()
        ):
            signal.signal(signal.SIGTERM, self._sigterm_handler)
        state: State = "failed"
        if isinstance(error, KeyboardInterrupt):
            state, message = "stopped", "Finished work is stored; the same command goes on."
        elif error:
            message = str(error) or repr(error)
        elif self.progress.failed:
            message = f"{plural(self.progress.failed, 'run')} failed; the same command tries again."
        elif self.is_paused:
            state, message = "paused", "Its time is up; the same command goes on."
        else:
            state, message = "done", ""
        if self.page:
            self.page.is_interrupted = error is not None
            if error and self.page.has_tables:  # no report will follow
                self.page.update_tables(at_once=True)
        terminal.log(f"Sweep {state}. {message}")
        with suppress(OSError, InputError):
            self._write(self._no_retry, state, message)

    def _beat(self) -> None:
        stopping = False
        while not self._ended.wait(BEAT_SECONDS):
            with suppress(OSError, InputError):
                if not stopping and self._no_retry.asked_to_stop():
                    stopping = True
                    _thread.interrupt_main(signal.SIGTERM)  # a background job ignores SIGINT
                doing = [bar.line for bar in terminal.bars[-1:]] or ["Starting"]
                self._write(self._no_retry, "running", "Stopping" if stopping else doing[0])

    def _write(self, files: SweepFiles, state: State, message: str) -> None:
        if (lines := list(terminal.transcript)) != self._logged:
            files.write_log(lines)
            self._logged = lines
        times = {"started": self.started, "updated": time.time()}
        about = {"id": files.id, "study": self.study, "state": state, "message": message}
        files.write_status(status := SweepStatus(**{**asdict(self.progress), **about, **times}))
        if self.page:
            self.page.show(status)


@contextmanager
def started_heartbeat(
    schedule: Schedule, dashboard: str | None, with_page: bool
) -> Iterator[Heartbeat]:
    """Announces the sweep in its results folder, which every node of a cluster must see."""
    folder, study, options = schedule.runs.folder, schedule.folder_name, schedule.scope.options
    folder.create()
    for other in sweeps_in(folder):
        if other.alive and other.study == study:
            terminal.say(
                f"Note: sweep {other.id} of this study seems to be running too. That is safe, "
                "but a run that both start at the same time is trained twice."
            )
    reused = sum(len(cell.results) for cell in schedule.cells)
    progress = SweepProgress(reused=reused, waiting=sum(cell.runs_left for cell in schedule.cells))
    page = RunningPage(folder, study, options.time, dashboard) if with_page else None
    with Heartbeat(folder, study, progress, page) as heartbeat, ExitStack() as stack:
        if options.cluster_address:
            from gele_ray.cluster.shared_folder import check_from_every_node

            stack.enter_context(redirect_stdout(terminal.LogStream()))
            check_from_every_node(heartbeat.files)
        yield heartbeat

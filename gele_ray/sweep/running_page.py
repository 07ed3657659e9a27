"""Keeps the report's page up to date while a sweep runs."""

import threading
import time
from contextlib import suppress

from gele_ray.common.errors import InputError
from gele_ray.common.terminal import log
from gele_ray.common.time_limit import TimeLimit
from gele_ray.report.files import partial_page
from gele_ray.report.page.build import PAGE, REFRESH_SECONDS, with_status
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import SweepStatus

TIME_SHARE = 0.02  # of the driver's time, at most: the tables' cost grows with the study


class RunningPage:
    """The driver builds the tables when it has time. The heartbeat puts the status above them."""

    def __init__(
        self, folder: Folder, study: str, limit: TimeLimit | None, dashboard: str | None = None
    ) -> None:
        self.folder, self.study, self.limit = Folder(folder.given), study, limit  # with no retries
        self.dashboard = dashboard
        self.is_outdated, self.is_interrupted = True, False
        self._page: str | None = None
        self._status: SweepStatus | None = None
        self._build_at = self._write_at = 0.0
        self._writing = threading.Lock()

    @property
    def shown(self) -> str:
        return f"{self.folder.shown}/studies/{self.study}/{PAGE}"

    @property
    def has_tables(self) -> bool:
        return self._page is not None

    def update_tables(self, at_once: bool = False) -> None:
        """Builds them from the stored study, if that has changed and they are due."""
        began = time.monotonic()
        if not (at_once or (self.is_outdated and began >= self._build_at)):
            return
        try:
            study = Comparisons(StudyResults.read(self.folder, self.study)).titled()
            self._page = partial_page(study)
        except Exception as error:  # no sweep ends for its page; the final report names the cause
            log(f"The page could not be updated: {error!r}")
        ended, self.is_outdated = time.monotonic(), False
        # The first pass is mostly imports.
        cost = ended - began if self._build_at else 0
        self._build_at = ended + max(REFRESH_SECONDS, cost / TIME_SHARE)
        self._write()

    def show(self, status: SweepStatus) -> None:
        self._status = status
        if status.state != "running" or time.monotonic() >= self._write_at:
            self._write()

    def _write(self) -> None:
        with self._writing, suppress(OSError, InputError):
            if self._page and self._status:
                until_limit = max(self.limit.working_seconds_left, 0) if self.limit else None
                page = with_status(
                    self._page, self._status, until_limit, self.dashboard, self.is_interrupted
                )
                self.folder.write(f"studies/{self.study}/{PAGE}", page.encode(errors="replace"))
                self._write_at = time.monotonic() + REFRESH_SECONDS / 2

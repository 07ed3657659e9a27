"""Tracks training progress, and updates the study's index while the sweep runs."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass
from statistics import fmean

from gele_ray.common.terminal import ProgressBar, log, say
from gele_ray.common.units import duration, listed
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost.flops import CORE_FLOPS, run_flops
from gele_ray.schedule.cost.forecast import Forecast, Stage, Turn
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.runs import Run
from gele_ray.store.sweeps import SweepProgress
from gele_ray.sweep.heartbeat import Heartbeat
from gele_ray.training.job import Job

RECORD_SECONDS = 10
RECORD_SHARE = 0.02  # of the driver's time, at most: recording grows with the study
SILENT_SECONDS = 120  # a run in training reports every ten
RATE_SECONDS = 60  # over which texts per second are averaged
TELLING_SECONDS = 5  # of a family's runs, after which their pace replaces the forecast's


@dataclass
class _Timing:
    seconds: float = 0
    flops: float = 0


class _Bar(ProgressBar):
    """Its time left is set from outside, as each family has its own pace."""

    estimate: float | None = None

    @property
    def seconds_left(self) -> float | None:
        return self.estimate


class Progress:
    """The `Monitor` of a sweep. As a context manager, it shows a progress bar."""

    def __init__(self, schedule: Schedule, heartbeat: Heartbeat, live: bool = True) -> None:
        self.schedule, self.heartbeat = schedule, heartbeat
        self.bar = _Bar("Training", live=live)
        self.open_cells = [cell for cell in schedule.unfinished if not cell.complete]
        self.flops_by_row: dict[Cell, float] = {}  # of a run, for each row that it trains on
        self.trained = self.failed = self.texts = 0
        self.finished_flops = 0.0
        self.shares: dict[str, tuple[float, float]] = {}  # run id -> the part done, and its flops
        self.first_reports: dict[str, float] = {}  # by run id; loading comes before that
        self.timings: dict[str, _Timing] = defaultdict(_Timing)  # of ended runs, by family
        self.running_timings: dict[str, _Timing] = defaultdict(_Timing)  # by run id
        self.forecast_paces: dict[Cell, float] = {}  # seconds for each flop
        self.encoding_seconds = 0.0  # of later stages
        self.put_off: set[str] = set()  # the rows of which that has been said
        self.last_report: dict[tuple[str, str], float] = {}  # by run id and worker
        self.flagged: set[str] = set()  # the runs whose silence has been mentioned
        self.record_at, self.unrecorded = time.monotonic() + RECORD_SECONDS, False
        self.texts_so_far: deque[tuple[float, int]] = deque()  # when, and the texts until then
        if heartbeat.page:
            heartbeat.page.update_tables()
            say(f"The report so far, which keeps itself up to date: {heartbeat.page.shown}")

    def expect(self, forecast: Forecast, later: list[Stage]) -> None:
        """Takes the forecast for the stage that begins, and for those after it."""
        self.forecast_paces = {
            work.cell: work.factor * work.counted / work.flops
            for work in forecast.work
            if work.cell
        }
        self.encoding_seconds = sum(forecast.feature_wall_seconds(s.features) for s in later)
        order = list(self.schedule.scope.rows)
        in_time = (name for s in forecast.stages if s.turn is Turn.IN_TIME for name in s.rows)
        passed = set(order[: max(map(order.index, in_time), default=0)]) - self.put_off
        late = [name for stage in later if stage.turn is Turn.LATE for name in stage.rows]
        if names := [name for name in late if name in passed]:
            self.put_off.update(names)
            say(f"Put off, as the time left seems too short: {listed(names, most=20)}.")

    def __enter__(self) -> None:
        self.bar.__enter__()

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type is None:
                self.refresh([], 0, 0)
        finally:
            self.bar.__exit__()

    def advanced(self, job: Job, share: float, texts: int) -> None:
        self.texts += texts
        self.last_report = {key: at for key, at in self.last_report.items() if key[0] != job.run_id}
        flops, now = run_flops(job), time.monotonic()
        if job.run_id in self.first_reports:  # by its texts: a share may come from a checkpoint
            timing, epochs = self.running_timings[job.run_id], job.model.schedule().max_epochs
            timing.seconds = now - self.first_reports[job.run_id]
            timing.flops += flops * texts / job.rows.count(job.splits) / epochs
        self.first_reports.setdefault(job.run_id, now)
        self.shares[job.run_id] = share, flops

    def finished(self, job: Job, run: Run, texts: int) -> None:
        self.texts += texts
        for by_run in (self.shares, self.first_reports, self.running_timings):
            by_run.pop(job.run_id, None)
        self.finished_flops += (flops := run_flops(job))
        if run.status != "failed":
            self.timings[job.model.family].seconds += run.seconds
            self.timings[job.model.family].flops += flops
        self.trained += 1
        self.failed += run.status == "failed"
        self.unrecorded = True
        ended = f"{run.status} in {duration(run.seconds)}"
        if run.scores and "validation" in job.rows.splits:
            log(f"{job.title}: {ended}")
        elif run.scores:
            log(f"{job.title}: {100 * run.validation_score:.1f} on validation, {ended}")
        else:
            say(f"{job.title} {run.status}: {run.cause}")
        if (problem := run.details.get("weights_error")) and not job.model.restore_obstacle():
            say(f"{job.title} keeps its scores, but its weights could not be saved: {problem}")
        log(run.details.get("trace", ""))

    def refresh(self, at_work: list[tuple[Job, str]], workers: int, wanted: int) -> SweepProgress:
        now = time.monotonic()
        self._show_finished_cells()
        if not at_work and not self.trained and not self.shares:
            self.texts_so_far.clear()
        rows_left = {
            cell: cell.rows_left
            for cell in self.schedule.cells
            if cell.waiting or not cell.complete
        }
        left = list(map(len, rows_left.values()))
        flops_left = {c: sum(rows) * self._flops_by_row(c) for c, rows in rows_left.items()}
        self.bar.total = self.finished_flops + sum(flops_left.values())
        self.bar.estimate = self._seconds_left(flops_left, at_work, workers)
        status = f"{self.trained:,} of {self.trained + sum(left):,} runs"
        status += f", {self.failed:,} failed" if self.failed else ""
        running = self._running(at_work, now)
        silent = sum("silent_seconds" in run for run in running)
        status += f", {silent:,} silent" if silent else ""
        status += ", waiting for a worker" if wanted and not workers else ""
        begun = sum(share * flops for share, flops in self.shares.values())
        self.bar.show(self.finished_flops + begun, status)

        done = self.trained - self.failed
        self.heartbeat.progress = SweepProgress(
            done=done,
            reused=max(sum(len(cell.results) for cell in self.schedule.cells) - done, 0),
            failed=self.failed,
            waiting=max(sum(left) - len(at_work), 0),
            running=running,
            workers=workers,
            workers_wanted=wanted,
            texts_per_second=self._texts_per_second(now),
            seconds_left=self.bar.seconds_left,
        )
        if self.unrecorded and now >= self.record_at:
            self.schedule.record()
            self.show_new_tables()
            pause = max(RECORD_SECONDS, (time.monotonic() - now) / RECORD_SHARE)
            self.record_at, self.unrecorded = time.monotonic() + pause, False
        if self.heartbeat.page:
            self.heartbeat.page.update_tables()
        return self.heartbeat.progress

    def show_new_tables(self) -> None:
        """Has the page built anew from the study's index, when that is next due."""
        if self.heartbeat.page:
            self.heartbeat.page.is_outdated = True

    def _seconds_left(
        self, flops_left: dict[Cell, float], at_work: list[tuple[Job, str]], workers: int
    ) -> float | None:
        """Each cell goes at the pace of its family's runs so far, or else at the forecast's. The
        time limit ends the command sooner."""
        paces = self._paces(at_work)
        if not (workers and paces):
            return None
        under_way, seconds = [], 0.0
        for cell, flops in flops_left.items():
            forecast = self.forecast_paces.get(cell, 1 / CORE_FLOPS)
            pace = paces.get(cell.spec.model.family, forecast)
            own = [self.shares.get(job.run_id, (0, 0)) for job, _ in at_work if cell.waits_for(job)]
            seconds += pace * max(flops - sum(share * whole for share, whole in own), 0)
            under_way += [pace * (1 - share) * whole for share, whole in own]
        left = max([seconds / workers, *under_way]) + self.encoding_seconds
        return max(min(left, self.schedule.scope.limit.working_seconds_left), 0)

    def _paces(self, at_work: list[tuple[Job, str]]) -> dict[str, float]:
        """Returns the seconds for each flop, of the families that have run for long enough."""
        paces = {}
        for family in {*self.timings, *(job.model.family for job, _ in at_work)}:
            own = [self.running_timings[j.run_id] for j, _ in at_work if j.model.family == family]
            own.append(self.timings[family])
            seconds, flops = sum(t.seconds for t in own), sum(t.flops for t in own)
            if seconds >= TELLING_SECONDS and flops:
                paces[family] = seconds / flops
        return paces

    def _flops_by_row(self, cell: Cell) -> float:
        if cell not in self.flops_by_row:
            job = cell.spec.final_job({}, 1)
            self.flops_by_row[cell] = run_flops(job) / job.rows.count(job.splits)
        return self.flops_by_row[cell]

    def _show_finished_cells(self) -> None:
        """Prints the score of each newly finished cell, unless the final table comes next."""
        rows = {cell.spec.key[:2]: None for cell in self.open_cells}
        self.open_cells = [c for c in self.schedule.cells if not (c.complete or c.dropped)]
        finished = rows.keys() - {cell.spec.key[:2] for cell in self.open_cells}
        for row in sorted(finished) if self.schedule.unfinished else ():
            cells = [cell for cell in self.schedule.cells if cell.spec.key[:2] == row]
            runs = [run for cell in cells for run in cell.final_results()]
            if scores := [100 * run.validation_score for run in runs if run.scores]:
                say(f"{row[1]} on {row[0]} is done: {fmean(scores):.1f} on validation.")
            elif cells[0].dropped:
                say(f"{row[1]} on {row[0]} is dropped, as other models are ahead.")

    def _running(self, at_work: list[tuple[Job, str]], now: float) -> list[dict[str, str | float]]:
        keys = [(job.run_id, worker) for job, worker in at_work]
        self.last_report = {key: self.last_report.get(key, now) for key in keys}
        running = []
        for job, worker in at_work:
            share, _ = self.shares.get(job.run_id, (0, 0))
            run: dict[str, str | float] = {"title": job.title, "worker": worker, "share": share}
            if (silence := now - self.last_report[job.run_id, worker]) >= SILENT_SECONDS:
                run["silent_seconds"] = silence
                if job.run_id not in self.flagged:
                    self.flagged.add(job.run_id)
                    say(
                        f"{job.title} has been silent for {duration(silence)} ({worker}). It is "
                        "in one long step, such as final scoring or a fit, or it hangs."
                    )
            running.append(run)
        return running

    def _texts_per_second(self, now: float) -> float:
        self.texts_so_far.append((now, self.texts))
        while self.texts_so_far[0][0] < now - RATE_SECONDS:
            self.texts_so_far.popleft()
        since, before = self.texts_so_far[0]
        return (self.texts - before) / max(now - since, 1)

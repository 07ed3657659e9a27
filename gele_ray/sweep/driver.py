"""Runs a sweep: asks the schedule, executes and stores, until all is done or the time is up."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress

from gele_ray.cluster.job_protocol import refuse_temporary
from gele_ray.common import terminal
from gele_ray.common.terminal import say
from gele_ray.common.time_limit import TimeIsUp
from gele_ray.schedule.cost.forecast import Forecast, Stage, Turn
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.sweep.downloads import download
from gele_ray.sweep.examples import record_examples
from gele_ray.sweep.executors import Executors, Machines, found_machines
from gele_ray.sweep.heartbeat import Heartbeat, started_heartbeat
from gele_ray.sweep.plan_text import describe_plan
from gele_ray.sweep.progress import Progress
from gele_ray.sweep.speed import measure_speeds, time_exports

Show = Callable[[str], None]
LONG_STAGE_SECONDS = 120  # before such a stage, the rows so far are blended for the page


def sweep(
    study: Study, name: str, options: Options, show: Show = say, with_page: bool = False
) -> Schedule:
    """Trains what the results folder lacks. Ray starts only if there is something to train.

    `with_page` keeps a partial report in the folder, which the caller then replaces by the whole.
    """
    terminal.transcript.clear()
    terminal.progress_lines.clear()
    refuse_temporary(Folder(options.out))
    schedule = Schedule(study, name, options)
    if not schedule.has_work and not options.dry_run:
        _open_folder(schedule)
        while not schedule.has_work and schedule.extend(show):
            _store(schedule)
    elif not schedule.has_work and schedule.earlier:
        schedule.extend(show)
    with found_machines(schedule.scope) if schedule.has_work else nullcontext() as machines:
        forecast = Forecast(schedule, machines.capacity() if machines else None)
        show(describe_plan(schedule, forecast))
        if machines and not options.dry_run:
            with started_heartbeat(schedule, machines.dashboard, with_page) as heartbeat:
                with suppress(TimeIsUp):  # the first stage will find that too
                    if download(schedule, () if schedule.scope.row_by_row else study.models):
                        forecast = Forecast(schedule, machines.capacity())
                        show(describe_plan(schedule, forecast))
                _open_folder(schedule)
                _work(schedule, forecast, machines, heartbeat)
    # Once the workers are gone, so that nothing else takes the CPU.
    if not options.dry_run and measure_speeds(schedule.cells, schedule.runs):
        schedule.record()
    return schedule


def _work(schedule: Schedule, forecast: Forecast, machines: Machines, heartbeat: Heartbeat) -> None:
    # A live bar would hide a debugger.
    progress = Progress(schedule, heartbeat, live=not forecast.in_this_process)
    try:
        with Executors(schedule, machines, heartbeat) as executors:
            while True:
                for stage, latest in _stages(schedule, forecast, machines):
                    _run_stage(schedule, stage, latest, executors, progress)
                _store(schedule)
                if not schedule.extend(say):
                    break
                _store(schedule)
                forecast = Forecast(schedule, machines.capacity())
    except TimeIsUp:
        _store(schedule)
        schedule.is_paused = heartbeat.is_paused = schedule.has_work
    finally:
        schedule.record()


def _stages(
    schedule: Schedule, forecast: Forecast, machines: Machines
) -> Iterator[tuple[Stage, Forecast]]:
    """Yields each stage, once its weights are here, with the forecast that it is part of. Where
    the sweep goes row by row, what each stage has measured decides on the next."""
    if not schedule.scope.row_by_row:
        for stage in forecast.stages:
            _download(schedule, stage)
            yield stage, forecast
        return
    fetched: set[str] = set()
    while True:
        for stage in forecast.stages:
            if stage.awaits_a_download and not fetched >= set(stage.rows):
                _download(schedule, stage)
                fetched |= set(stage.rows)
                break  # only its files tell what a row costs
            if any(cell.waiting for cell in stage.own(schedule.cells)):
                yield stage, forecast
                break
        else:
            return
        forecast = Forecast(schedule, machines.capacity())


def _download(schedule: Schedule, stage: Stage) -> None:
    schedule.scope.limit.check()
    if download(schedule, stage.rows):
        for name in schedule.inputs.unavailable.keys() & stage.rows:
            say(f"{name} is left as a dash. {schedule.inputs.unavailable[name]}")


def _run_stage(
    schedule: Schedule, stage: Stage, forecast: Forecast, executors: Executors, progress: Progress
) -> None:
    schedule.scope.limit.check()
    if forecast.seconds_of(stage) >= LONG_STAGE_SECONDS:
        _store(schedule)
    later = forecast.stages[forecast.stages.index(stage) + 1 :]
    progress.expect(forecast, later)
    spare = None if stage.is_one_step else _spare(later)
    if cells := stage.own(schedule.unfinished):
        executors.run(stage.place, cells, spare.own(schedule.unfinished) if spare else [], progress)
    if schedule.scope.options.time:  # or all rows would be timed after the limit
        measure_speeds(schedule.cells, schedule.runs)
    schedule.record()
    progress.show_new_tables()


def _spare(later: list[Stage]) -> Stage | None:
    """Returns the next stage of short steps, which can fill the gaps beside a network's runs."""
    ready = (stage for stage in later if stage.turn is Turn.IN_TIME and not stage.awaits_a_download)
    return next((stage for stage in ready if stage.is_one_step), None)


def _open_folder(schedule: Schedule) -> None:
    folder, with_texts = schedule.runs.folder, not schedule.scope.options.no_texts
    folder.create()
    corpora, earlier = schedule.inputs.corpora, schedule.earlier
    record_examples(folder, schedule.folder_name, corpora, earlier, with_texts)
    _store(schedule)


def _store(schedule: Schedule) -> None:
    """Does the jobs that need no worker, and brings the study's index up to date."""
    if has_limit := schedule.scope.max_latency:  # which decides a blend's members
        measure_speeds(schedule.cells, schedule.runs)
    while jobs := schedule.derived_jobs():
        for job in jobs:
            job.execute(schedule.runs)
    if has_limit:
        time_exports(schedule.derived_cells)
    schedule.record()

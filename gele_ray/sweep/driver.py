"""Runs a sweep: plans it, downloads, fills the feature cache, trains and records the results."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, redirect_stdout
from functools import partial
from itertools import chain

from gele_ray.cluster.job_protocol import refuse_temporary
from gele_ray.common import terminal
from gele_ray.common.errors import InputError, NoSuchModelError
from gele_ray.common.terminal import LogStream, say
from gele_ray.common.time_limit import TimeIsUp
from gele_ray.planning import resources
from gele_ray.planning.executor import Executor
from gele_ray.planning.forecast import Forecast
from gele_ray.planning.missing_features import find_missing_features
from gele_ray.planning.plan import Plan
from gele_ray.planning.record import record_study
from gele_ray.planning.resources import Capacity
from gele_ray.planning.stages import Stage
from gele_ray.search.cell import Cell
from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import SweepProgress, sweeps_in
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.sweep.confirmation import add_confirmation
from gele_ray.sweep.examples import record_examples
from gele_ray.sweep.executors import Executors
from gele_ray.sweep.heartbeat import Heartbeat
from gele_ray.sweep.leader_refit import add_leader_refit
from gele_ray.sweep.plan_text import describe_plan
from gele_ray.sweep.progress import Progress
from gele_ray.sweep.running_page import RunningPage
from gele_ray.sweep.speed import measure_speeds


def sweep(
    study: Study,
    name: str,
    options: Options,
    show: Callable[[str], None] = say,
    with_page: bool = False,
) -> Plan:
    """Trains what the results folder lacks. Ray starts only if there is something to train.

    `with_page` keeps a partial report in the folder, which the caller then replaces by the whole.
    """
    terminal.transcript.clear()
    terminal.progress_lines.clear()
    refuse_temporary(Folder(options.out))
    plan = Plan(study, name, options)
    if not plan.has_work and (plan.earlier or not options.dry_run):
        if not options.dry_run:
            _record(plan)
        while not plan.has_work and _add_further_runs(plan, show) and not options.dry_run:
            record_study(plan)
    with ExitStack() as stack:
        page = RunningPage(plan.runs.folder, plan.folder_name, options.time) if with_page else None
        capacity = _find_machines(plan, stack, page) if plan.has_work else None

        def shown(plan: Plan) -> Forecast:
            missing = find_missing_features(plan.unfinished)
            forecast = Forecast(plan, missing, capacity() if capacity else None)
            show(describe_plan(forecast))
            return forecast

        forecast = shown(plan)
        if options.dry_run:
            return plan
        if capacity:
            plan.runs.folder.create()
            heartbeat = stack.enter_context(_heartbeat(plan, page))
            if options.cluster_address:
                from gele_ray.cluster.shared_folder import check_from_every_node

                stack.enter_context(redirect_stdout(LogStream()))
                check_from_every_node(heartbeat.files)
        titles = [] if plan.row_by_row else list(plan.model_downloads)  # else in their turn
        if plan.downloads or titles:
            try:
                with _time_limit(plan):
                    for download in chain(*plan.downloads.values()):
                        download.fetch()
                    unfetched = _download_weights(plan, titles)
                forecast = shown(plan := Plan(study, name, options, unfetched))
            except TimeIsUp:
                plan.is_paused = True
        if capacity:
            _record(plan)
            if not plan.is_paused:
                _train(forecast, capacity, heartbeat)
            heartbeat.is_paused = plan.is_paused
    if measure_speeds(plan):  # once the workers are gone, so that nothing else takes the CPU
        record_study(plan)
    return plan


def _add_further_runs(plan: Plan, announce: Callable[[str], None]) -> bool:
    """Adds the runs that the results so far call for. Confirmation can change the leader."""
    return add_confirmation(plan, announce) or add_leader_refit(plan, announce)


def _record(plan: Plan) -> None:
    plan.runs.folder.create()
    plan.settle_derived_cells()
    record_examples(plan)
    record_study(plan)


def _time_limit(plan: Plan) -> AbstractContextManager[None]:
    return plan.options.time.enforced() if plan.options.time else nullcontext()


def _train(forecast: Forecast, capacity: Callable[[], Capacity], heartbeat: Heartbeat) -> None:
    """Works through the stages and any further runs, until all has ended or the time is up."""
    plan = forecast.plan
    progress = Progress(plan, heartbeat, live=not forecast.serial)  # a bar would hide a debugger
    if heartbeat.page:
        heartbeat.page.update_tables()
        say(f"The report so far, which keeps itself up to date: {heartbeat.page.shown}")
    try:
        with Executors(plan, capacity, heartbeat) as executors, _time_limit(plan):
            _train_stages(forecast, executors, progress)
            while _add_further_runs(plan, say):
                missing = find_missing_features(plan.unfinished)
                _train_stages(Forecast(plan, missing, capacity()), executors, progress)
    except TimeIsUp:
        plan.settle_derived_cells()
        plan.is_paused = plan.has_work
    except BaseException:
        record_study(plan)
        if heartbeat.page:  # no report will follow
            heartbeat.page.update_tables(at_once=True)
        raise
    record_study(plan)


def _train_stages(forecast: Forecast, executors: Executors, progress: Progress) -> None:
    plan = forecast.plan
    for stage, place in [(stage, forecast.place_of(stage)) for stage in forecast.stages()]:
        if not (cells := _cells_of(stage, plan)):
            continue
        try:
            _train_cells(cells, executors.at(place), progress)
        except BrokenExecutor:
            say("A worker's process died. Going on with Ray, which restarts workers.")
            _train_cells(cells, executors.at("ray"), progress)
        plan.settle_derived_cells()
        if plan.options.time:  # or all rows would be timed after the limit
            measure_speeds(plan)
        progress.record()
    if not forecast.work:
        _record(plan)


def _cells_of(stage: Stage, plan: Plan) -> list[Cell]:
    """Returns the stage's cells that have work left, after downloading what they wait for."""
    sources = (plan.rows[name].model.source() for name in stage.rows if name in plan.awaited_rows)
    if titles := [source.title for source in sources if source]:
        plan.add_downloaded(_download_weights(plan, titles))
        for name in plan.unavailable.keys() & stage.rows:
            say(f"{name} is left as a dash. {plan.unavailable[name]}")
    plan.promote()
    places = dict.fromkeys((work.dataset, work.name) for work in stage.work)
    order = {place: rank for rank, place in enumerate(places)}
    cells = [cell for cell in plan.unfinished if cell.spec.key[:2] in order]
    return sorted(cells, key=lambda cell: order[cell.spec.key[:2]])


def _train_cells(cells: list[Cell], executor: Executor, progress: Progress) -> None:
    executor.compute_features(find_missing_features(cells))
    while any(cell.waiting for cell in cells):  # one pool's results may promote another's cells
        with progress:
            executor.train(cells, progress)


def _find_machines(
    plan: Plan, stack: ExitStack, page: RunningPage | None
) -> Callable[[], Capacity] | None:
    """Connects to the cluster, if any. Returns a function that gives the current capacity."""
    options = plan.options
    capacity = partial(resources.this_machine, options.max_workers)
    if options.cluster_address:
        from gele_ray.cluster import existing

        try:
            dashboard = stack.enter_context(existing.connected(options.cluster_address))
        except InputError as error:
            if not options.dry_run:
                raise
            say(f"The forecast is for one core. {error}")
            return None
        if page:
            page.dashboard = dashboard
        capacity = partial(existing.capacity, options.max_workers)
    now = capacity()
    for row in plan.rows.values():
        now.share(row.model.gpu_share, options)
    return capacity


def _heartbeat(plan: Plan, page: RunningPage | None) -> Heartbeat:
    for other in sweeps_in(plan.runs.folder):
        if other.alive and other.study == plan.folder_name:
            say(
                f"Note: sweep {other.id} of this study seems to be running too. That is safe, "
                "but a run that both start at the same time is trained twice."
            )
    reused = sum(len(cell.results) for cell in plan.cells)
    waiting = sum(cell.runs_left for cell in plan.cells)
    progress = SweepProgress(reused=reused, waiting=waiting)
    return Heartbeat(plan.runs.folder, plan.folder_name, progress, page)


def _download_weights(plan: Plan, titles: list[str]) -> dict[str, str]:
    """Returns the errors, by title. A name that the Hub does not know is raised."""
    unfetched = {}
    for title in titles:
        try:
            for wanted in plan.model_downloads[title]:
                wanted.fetch()
        except NoSuchModelError:
            raise
        except InputError as error:
            unfetched[title] = str(error)
    return unfetched

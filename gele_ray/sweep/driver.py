"""Runs a sweep: plans it, downloads, fills the feature cache, trains and records the results."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from functools import partial
from itertools import chain

from gele_ray.cluster.job_protocol import refuse_temporary
from gele_ray.common import terminal
from gele_ray.common.errors import InputError, NoSuchModelError
from gele_ray.common.terminal import LogStream, say
from gele_ray.planning import cost, resources
from gele_ray.planning.executor import Executor
from gele_ray.planning.forecast import Forecast
from gele_ray.planning.missing_features import find_missing_features
from gele_ray.planning.plan import Plan
from gele_ray.planning.record import record_study
from gele_ray.planning.resources import Capacity
from gele_ray.search.cell import Cell
from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import SweepProgress, sweeps_in
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.sweep.examples import record_examples
from gele_ray.sweep.heartbeat import Heartbeat, stop_on_sigterm
from gele_ray.sweep.plan_text import describe_plan
from gele_ray.sweep.progress import Progress
from gele_ray.sweep.serial import SerialExecutor
from gele_ray.sweep.speed import measure_speeds

LONG_FEATURES_SECONDS = 60  # above this, quick cells train first, in a stage of their own


def sweep(study: Study, name: str, options: Options, show: Callable[[str], None] = say) -> Plan:
    """Trains what the results folder lacks. Ray starts only if there is something to train."""
    terminal.transcript.clear()
    terminal.progress_lines.clear()
    refuse_temporary(Folder(options.out))
    plan = Plan(study, name, options)
    with ExitStack() as stack:
        capacity = _find_machines(plan, stack) if plan.has_work else None

        def shown(plan: Plan) -> Forecast:
            forecast = Forecast(
                plan, find_missing_features(plan.unfinished), capacity() if capacity else None
            )
            show(describe_plan(forecast))
            return forecast

        forecast = shown(plan)
        if options.dry_run:
            return plan
        plan.runs.folder.create()
        if capacity:
            heartbeat = stack.enter_context(_heartbeat(plan))
            if options.cluster_address:
                from gele_ray.cluster.shared_folder import check_from_every_node

                stack.enter_context(redirect_stdout(LogStream()))
                check_from_every_node(heartbeat.files)
        if plan.downloads or plan.model_downloads:
            forecast = shown(plan := Plan(study, name, options, unfetched=_download(plan)))
        plan.settle_derived_cells()
        record_examples(plan)
        record_study(plan)
        if capacity and plan.unfinished:
            executor = _start_executor(forecast, capacity, heartbeat, stack)
            # A live bar would paint over a debugger's prompt.
            progress = Progress(plan, heartbeat, live=not forecast.serial)
            for cells in _stages(forecast):
                try:
                    executor.compute_features(find_missing_features(cells))
                    with progress:
                        executor.train(cells, progress)
                    plan.settle_derived_cells()
                finally:
                    record_study(plan)
    if measure_speeds(plan):  # once the workers are gone, so that nothing else takes the CPU
        record_study(plan)
    return plan


def _find_machines(plan: Plan, stack: ExitStack) -> Callable[[], Capacity] | None:
    """Connects to the cluster, if any. Returns a function that gives the current capacity."""
    options = plan.options
    capacity = partial(resources.this_machine, options.max_workers)
    if options.cluster_address:
        from gele_ray.cluster import existing

        try:
            stack.enter_context(existing.connected(options.cluster_address))
        except InputError as error:
            if not options.dry_run:
                raise
            say(f"The forecast is for one core. {error}")
            return None
        capacity = partial(existing.capacity, options.max_workers)
    now = capacity()
    for row in plan.rows.values():
        now.share(row.model.gpu_share, options)
    return capacity


def _start_executor(
    forecast: Forecast, capacity: Callable[[], Capacity], heartbeat: Heartbeat, stack: ExitStack
) -> Executor:
    if forecast.serial:
        stack.enter_context(redirect_stdout(sys.stderr))  # what a user's model prints is no result
        return SerialExecutor(forecast.plan, capacity())
    # Imported here, so that a command that needs no Ray does not wait for it.
    from gele_ray.cluster import embedded
    from gele_ray.cluster.executor import RayExecutor

    if not forecast.plan.options.cluster_address:
        stack.enter_context(redirect_stdout(LogStream()))
        stack.enter_context(embedded.started(capacity()))
        stop_on_sigterm()
    return RayExecutor(forecast.plan, capacity, heartbeat.files)


def _stages(forecast: Forecast) -> list[list[Cell]]:
    """Groups the cells into stages, so that a long encoder pass does not delay the quick ones."""
    cells = forecast.plan.unfinished
    if not forecast.serial and forecast.feature_wall_seconds < LONG_FEATURES_SECONDS:
        return [cells]
    encoders = {part.featurizer for part in forecast.missing if part.featurizer.gpu_share}

    def is_quick(cell: Cell) -> bool:
        flops = cost.run_flops(cell.spec.search_job({}))
        keys = {featurizer.key() for featurizer in cell.spec.featurizers()}
        return flops <= cost.QUICK_RUN_FLOPS and not any(e.key() in keys for e in encoders)

    quick = list(filter(is_quick, cells))
    return list(filter(None, [quick, [cell for cell in cells if cell not in quick]]))


def _heartbeat(plan: Plan) -> Heartbeat:
    for other in sweeps_in(plan.runs.folder):
        if other.alive and other.study == plan.folder_name:
            say(
                f"Note: sweep {other.id} of this study seems to be running too. That is safe, "
                "but a run that both start at the same time is trained twice."
            )
    reused = sum(len(cell.results) for cell in plan.cells)
    waiting = sum(cell.runs_left for cell in plan.cells)
    return Heartbeat(
        plan.runs.folder, plan.folder_name, SweepProgress(reused=reused, waiting=waiting)
    )


def _download(plan: Plan) -> dict[str, str]:
    """Downloads data and weights. Raises if data fails; returns the errors of weights, by title."""
    for download in chain(*plan.downloads.values()):
        download.fetch()
    unfetched = {}
    for title, downloads in plan.model_downloads.items():
        try:
            for wanted in downloads:
                wanted.fetch()
        except NoSuchModelError:
            raise
        except InputError as error:
            unfetched[title] = str(error)
    return unfetched

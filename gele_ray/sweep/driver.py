"""A sweep from start to end: plan, download, fill the cache, train, record."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from gele_ray.data.features import Featurizer
from gele_ray.errors import InputError
from gele_ray.study import Study, model_of
from gele_ray.sweep import cluster
from gele_ray.sweep.cell import Cell
from gele_ray.sweep.options import Options
from gele_ray.sweep.plan import Plan
from gele_ray.sweep.plan_text import describe_plan
from gele_ray.sweep.preparation import FeatureFiles, Need, fill, find_needs
from gele_ray.sweep.progress import Progress
from gele_ray.sweep.record import record_examples, record_study
from gele_ray.sweep.resources import Capacity, Share
from gele_ray.terminal import Meter, say


def sweep(study: Study, name: str, options: Options, show: Callable[[str], None] = say) -> Plan:
    """Trains what the results folder lacks. Ray starts only if there is something to train."""
    plan = Plan(study, name, options)
    address = options.cluster_address
    with ExitStack() as stack:
        capacity = None
        if plan.has_work and not (address and options.dry_run):
            capacity = (
                stack.enter_context(cluster.existing(address))
                if address
                else cluster.this_machine()
            )
            for model in plan.models:
                capacity.share(model_of(study, model).uses_gpu, options)
        needs = find_needs(_unfinished(plan))
        show(describe_plan(plan, needs, capacity, "the cluster" if address else "this machine"))
        if options.dry_run:
            return plan

        plan.runs.folder.create()
        if plan.downloads or plan.model_downloads:
            plan = Plan(study, name, options, unfetched=_download(plan))
            needs = find_needs(_unfinished(plan))
            show(describe_plan(plan, needs, capacity, "the cluster" if address else "this machine"))
        record_study(plan)
        record_examples(plan)
        if capacity and plan.has_work:
            scratch = tempfile.TemporaryDirectory(prefix="gele-ray-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(scratch))
            if not address:
                stack.enter_context(cluster.embedded(capacity))
            stack.callback(record_study, plan)
            _train(plan, needs, capacity, folder)
    return plan


def _download(plan: Plan) -> dict[str, str]:
    """A dataset that cannot be had ends the command; weights only cost their models' cells."""
    for download in chain(*plan.downloads.values()):
        download.fetch()
    unfetched = {}
    for title, downloads in plan.model_downloads.items():
        try:
            for wanted in downloads:
                wanted.fetch()
        except InputError as error:
            unfetched[title] = str(error)
    return unfetched


def _unfinished(plan: Plan) -> list[Cell]:
    return [cell for cell in plan.cells if cell.waiting]


def _train(plan: Plan, needs: list[Need], capacity: Capacity, scratch: Path) -> None:
    # Here, so that a command with nothing to train does not wait for Ray Train to be imported.
    from gele_ray.sweep.pool import Pool
    from gele_ray.sweep.tuner import tune_cells

    def workers_for(featurizer: Featurizer) -> tuple[Share, int]:
        share = capacity.share(featurizer.uses_gpu, plan.options)
        return share, capacity.workers(share)

    fill(needs, workers_for)
    by_share: dict[Share, list[Cell]] = {}
    for cell in _unfinished(plan):
        by_share.setdefault(capacity.share(cell.spec.model.uses_gpu, plan.options), []).append(cell)
    with Meter("Training") as meter:
        progress, features = Progress(plan, meter), FeatureFiles()
        for number, (share, cells) in enumerate(sorted(by_share.items())):
            slots = min(capacity.workers(share), sum(cell.widest for cell in cells))
            with Pool(share, slots, plan.runs.folder, scratch / f"pool-{number}") as pool:
                tune_cells(cells, pool, features, plan.runs, progress)

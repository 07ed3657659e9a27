"""The executor that trains on Ray: Tune runs the trials, and warm Train workers their jobs."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from gele_ray.cluster.feature_tasks import compute_features
from gele_ray.cluster.metrics import Metrics
from gele_ray.cluster.workers.pool import Pool, QueueLostError
from gele_ray.cluster.workers.tuner import CellSearcher, run_tuner
from gele_ray.common.terminal import say
from gele_ray.planning.backlog import Backlog
from gele_ray.planning.executor import Executor, Monitor
from gele_ray.planning.missing_features import MissingFeatures, by_featurizer
from gele_ray.planning.plan import Plan
from gele_ray.planning.resources import Capacity, Share
from gele_ray.search.cell import Cell
from gele_ray.store.sweeps import SweepFiles

MAX_LOST_POOLS = 5  # with no run finished in between


class RayExecutor(Executor):
    """Trains cells on Ray, with one worker pool for each resource share, one pool at a time."""

    def __init__(self, plan: Plan, capacity: Callable[[], Capacity], sweep: SweepFiles) -> None:
        self.plan, self.capacity, self.sweep = plan, capacity, sweep
        self.metrics = Metrics(plan.folder_name)

    def compute_features(self, missing: list[MissingFeatures]) -> None:
        capacity = self.capacity()
        for featurizer, parts in by_featurizer(missing).items():
            share = capacity.share(featurizer.gpu_share, self.plan.options)
            compute_features(featurizer, parts, share, capacity.workers(share))

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        capacity, by_share = self.capacity(), dict[Share, list[Cell]]()
        for cell in cells:
            share = capacity.share(cell.spec.model.gpu_share, self.plan.options)
            by_share.setdefault(share, []).append(cell)
        for share, pool_cells in sorted(by_share.items()):
            self._train_in_a_pool(share, pool_cells, monitor)
        self.metrics.show(monitor.refresh([], 0, 0))

    def _train_in_a_pool(self, share: Share, cells: list[Cell], monitor: Monitor) -> None:
        results_at_losses: list[int] = []
        while any(cell.waiting for cell in cells):
            try:
                with (
                    tempfile.TemporaryDirectory(
                        prefix="gele-ray-", ignore_cleanup_errors=True
                    ) as home,
                    Pool(share, self.capacity, self.sweep, Path(home)) as pool,
                ):
                    run_tuner(
                        CellSearcher(
                            Backlog(cells, self.plan), pool, self.plan.runs, monitor, self.metrics
                        )
                    )
            except QueueLostError as error:
                results_at_losses.append(sum(len(cell.results) for cell in cells))
                if results_at_losses.count(results_at_losses[-1]) >= MAX_LOST_POOLS:
                    raise
                say(f"{error} Starting the workers again.")

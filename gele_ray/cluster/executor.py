"""The executor that trains on Ray: Tune runs the trials, and warm Train workers their jobs."""

import tempfile
from collections.abc import Callable, Generator
from pathlib import Path

from gele_ray.cluster import internals
from gele_ray.cluster.feature_tasks import compute_features
from gele_ray.cluster.metrics import Metrics
from gele_ray.cluster.workers.callbacks import Callbacks
from gele_ray.cluster.workers.pool import Pool, QueueLostError
from gele_ray.cluster.workers.tuner import CellSearcher, run_tuner
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.common.terminal import say
from gele_ray.features.featurizer import Featurizer
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost.flops import POOL_SECONDS
from gele_ray.schedule.cost.resources import Capacity, Share
from gele_ray.schedule.executor import Backlog, Executor, Monitor, is_quicker_here
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.sweeps import SweepFiles
from gele_ray.training.feature_files import MissingFeatures, compute_here

MAX_LOST_POOLS = 5  # with no run finished in between


class RayExecutor(Executor):
    """Trains cells on Ray, with one worker pool for each resource share, one pool at a time."""

    def __init__(
        self, schedule: Schedule, capacity: Callable[[], Capacity], sweep: SweepFiles
    ) -> None:
        super().__init__(schedule)
        self.capacity, self.sweep, self.metrics = capacity, sweep, Metrics(schedule.folder_name)
        self.callbacks = Callbacks(schedule.scope.study.callbacks, schedule.scope.tune_folder)
        internals.start_train_state()

    def close(self) -> None:
        self.callbacks.close()

    def compute_features(
        self, featurizer: Featurizer, missing: list[MissingFeatures]
    ) -> Generator[int]:
        if is_quicker_here(featurizer, missing):
            return compute_here(missing, CALLERS_CPU)
        capacity = self.capacity()
        share = capacity.share(featurizer.gpu_share, self.options)
        return compute_features(featurizer, missing, share, capacity.workers(share))

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        capacity, by_share = self.capacity(), dict[Share, list[Cell]]()
        for cell in cells:
            share = capacity.share(cell.spec.model.gpu_share, self.options)
            by_share.setdefault(share, []).append(cell)
        for share, pool_cells in sorted(by_share.items()):
            self._train_in_a_pool(share, pool_cells, monitor)
        self.metrics.show(monitor.refresh([], 0, 0))

    def _train_in_a_pool(self, share: Share, cells: list[Cell], monitor: Monitor) -> None:
        study, results_at_losses = self.schedule.folder_name, list[int]()
        while any(cell.waiting for cell in cells):
            self.limit.check(POOL_SECONDS / 2)  # or no worker would start in time
            try:
                with (
                    tempfile.TemporaryDirectory(
                        prefix="gele-ray-", ignore_cleanup_errors=True
                    ) as home,
                    Pool(study, share, self.capacity, self.sweep, Path(home)) as pool,
                ):
                    backlog = Backlog(self.schedule, cells)
                    run_tuner(CellSearcher(backlog, pool, monitor, self.metrics), self.callbacks)
            except QueueLostError as error:
                results_at_losses.append(sum(len(cell.results) for cell in cells))
                if results_at_losses.count(results_at_losses[-1]) >= MAX_LOST_POOLS:
                    raise
                say(f"{error} Starting the workers again.")

"""How long a plan will take, and how much it will store."""

import math
from collections import Counter, defaultdict
from typing import Literal

from gele_ray.features.featurizer import Featurizer
from gele_ray.planning import cost
from gele_ray.planning.memory import check_memory
from gele_ray.planning.missing_features import MissingFeatures
from gele_ray.planning.plan import Plan
from gele_ray.planning.resources import Capacity, NodeType, Share, process_bytes
from gele_ray.planning.stages import Stage, stages_of
from gele_ray.planning.throughput import use_earlier_runs, use_probes
from gele_ray.planning.work import Work, work_left
from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, HIGHEST_SCORES
from gele_ray.study.options import Options

Place = Literal["this process", "processes", "ray"]
LONG_FEATURES_SECONDS = 60  # above this, quick cells train first, in a stage of their own
SHORT_STAGE_SECONDS = 300  # beyond this, the time that Ray takes to start hardly counts
RUN_BYTES = 10_000
ONE_CORE = Capacity([NodeType(1, 0)], max_workers=1)


class Forecast:
    def __init__(
        self, plan: Plan, missing: list[MissingFeatures], capacity: Capacity | None
    ) -> None:
        self.plan, self.missing, self.capacity = plan, missing, capacity or ONE_CORE
        self.knows_machines = capacity is not None
        self.options = plan.options if capacity else Options()
        self.work = work_left(plan, self.capacity, self.options)
        if not plan.options.cluster_address:  # a cluster's nodes may be larger than this machine
            available = process_bytes()
            for work in self.work:
                check_memory(work, available)
        self.feature_seconds: dict[Featurizer, float] = {}  # per text, if probed
        if self.work:
            use_earlier_runs(plan, self.work)
        self.serial = self._is_serial()  # before any probe, so that a dry run chooses alike
        if plan.options.dry_run:
            self.feature_seconds = use_probes(self.work, here=not self.capacity.shared)

    def _is_serial(self) -> bool:
        """Whether to train in this process. `auto` does so only if that beats starting Ray."""
        if self.plan.options.executor != "auto":
            return self.plan.options.executor == "serial"
        all_known = all(work.cell for work in self.work)  # else a download is pending
        small = self.worker_seconds < cost.RAY_SECONDS + cost.POOL_SECONDS
        return all_known and small and not self._needs_ray

    @property
    def _needs_ray(self) -> bool:
        options = self.plan.options
        on_gpus = any(node.gpus for node in self.capacity.nodes) and options.gpus_per_trial != 0
        return on_gpus or bool(options.cluster_address) or options.executor == "ray"

    def stages(self) -> list[Stage]:
        features = self._feature_seconds()
        is_long = self._feature_wall_seconds(features) >= LONG_FEATURES_SECONDS
        return stages_of(self.plan, self.work, features, quick_first=self.serial or is_long)

    def place_of(self, stage: Stage) -> Place:
        """Plain processes take short fits, which have no use for checkpoints or GPU shares."""
        if self.serial:
            return "this process"
        workers = self.capacity.workers(stage.work[0].share)
        is_short = stage.is_one_step and stage.training_seconds / workers <= SHORT_STAGE_SECONDS
        return "processes" if is_short and not self._needs_ray else "ray"

    @property
    def timed_by(self) -> Counter[str]:
        """Counts the runs by where their times come from."""
        return sum((Counter({work.timed_by: work.runs}) for work in self.work), Counter[str]())

    @property
    def worker_seconds(self) -> float:
        training = sum(work.runs * work.seconds for work in self.work)
        return training + sum(self._feature_seconds().values())

    def pools(self, stage: Stage | None = None) -> dict[Share, int]:
        """Returns the largest number of workers for each resource share."""
        runs = Counter[Share]()
        for work in stage.work if stage else self.work:
            runs[work.share] += work.runs
        return {share: min(self.capacity.workers(share), count) for share, count in runs.items()}

    @property
    def wall_seconds(self) -> float:
        if self.serial:
            return self.worker_seconds
        stages = self.stages()
        starts_ray = "ray" in map(self.place_of, stages) and not self.capacity.shared
        total = cost.RAY_SECONDS if starts_ray else 0.0
        for stage in stages:
            total += self._feature_wall_seconds(stage.features)
            start = cost.POOL_SECONDS if self.place_of(stage) == "ray" else cost.PROCESS_SECONDS
            for share, workers in self.pools(stage).items():
                pool_work = [work for work in stage.work if work.share == share]
                spread = sum(work.runs * work.seconds for work in pool_work) / workers
                total += start + max(spread, *map(self._critical_path, pool_work))
        return total

    @property
    def results_bytes(self) -> float:
        total = 0.0
        for work in self.work:
            finals = min(work.runs, work.finals)
            kept = {"none": 0, "first": finals == work.finals, "all": finals}
            total += RUN_BYTES * work.runs
            total += kept[self.plan.options.keep_weights] * (work.weight_bytes or 0)
            if work.cell:
                splits = work.cell.spec.corpus.splits
                scored = sum(split.rows for split in splits.values()) - splits["train"].rows
                classes = len(splits["train"].labels)
                stored = classes if classes <= ALL_SCORES_UP_TO_CLASSES else 2 * HIGHEST_SCORES
                total += finals * scored * (4 + 4 * stored)
        return total

    def _critical_path(self, work: Work) -> float:
        """Returns a cell's time with unlimited workers: its batches in turn, then its seeds."""
        trials = max(work.runs - work.finals, 0)
        at_once = work.cell and work.cell.suggestions.at_once
        batches = min(trials, 1) if at_once else math.ceil(trials / self.plan.budget.batch)
        return (batches + 1) * work.seconds

    def _feature_seconds(self) -> dict[Featurizer, float]:
        found: dict[Featurizer, float] = defaultdict(float)
        for part in self.missing:
            share = self.capacity.share(part.featurizer.gpu_share, self.options)
            counted = cost.seconds(part.featurizer.flops(part.split.mean_words), share)
            each = self.feature_seconds.get(part.featurizer, counted)
            found[part.featurizer] += len(part.rows) * each
        return found

    def _feature_wall_seconds(self, features: dict[Featurizer, float]) -> float:
        return sum(
            seconds / self.capacity.workers(self.capacity.share(featurizer.gpu_share, self.options))
            for featurizer, seconds in features.items()
        )

"""In which stages the work that is left will run, how long it will take and how much it stores."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial
from typing import Literal

from gele_ray.features.featurizer import Featurizer
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost import flops
from gele_ray.schedule.cost.resources import Capacity, NodeType, Share, process_bytes
from gele_ray.schedule.cost.throughput import (
    measured_encoder_factor,
    use_earlier_runs,
    use_probes,
    use_similar_runs,
)
from gele_ray.schedule.cost.work import Work, check_memory, work_of
from gele_ray.schedule.executor import missing_features
from gele_ray.schedule.schedule import Schedule
from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, HIGHEST_SCORES
from gele_ray.study.options import Options

Place = Literal["this process", "processes", "ray"]
LONG_FEATURES_SECONDS = 60  # above this, quick cells train first, in a stage of their own
SHORT_STAGE_SECONDS = 300  # beyond this, the time that Ray takes to start hardly counts
SHORT_LIMIT_SECONDS = 1200  # and beyond this, under a time limit
# A row is put off only if it would be late even at so many times the forecast speed. Cores differ
# much in how fast they run an encoder, so that takes more until one has been timed.
HOPED_SPEED, HOPED_UNTIMED_SPEED = 1.25, 3
RUN_BYTES = 10_000
ONE_CORE = Capacity([NodeType(1, 0)], max_workers=1)


class Turn(IntEnum):
    """When a row's work comes."""

    IN_TIME = 0
    LATE = 1  # it would have no score by the time limit
    UNDECIDED = 2  # halving waits for frozen rows to say whether it is trained


@dataclass(eq=False)
class Stage:
    """Work that is downloaded, encoded and trained before the next stage begins."""

    work: list[Work]
    features: dict[Featurizer, float] = field(default_factory=dict)  # the seconds of each
    place: Place = "ray"
    turn: Turn = Turn.IN_TIME

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(work.name for work in self.work))

    @property
    def training_seconds(self) -> float:
        return sum(work.runs * work.seconds for work in self.work)

    @property
    def is_one_step(self) -> bool:
        return all(work.model.schedule().is_one_step for work in self.work)

    @property
    def awaits_an_encoder(self) -> bool:
        """Whether a download or an encoder's pass comes before its first run."""
        return bool(self.passes) or self.awaits_a_download

    @property
    def awaits_a_download(self) -> bool:
        return not all(work.cell for work in self.work)

    @property
    def passes(self) -> set[Featurizer]:
        return {featurizer for featurizer in self.features if featurizer.gpu_share}

    @property
    def is_undecided(self) -> bool:
        return all(work.cell and work.cell.is_held and not work.cell.rungs for work in self.work)

    @property
    def is_quick(self) -> bool:
        slowest = max(work.flops for work in self.work)
        return slowest <= flops.QUICK_RUN_FLOPS and not self.awaits_an_encoder

    def own(self, cells: list[Cell]) -> list[Cell]:
        """Returns those of the cells that are this stage's, in its order."""
        places = dict.fromkeys((work.dataset, work.name) for work in self.work)
        order = {place: rank for rank, place in enumerate(places)}
        own = [cell for cell in cells if cell.spec.key[:2] in order]
        return sorted(own, key=lambda cell: order[cell.spec.key[:2]])


class Forecast:
    def __init__(self, schedule: Schedule, capacity: Capacity | None) -> None:
        """Without a capacity, it is for one core."""
        self.scope, self.capacity = schedule.scope, capacity or ONE_CORE
        self.knows_machines = capacity is not None
        self.options = self.scope.options if capacity else Options()  # for the workers' shares
        self.missing = missing_features(schedule.unfinished)
        every = work_of(schedule, self.capacity, self.options)
        self.work = [work for work in every if work.runs]
        if not self.scope.options.cluster_address:  # a cluster's nodes may be larger
            available = process_bytes()
            for work in self.work:
                check_memory(work, available)
        self.feature_seconds: dict[Featurizer, float] = {}  # per text, if probed
        share = partial(self.capacity.share, options=self.options)
        measured = measured_encoder_factor(every, share) if self.work else None
        self.has_timed_an_encoder = measured is not None
        self.encoder_factor = measured or flops.ENCODER_FACTOR
        if self.work:
            use_earlier_runs(self.work, schedule)
            use_similar_runs(every, self.encoder_factor)
        self.serial = self._is_serial()  # before any probe, so that a dry run chooses alike
        if self.scope.options.dry_run:
            self.feature_seconds = use_probes(self.work, here=not self.capacity.shared)

    def _is_serial(self) -> bool:
        """Whether to train without Ray throughout, which `auto` does only if that is quicker."""
        if self.scope.options.executor != "auto":
            return self.scope.options.executor == "serial"
        all_known = all(work.cell for work in self.work)  # else a download is pending
        small = self.worker_seconds < flops.RAY_SECONDS + flops.POOL_SECONDS
        return all_known and small and not self._needs_ray

    @property
    def in_this_process(self) -> bool:
        """A time limit can end another process, but not a call within this one."""
        return self.serial and not self.scope.options.time

    @property
    def _needs_ray(self) -> bool:
        options = self.scope.options
        on_gpus = any(node.gpus for node in self.capacity.nodes) and options.gpus_per_trial != 0
        is_asked_for = options.cluster_address or options.executor == "ray"
        return bool(on_gpus or is_asked_for or self.scope.needs_tune)

    @cached_property
    def stages(self) -> list[Stage]:
        features = self._feature_seconds()
        if self.scope.row_by_row:
            groups = _joined(self._in_turn(features))
        elif self.serial or self.feature_wall_seconds(features) >= LONG_FEATURES_SECONDS:
            groups = [Stage([]), Stage([])]
            for work in self.work:
                groups[0 if _stage([work], features).is_quick else 1].work.append(work)
        else:
            groups = [Stage(self.work)]
        stages = []
        for group in (group for group in groups if group.work):
            stages.append(stage := _stage(group.work, features))
            stage.place, stage.turn = self.place_of(stage), group.turn
            features = _without(features, stage)
        return stages

    def _in_turn(self, features: dict[Featurizer, float]) -> list[Stage]:
        """Returns a stage for each row: those that will have a score by the time limit, and then
        the others. Only the order is at stake, and no result rests on that."""

        def order(row: Stage) -> tuple[bool, float]:
            if self.scope.budget.halving is True:  # the study's order has the likeliest first
                return not row.is_one_step or row.awaits_an_encoder, 0
            seconds = row.training_seconds + sum(row.features.values())
            return not row.is_one_step, math.inf if row.awaits_a_download else seconds

        by_name = ([work for work in self.work if work.name == name] for name in self.scope.rows)
        rows = sorted((_stage(work, features) for work in by_name if work), key=order)
        left, on_the_rungs = self.scope.limit.working_seconds_left, Turn.IN_TIME
        for row in rows:
            lacking, name = _stage(row.work, features), row.rows[0]
            if row.is_undecided:
                row.turn = Turn.UNDECIDED
            elif not row.awaits_a_download and self._least_seconds(lacking) > left:
                row.turn = Turn.LATE
            is_climbing = any(not work.cell or work.cell.chosen is None for work in row.work)
            if self.scope.competes(name) and self.scope.climbs(name) and is_climbing:
                row.turn = on_the_rungs = max(row.turn, on_the_rungs)  # it waits for those before
            if row.turn is Turn.IN_TIME and not row.awaits_a_download:
                left -= self._least_seconds(lacking, whole=True)
                features = _without(features, lacking)
        return sorted(rows, key=lambda row: row.turn)

    def _least_seconds(self, row: Stage, whole: bool = False) -> float:
        """The least time in which a row's cells get their next final run, or all of them."""
        workers = 1 if self.serial else self.capacity.workers(row.work[0].share)
        finals = [work.factor * work.counted for work in row.work]
        later = sum(
            (min(work.runs, work.finals) - 1) * seconds
            for work, seconds in zip(row.work, finals, strict=True)
        )
        spread = (row.training_seconds - (0 if whole else later)) / workers
        training = spread if whole else max(spread, *finals)
        encodes = row.passes or row.work[0].trains_an_encoder
        speed = HOPED_UNTIMED_SPEED if encodes and not self.has_timed_an_encoder else HOPED_SPEED
        return (self.feature_wall_seconds(row.features) + training) / speed

    def place_of(self, stage: Stage) -> Place:
        """Plain processes take short fits, and all work under a short time limit, of which Ray's
        start would take much. They stay from stage to stage, with what they have imported."""
        if self.serial:
            return "this process" if self.in_this_process else "processes"
        workers = self.capacity.workers(stage.work[0].share)
        is_short = stage.is_one_step and stage.training_seconds / workers <= SHORT_STAGE_SECONDS
        is_hurried = self.scope.limit.seconds <= SHORT_LIMIT_SECONDS
        return "processes" if (is_short or is_hurried) and not self._needs_ray else "ray"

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
        starts_ray = any(stage.place == "ray" for stage in self.stages) and not self.capacity.shared
        return (flops.RAY_SECONDS if starts_ray else 0) + sum(map(self.seconds_of, self.stages))

    def seconds_of(self, stage: Stage) -> float:
        total = self.feature_wall_seconds(stage.features)
        start = flops.POOL_SECONDS if stage.place == "ray" else flops.PROCESS_SECONDS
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
            total += kept[self.scope.options.keep_weights] * (work.weight_bytes or 0)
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
        batches = min(trials, 1) if at_once else math.ceil(trials / self.scope.budget.batch)
        return (batches + 1) * work.seconds

    def _feature_seconds(self) -> dict[Featurizer, float]:
        found: dict[Featurizer, float] = defaultdict(float)
        for part in self.missing:
            share = self.capacity.share(part.featurizer.gpu_share, self.options)
            counted = flops.seconds(part.featurizer.flops(part.split.mean_words), share)
            counted *= self.encoder_factor if part.featurizer.gpu_share else 1
            each = self.feature_seconds.get(part.featurizer, counted)
            found[part.featurizer] += len(part.rows) * each
        return found

    def feature_wall_seconds(self, features: dict[Featurizer, float]) -> float:
        if self.serial:
            return sum(features.values())
        return sum(
            seconds / self.capacity.workers(self.capacity.share(featurizer.gpu_share, self.options))
            for featurizer, seconds in features.items()
        )


def _stage(work: list[Work], features: dict[Featurizer, float]) -> Stage:
    """`features` holds the seconds of all that the cache lacks."""
    keys = {f.key() for part in work if part.cell for f in part.cell.spec.featurizers()}
    return Stage(work, {f: seconds for f, seconds in features.items() if f.key() in keys})


def _without(features: dict[Featurizer, float], stage: Stage) -> dict[Featurizer, float]:
    return {f: seconds for f, seconds in features.items() if f not in stage.features}


def _joined(rows: list[Stage]) -> list[Stage]:
    """Joins each row to the stage before it, unless that would have to wait for it."""
    groups: list[Stage] = []
    previous = None
    for row in rows:
        kind = row.turn, row.is_one_step, row.work[0].share
        if kind != previous or row.awaits_a_download or row.passes - groups[-1].passes:
            groups.append(Stage([], row.features, turn=row.turn))
        groups[-1].work += row.work
        previous = kind
    return groups

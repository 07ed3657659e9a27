"""How long a plan will take, and how much it will store. Each cell's pace comes from the best
source at hand: earlier runs, a timed probe, or a count of arithmetic."""

import json
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from gele_ray.data.features import Featurizer
from gele_ray.errors import InputError
from gele_ray.models.contract import Model
from gele_ray.report.results import StudyResults
from gele_ray.spaces import size
from gele_ray.store.studies import study_names
from gele_ray.study import model_of, space_of
from gele_ray.sweep.cluster.resources import Capacity, NodeType, Share
from gele_ray.sweep.options import Options
from gele_ray.sweep.planning import cost
from gele_ray.sweep.planning.plan import Plan
from gele_ray.sweep.planning.probe import Timing, probe
from gele_ray.sweep.record import describe_row
from gele_ray.sweep.search.cell import Cell
from gele_ray.sweep.workers.preparation import Need
from gele_ray.terminal import Meter

EARLIER, PROBED, COUNTED = "earlier runs", "a timed probe", "a count of arithmetic"
PROBE_SECONDS = 45  # for all cells together
TELLING_SECONDS = 5  # a shorter run says little about a larger one
RUN_BYTES = 10_000
ONE_CORE = Capacity([NodeType(1, 0)], max_workers=1)


@dataclass
class Work:
    """What is left of one cell."""

    dataset: str
    name: str
    model: Model
    rows: int
    words: float
    runs: int
    cell: Cell | None  # None while it waits for a download
    share: Share
    basis: str = COUNTED
    factor: float = 1.0  # measured seconds over counted ones
    weight_bytes: float | None = None

    @property
    def counted(self) -> float:
        return cost.seconds(cost.training_flops(self.model, self.rows, self.words), self.share)

    @property
    def seconds(self) -> float:
        """Of one run."""
        return self.factor * self.counted


class Forecast:
    def __init__(self, plan: Plan, needs: list[Need], capacity: Capacity | None) -> None:
        self.plan, self.needs, self.capacity = plan, needs, capacity or ONE_CORE
        self.options = plan.options if capacity else Options()
        self.work = self._find_work()
        self.feature_seconds: dict[Featurizer, float] = {}  # a text, where it was timed
        if self.work:
            self._use_earlier_runs()
        if plan.options.dry_run:
            self._probe()

    @property
    def bases(self) -> Counter[str]:
        return Counter(work.basis for work in self.work)

    @property
    def worker_seconds(self) -> float:
        training = sum(work.runs * work.seconds for work in self.work)
        return training + sum(seconds for _, seconds in self._preparation())

    def pools(self) -> dict[Share, int]:
        """The most workers of each share."""
        runs = Counter[Share]()
        for work in self.work:
            runs[work.share] += work.runs
        return {share: min(self.capacity.workers(share), count) for share, count in runs.items()}

    @property
    def wall_seconds(self) -> float:
        total = 0.0 if self.capacity.shared else cost.RAY_SECONDS
        total += sum(own / self.capacity.workers(share) for share, own in self._preparation())
        for share, workers in self.pools().items():
            own = [work for work in self.work if work.share == share]
            spread = sum(work.runs * work.seconds for work in own) / workers
            total += cost.POOL_SECONDS + max(spread, *(self._chain(work) for work in own))
        return total

    @property
    def results_bytes(self) -> float:
        total = 0.0
        for work in self.work:
            finals = min(work.runs, self.plan.budget.seeds)
            kept = {"none": 0, "first": finals == self.plan.budget.seeds, "all": finals}
            total += RUN_BYTES * work.runs
            total += kept[self.plan.options.keep_weights] * (work.weight_bytes or 0)
            if work.cell:
                splits = work.cell.spec.corpus.splits
                scored = sum(split.rows for split in splits.values()) - work.rows
                total += finals * scored * (4 + 4 * len(splits["train"].labels))
        return total

    def _chain(self, work: Work) -> float:
        """However many workers there are, a search goes batch by batch, and then come the seeds."""
        trials = max(work.runs - self.plan.budget.seeds, 0)
        at_once = work.cell and work.cell.suggestions.at_once
        batches = min(trials, 1) if at_once else math.ceil(trials / self.plan.budget.batch)
        return (batches + 1) * work.seconds

    def _preparation(self) -> list[tuple[Share, float]]:
        parts = []
        for need in self.needs:
            share = self.capacity.share(need.featurizer.gpu_share, self.options)
            counted = cost.seconds(need.featurizer.flops(need.split.mean_words), share)
            each = self.feature_seconds.get(need.featurizer, counted)
            parts.append((share, len(need.rows) * each))
        return parts

    def _find_work(self) -> list[Work]:
        plan, found = self.plan, []
        cells = {(cell.spec.dataset, cell.spec.name): cell for cell in plan.cells}
        for dataset in plan.datasets:
            facts, corpus = dataset.facts(), plan.corpora.get(dataset.name)
            if corpus:
                rows, words = corpus.splits["train"].rows, corpus.splits["train"].mean_words
            else:
                rows, words = facts.published_rows["train"], facts.typical_words
                rows = min(rows, plan.options.max_train or rows)
            for name in (name for name in plan.models if name not in plan.unavailable):
                if cell := cells.get((dataset.name, name)):
                    model, runs = cell.spec.with_params({}), cell.runs_left
                else:
                    model = model_of(plan.study, name).resolved(dataset.defaults())
                    model = model.capped(plan.options.max_epochs)
                    trials = min(plan.budget.trials, size(space_of(plan.study, name)))
                    runs = plan.budget.seeds + int(trials)
                if runs:
                    share = self.capacity.share(model.gpu_share, self.options)
                    found.append(Work(dataset.name, name, model, rows, words, runs, cell, share))
        return found

    def _use_earlier_runs(self) -> None:
        """The cell's own, or else its row's on other data or at another scale."""
        folder, scales = self.plan.runs.folder, []
        for name in study_names(folder):
            if name.partition("@")[0] == self.plan.name:
                with suppress(InputError):
                    scales.append(StudyResults.read(folder, name))
        for work in self.work:
            stored = work.cell.results.values() if work.cell else ()
            own = [run for run in stored if run.status == "done" and _alike(run.device, work)]
            if own:
                work.basis, work.factor = EARLIER, fmean(r.seconds for r in own) / work.counted
                work.weight_bytes = own[0].details.get("model_bytes")
            elif factors := [f for scale in scales for f in self._factors(scale, work)]:
                work.basis, work.factor = EARLIER, fmean(factors)

    def _factors(self, scale: StudyResults, work: Work) -> list[float]:
        row = scale.about["models"].get(work.name, {})
        if row.get("key") != describe_row(self.plan, work.name)["key"]:
            return []
        factors = []
        for run in scale.runs.filter(model=work.name, status="done").iter_rows(named=True):
            if run["seconds"] >= TELLING_SECONDS and _alike(run["device"], work):
                train = scale.about["datasets"][run["dataset"]]["splits"]["train"]
                epochs = json.loads(run["settings"]).get("max_epochs")
                then = work.model.but(max_epochs=epochs) if epochs else work.model
                flops = cost.training_flops(then, train["rows"], train["mean_words"])
                factors.append(run["seconds"] / cost.seconds(flops, work.share))
        return factors

    def _probe(self) -> None:
        """Each row once, and then on its other datasets for as long as there is time."""
        here = not self.capacity.shared  # a cluster's head has no GPU to time
        wanted = [w for w in self.work if w.basis == COUNTED and (here or not w.share.gpus)]
        ready = [work for work in wanted if work.cell]
        if not ready:
            return
        firsts = {work.name: work for work in reversed(ready)}
        ready.sort(key=lambda work: (firsts[work.name] is not work, -work.runs * work.counted))
        deadline, timed = time.monotonic() + PROBE_SECONDS, {}
        with Meter("Timing a few steps of each model"):
            for work in ready:
                if time.monotonic() < deadline and work.cell:
                    with suppress(Exception):  # a run will report it, with its traceback
                        train = work.cell.spec.corpus.splits["train"]
                        self._use(probe(work.model, train, work.share.hardware), work, work.cell)
                        timed[work.name] = work
        for work in wanted:
            if work.basis == COUNTED and (like := timed.get(work.name)):
                work.basis, work.factor, work.weight_bytes = PROBED, like.factor, like.weight_bytes

    def _use(self, timing: Timing, work: Work, cell: Cell) -> None:
        splits, schedule = cell.spec.corpus.splits, work.model.schedule()
        steps = work.rows / (schedule.batch_size or work.rows)
        checks = schedule.max_epochs * (1 + steps // (schedule.check_every or math.inf))
        finals = min(work.runs, self.plan.budget.seeds) / work.runs
        scored = checks * splits["validation"].rows
        scored += finals * (sum(split.rows for split in splits.values()) - work.rows)
        seconds = timing.start + cost.RUN_SECONDS + scored * timing.predict
        seconds += schedule.max_epochs * work.rows * timing.train
        work.basis, work.factor = PROBED, seconds / work.counted
        work.weight_bytes = timing.weight_bytes
        self.feature_seconds[work.model.featurizer()] = timing.feature


def _alike(device: str, work: Work) -> bool:
    return (device != "cpu") == (work.share.gpus > 0)

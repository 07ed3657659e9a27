"""The work left in each cell, in runs, in seconds and in memory."""

from collections import Counter
from dataclasses import dataclass, replace

from gele_ray.common import units
from gele_ray.common.errors import InputError
from gele_ray.common.hardware import FINE_TUNING_GPU_SHARE
from gele_ray.models.contract import Model
from gele_ray.models.spaces import size
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cell_spec import capped
from gele_ray.schedule.cost import flops
from gele_ray.schedule.cost.resources import Capacity, Share
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options

EARLIER, PROBED, COUNTED = "earlier runs", "a timed probe", "a count of arithmetic"
# Each is a little less than what was measured, so that no run is refused that would fit.
COPIES_OF_FEATURES = 4  # in a fit of all rows at once
BYTES_PER_TRAIN_LABEL, BYTES_PER_VALIDATION_LABEL = 1, 12  # multi-label: for each text and label


@dataclass
class Work:
    dataset: str
    name: str
    model: Model
    rows: int  # that a run trains on
    words: float
    classes: int
    runs: int
    finals: int  # distinct final runs
    cell: Cell | None  # None while it waits for a download
    share: Share
    timed_by: str = COUNTED
    factor: float = 1.0  # measured seconds over counted ones
    weight_bytes: float | None = None

    @property
    def trains_an_encoder(self) -> bool:
        return self.model.gpu_share >= FINE_TUNING_GPU_SHARE

    @property
    def flops(self) -> float:
        return flops.training_flops(self.model, self.rows, self.words, self.classes)

    @property
    def counted(self) -> float:
        return flops.seconds(self.flops, self.share)

    @property
    def seconds(self) -> float:
        """The expected time of one run, on average: those of a low rung are shorter."""
        sizes = Counter(self.cell.rows_left if self.cell else ()) or Counter([self.rows])
        counted = sum(runs * replace(self, rows=rows).counted for rows, runs in sizes.items())
        return self.factor * counted / sizes.total()


def work_of(schedule: Schedule, capacity: Capacity, options: Options) -> list[Work]:
    """Returns each cell's work, with no runs where it has ended. `options` gives the shares."""
    scope, budget, found = schedule.scope, schedule.scope.budget, []
    cells: dict[tuple[str, str], list[Cell | None]] = {}
    for planned in schedule.cells:
        cells.setdefault(planned.spec.key[:2], []).append(planned)
    for dataset in scope.datasets:
        facts, corpus = dataset.info(), schedule.inputs.corpora.get(dataset.name)
        if corpus:
            train = corpus.splits["train"]
            rows, words, classes = train.rows, train.mean_words, len(train.labels)
        else:
            # No benchmark has so many classes that they would count.
            rows, words, classes = facts.published_rows["train"], facts.typical_words, 2
            rows = min(rows, scope.options.max_train or rows)
        for name, row in scope.rows.items():
            if name in schedule.inputs.unavailable:
                continue
            space = scope.study.spaces[name]
            awaited = [None] * (scope.folds or 1) * budget.searches_for(row.deterministic, space)
            for cell in cells.get((dataset.name, name)) or awaited:
                model = capped(row.ablated.resolved(dataset.defaults()), scope.options.max_epochs)
                finals = 1 if row.deterministic else budget.seeds
                runs = finals + int(min(budget.trials, size(space)))
                if cell:
                    model, runs = cell.spec.with_params(cell.chosen or {}), cell.runs_left
                data = row.training_rows.within(rows), words, classes
                share = capacity.share(model.gpu_share, options)
                found.append(Work(dataset.name, name, model, *data, runs, finals, cell, share))
    return found


def check_memory(work: Work, available: float) -> None:
    """Refuses a run that this machine's memory cannot hold, before anything is trained."""
    if (needed := _least_bytes(work)) > available:
        raise InputError(
            f"{work.name} needs at least {units.size(needed)} of memory for the {work.rows:,} "
            f"training rows and {work.classes:,} classes of {work.dataset}, and this machine "
            f"allows {units.size(available)}. Use fewer rows with --max-train and --max-test, "
            "or leave that model out with --models."
        )


def _least_bytes(work: Work) -> float:
    """What grows with the data. The fits themselves bound the size of their weights."""
    if work.cell is None:
        return 0
    model, splits, total = work.model, work.cell.spec.corpus.splits, 0.0
    if model.schedule().batch_size is None:
        total += COPIES_OF_FEATURES * work.rows * model.featurizer().stored_bytes(work.words)
    if splits["train"].task.fits_thresholds:
        total += work.classes * work.rows * BYTES_PER_TRAIN_LABEL
        total += work.classes * splits["validation"].rows * BYTES_PER_VALIDATION_LABEL
    return total

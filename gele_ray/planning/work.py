"""The work left in each cell, in runs and in seconds."""

from collections import Counter
from dataclasses import dataclass, replace

from gele_ray.models.contract import Model
from gele_ray.models.spaces import size
from gele_ray.planning import cost
from gele_ray.planning.plan import Plan
from gele_ray.planning.resources import Capacity, Share
from gele_ray.search.cell import Cell
from gele_ray.search.cell_spec import capped
from gele_ray.study.options import Options

EARLIER, PROBED, COUNTED = "earlier runs", "a timed probe", "a count of arithmetic"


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
    def counted(self) -> float:
        flops = cost.training_flops(self.model, self.rows, self.words, self.classes)
        return cost.seconds(flops, self.share)

    @property
    def seconds(self) -> float:
        """The expected time of one run, on average: those of a low rung are shorter."""
        sizes = Counter(self.cell.rows_left if self.cell else ()) or Counter([self.rows])
        counted = sum(runs * replace(self, rows=rows).counted for rows, runs in sizes.items())
        return self.factor * counted / sizes.total()


def work_left(plan: Plan, capacity: Capacity, options: Options) -> list[Work]:
    found = []
    cells: dict[tuple[str, str], list[Cell | None]] = {}
    for planned in plan.cells:
        cells.setdefault(planned.spec.key[:2], []).append(planned)
    for dataset in plan.datasets:
        facts, corpus = dataset.info(), plan.corpora.get(dataset.name)
        if corpus:
            train = corpus.splits["train"]
            rows, words, classes = train.rows, train.mean_words, len(train.labels)
        else:
            # No benchmark has so many classes that they would count.
            rows, words, classes = facts.published_rows["train"], facts.typical_words, 2
            rows = min(rows, plan.options.max_train or rows)
        for name, row in plan.rows.items():
            if name in plan.unavailable:
                continue
            space, budget = plan.study.spaces[name], plan.budget
            awaited = [None] * (plan.folds or 1) * budget.searches_for(row.deterministic, space)
            for cell in cells.get((dataset.name, name)) or awaited:
                model = capped(row.ablated.resolved(dataset.defaults()), plan.options.max_epochs)
                finals = 1 if row.deterministic else budget.seeds
                runs = finals + int(min(budget.trials, size(space)))
                if cell:
                    model, runs = cell.spec.with_params(cell.chosen or {}), cell.runs_left
                if runs:
                    data = row.training_rows.within(rows), words, classes
                    share = capacity.share(model.gpu_share, options)
                    found.append(Work(dataset.name, name, model, *data, runs, finals, cell, share))
    return found

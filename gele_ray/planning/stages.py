"""Divides the work into stages. Each downloads, encodes and trains before the next begins."""

import math
from dataclasses import dataclass, field

from gele_ray.features.featurizer import Featurizer
from gele_ray.planning import cost
from gele_ray.planning.plan import Plan
from gele_ray.planning.work import Work


@dataclass
class Stage:
    work: list[Work]
    features: dict[Featurizer, float] = field(default_factory=dict)  # the seconds of each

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
        return any(f.gpu_share for f in self.features) or not all(work.cell for work in self.work)


def stages_of(
    plan: Plan, work: list[Work], features: dict[Featurizer, float], quick_first: bool
) -> list[Stage]:
    """`features` holds the seconds of all that the cache lacks."""

    def stage(parts: list[Work]) -> Stage:
        keys = {f.key() for part in parts if part.cell for f in part.cell.spec.featurizers()}
        return Stage(parts, {f: seconds for f, seconds in features.items() if f.key() in keys})

    if plan.row_by_row:
        rows = (stage([part for part in work if part.name == name]) for name in plan.rows)
        groups = _row_by_row([row for row in rows if row.work], plan.budget.halving is not True)
    elif not quick_first:
        groups = [work]
    else:
        groups = [[], []]
        for part in work:
            groups[0 if _is_quick(stage([part])) else 1].append(part)
    stages = []
    for group in filter(None, groups):
        stages.append(stage(group))
        features = {f: s for f, s in features.items() if f not in stages[-1].features}
    return stages


def _row_by_row(rows: list[Stage], cheapest_first: bool) -> list[list[Work]]:
    """Puts the rows that are fitted in one step first. A row joins the stage before it, unless
    that would have to wait for it."""

    def order(row: Stage) -> tuple[bool, float]:
        is_known = all(work.cell for work in row.work)
        seconds = row.training_seconds + sum(row.features.values()) if is_known else math.inf
        return not row.is_one_step, seconds if cheapest_first else 0

    groups: list[list[Work]] = []
    previous = None
    for row in sorted(rows, key=order):
        kind = row.is_one_step, row.work[0].share
        if row.awaits_an_encoder or kind != previous:
            groups.append([])
        groups[-1] += row.work
        previous = kind
    return groups


def _is_quick(row: Stage) -> bool:
    (work,) = row.work
    flops = cost.training_flops(work.model, work.rows, work.words, work.classes)
    return flops <= cost.QUICK_RUN_FLOPS and not row.awaits_an_encoder

"""Makes a row's cells on a dataset, and says which of them halving compares."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Split
from gele_ray.data.dataset import Dataset
from gele_ray.models.capabilities import AdaptsToData, LearnsNothing
from gele_ray.models.contract import Model
from gele_ray.models.derived import Combination
from gele_ray.search.cell_spec import CellSpec
from gele_ray.search.halving import Contender, Halving
from gele_ray.search.rungs import rung_rows
from gele_ray.store.index import CellKey, Confirmation

if TYPE_CHECKING:
    from gele_ray.planning.plan import Plan

TIMED_CHECKPOINT_SECONDS = 15  # a pause loses the work since a run's last checkpoint


def cell_specs(plan: "Plan", dataset: Dataset, name: str) -> Iterator[CellSpec]:
    """Yields one for each fold and search."""
    row, space, corpus = plan.rows[name], plan.study.spaces[name], plan.corpora[dataset.name]
    train, budget = corpus.splits["train"], plan.budget
    if not train.multi_label and row.training_rows.within(train.rows) < len(train.labels):
        raise InputError(
            f"{name} trains on {row.train_rows} rows, fewer than the "
            f"{len(train.labels):,} classes of {dataset.name}."
        )
    rungs: tuple[int, ...] = ()
    if budget.halving and not row.is_one_step:
        rungs = rung_rows(row.training_rows.within(train.rows), len(train.labels))
    firsts = [
        CellSpec(
            key=CellKey(dataset.name, name, fold),
            model=_adapted(plan.located[name], part.splits["train"], f"{name} on {dataset.name}"),
            defaults=dataset.defaults(),
            space=space,
            corpus=part,
            metric=plan.study.metric,
            budget=budget,
            rows=row.training_rows,
            max_epochs=plan.options.max_epochs,
            keep_weights=plan.options.keep_weights,
            checkpoint_seconds=TIMED_CHECKPOINT_SECONDS if plan.options.time else None,
            rungs=rungs,
            refit=_is_refitted(plan, name),
        )
        for fold, part in corpus.by_fold().items()
    ]
    planned = budget.searches_for(row.deterministic, space)
    confirmation = plan.confirmations.get((dataset.name, name)) or _begun_earlier(plan, firsts[0])
    for spec, search in product(firsts, range(max(planned, confirmation.searches))):
        yield replace(
            spec,
            key=spec.key._replace(search=search),
            competes=_competes(plan, name) and search < planned,
            confirmation=confirmation,
        )


def _begun_earlier(plan: "Plan", first: CellSpec) -> Confirmation:
    """The confirmation that an earlier command gave this very cell. Where there is to be none, a
    finished one is kept."""
    cell = plan.earlier_cells.get(first.key)
    if not cell or (cell.search_key, cell.budget) != (first.search_key(), first.budget_entry):
        return Confirmation()
    assert plan.earlier
    if not plan.confirms and any(c.key[:2] == first.key[:2] for c in plan.earlier.unfinished):
        return Confirmation()
    return replace(cell.confirmation, searches=0) if plan.fixes_searches else cell.confirmation


def halving_of(plan: "Plan", dataset: str) -> Halving:
    def contender(name: str) -> Contender:
        source = plan.rows[name].model.source()
        cells = [cell for cell in plan.cells if cell.spec.key[:2] == (dataset, name)]
        cells = [cell for cell in cells if cell.spec.key.search < plan.budget.searches]
        return Contender(cells, source.title if source else None)

    names = [name for name in plan.rows if name not in plan.unavailable]
    return Halving(
        networks=[contender(name) for name in names if _competes(plan, name)],
        quick=[contender(name) for name in names if plan.rows[name].is_one_step],
    )


def _competes(plan: "Plan", name: str) -> bool:
    """A row on part of the data is a point of a learning curve, and is meant to score lower."""
    row = plan.rows[name]
    return plan.budget.halving is True and not row.is_one_step and not row.train_rows


def _is_refitted(plan: "Plan", name: str) -> bool:
    row = plan.rows[name]
    if not row.is_one_step or row.train_rows or isinstance(row.model, LearnsNothing):
        return False
    return any(
        isinstance(combined := plan.study.models[other], Combination)
        and combined.refits_members
        and name in plan.study.members_of(other)
        for other in plan.models
    )


def _adapted(model: Model, train: Split, title: str) -> Model:
    try:
        return model.for_data(train) if isinstance(model, AdaptsToData) else model
    except InputError as error:
        raise InputError(f"There can be no {title}: {error}. Leave that row out.") from None

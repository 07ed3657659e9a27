"""Makes a row's cells on a dataset, and says which of them halving compares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Corpus, Split
from gele_ray.data.dataset import Dataset
from gele_ray.models.capabilities import AdaptsToData, LearnsNothing
from gele_ray.models.contract import Model
from gele_ray.planning import cost
from gele_ray.planning.scope import Scope
from gele_ray.search.cell import Cell
from gele_ray.search.cell_spec import CellSpec
from gele_ray.search.halving import Contender, Halving
from gele_ray.search.rungs import rung_rows
from gele_ray.store.index import CellKey, Confirmation
from gele_ray.study.row import Row
from gele_ray.training.job import Adaptation

TIMED_CHECKPOINT_SECONDS = 15  # a pause loses the work since a run's last checkpoint
MOST_REFIT_FLOPS = 60 * cost.CORE_FLOPS  # counted and not timed, so that every machine agrees


def cell_specs(scope: Scope, dataset: Dataset, name: str) -> Iterator[CellSpec]:
    """Yields one for each fold and search."""
    row, space, corpus = scope.rows[name], scope.study.spaces[name], scope.corpora[dataset.name]
    train, budget = corpus.splits["train"], scope.budget
    if train.task.classes_compete and row.training_rows.within(train.rows) < len(train.labels):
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
            model=_for_data(scope.located[name], part.splits["train"], f"{name} on {dataset.name}"),
            defaults=dataset.defaults(),
            space=space,
            corpus=part,
            metric=scope.metric,
            budget=budget,
            rows=row.training_rows,
            adaptation=_adaptation(row, corpus, f"{name} on {dataset.name}"),
            max_epochs=scope.options.max_epochs,
            keep_weights=scope.options.keep_weights,
            checkpoint_seconds=TIMED_CHECKPOINT_SECONDS if scope.options.time else None,
            rungs=rungs,
            can_refit=_can_refit(row, corpus),
        )
        for fold, part in corpus.by_fold().items()
    ]
    planned = budget.searches_for(row.deterministic, space)
    confirmation = scope.confirmations.get((dataset.name, name)) or _begun_earlier(scope, firsts[0])
    for spec, search in product(firsts, range(max(planned, confirmation.searches))):
        yield replace(
            spec,
            key=spec.key._replace(search=search),
            competes=_competes(scope, name) and search < planned,
            confirmation=confirmation,
        )


def _begun_earlier(scope: Scope, first: CellSpec) -> Confirmation:
    """The confirmation that an earlier command gave this very cell. Where there is to be none, a
    finished one is kept."""
    if scope.earlier is None:
        return Confirmation()
    cells = scope.earlier.unfinished + scope.earlier.cells  # as it was last planned comes first
    cell = next((cell for cell in cells if cell.key == first.key), None)
    if not cell or (cell.search_key, cell.budget) != (first.search_key(), first.budget_entry):
        return Confirmation()
    if not scope.confirms and any(c.key[:2] == first.key[:2] for c in scope.earlier.unfinished):
        return Confirmation()
    return replace(cell.confirmation, searches=0) if scope.fixes_searches else cell.confirmation


def halving_of(scope: Scope, planned: Sequence[Cell], dataset: str) -> Halving:
    def contender(name: str) -> Contender:
        source = scope.rows[name].model.source()
        cells = [cell for cell in planned if cell.spec.key[:2] == (dataset, name)]
        cells = [cell for cell in cells if cell.spec.key.search < scope.budget.searches]
        return Contender(cells, source.title if source else None)

    names = [name for name in scope.rows if name not in scope.unavailable]
    return Halving(
        networks=[contender(name) for name in names if _competes(scope, name)],
        quick=[contender(name) for name in names if scope.rows[name].is_one_step],
    )


def _competes(scope: Scope, name: str) -> bool:
    """A row on part of the data is a point of a learning curve, and is meant to score lower."""
    row = scope.rows[name]
    return scope.budget.halving is True and not row.is_one_step and not row.train_rows


def _can_refit(row: Row, corpus: Corpus) -> bool:
    """Whether training with the validation rows too takes one core seconds, and leaves the row what
    it is. A network needs those rows to choose its best check, and an adapted row for its shift."""
    if not row.is_one_step or row.model.gpu_share:
        return False
    if row.train_rows or row.adapt or isinstance(row.model, LearnsNothing):
        return False
    train = corpus.splits["train"]
    size = train.rows + corpus.splits["validation"].rows, train.mean_words, len(train.labels)
    return cost.training_flops(row.model.resolved({}), *size) <= MOST_REFIT_FLOPS


def _adaptation(row: Row, corpus: Corpus, title: str) -> Adaptation | None:
    if row.adapt is None:
        return None
    if corpus.unlabelled is None:
        raise InputError(
            f"{title} has no texts to adapt to. Give --unlabelled FILE or --cross FILE; in a study "
            "file, labelled_texts takes unlabelled= and cross=."
        )
    if not corpus.splits["train"].task.classes_compete:
        raise InputError(f"There can be no {title}: adapting needs one class for each text.")
    return Adaptation(row.adapt, corpus.unlabelled.texts)


def _for_data(model: Model, train: Split, title: str) -> Model:
    try:
        return model.for_data(train) if isinstance(model, AdaptsToData) else model
    except InputError as error:
        raise InputError(f"There can be no {title}: {error}. Leave that row out.") from None

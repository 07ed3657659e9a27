"""What differs between the kinds of derived row: their cells, and their entries in the index."""

from collections.abc import Collection, Sequence
from typing import Any

from gele_ray.common import paths
from gele_ray.common.errors import InputError
from gele_ray.common.time_limit import latency_seconds
from gele_ray.data.corpus import Corpus
from gele_ray.inference.export import Export
from gele_ray.models.columns import NO_COLUMNS
from gele_ray.models.derived import Combination, Exported, Predictions
from gele_ray.models.trees.model import Stack
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.derived.answered import ExportedCell, ImportedCell, check_fit
from gele_ray.schedule.derived.answers import read_answers
from gele_ray.schedule.derived.cell import DerivedCell
from gele_ray.schedule.derived.combined import CombinedCell
from gele_ray.schedule.derived.stacked import StackedCell
from gele_ray.stats.metrics import AnyMetric, metric_of
from gele_ray.store.index import CellKey
from gele_ray.store.runs import Runs
from gele_ray.study.study import Study


def derived_cells(
    study: Study,
    metric: AnyMetric,
    name: str,
    dataset: str,
    corpus: Corpus,
    trained: Sequence[Cell],
    awaited: Collection[str],
    runs: Runs,
) -> list[DerivedCell]:
    """Returns the row's cell in each fold; a combined row's, also in each of its members' searches.

    `trained` holds the dataset's cells, and `awaited` names the rows that have none until their
    weights are downloaded.
    """
    row, cells = study.derived[name], list[DerivedCell]()
    if isinstance(row, Predictions) and metric_of(metric).needs_scores:
        raise InputError(f"{metric} needs class scores, and {name} has only predictions.")
    if isinstance(row, Predictions):
        (answers := read_answers(row.file, corpus.splits["train"].inputs)).check(corpus)
    elif isinstance(row, Exported):
        check_fit(name, export := Export.open(row.folder, row.trust_code), corpus)
    elif isinstance(row, Stack) and not corpus.splits["train"].inputs.columns:
        raise InputError(f"There can be no {name} on {dataset}: {NO_COLUMNS}.")
    members, by_key = study.members_of(name), {cell.spec.key: cell for cell in trained}
    searches = sorted({k.search for k in by_key if k.model in members})
    for fold, part in corpus.by_fold().items():
        key = CellKey(dataset, name, fold)
        shared: dict[str, Any] = {"corpus": part, "metric": metric, "runs": runs}
        if isinstance(row, Predictions):
            cells.append(ImportedCell(key=key, row=row, answers=answers, whole=corpus, **shared))
        elif isinstance(row, Exported):
            cells.append(ExportedCell(key=key, row=row, export=export, whole=corpus, **shared))
        elif isinstance(row, Combination):
            shared |= {"row": row, "awaits_more": any(member in awaited for member in members)}
            shared["max_latency"] = latency_seconds(study.max_latency)
            shared["timed"] = {k.model: c for k, c in by_key.items() if not (k.fold or k.search)}
            firsts = [first for m in members if (first := key._replace(model=m)) in by_key]
            kind = StackedCell if isinstance(row, Stack) else CombinedCell
            for search in searches:
                found = [
                    by_key.get(first._replace(search=search), by_key[first]) for first in firsts
                ]
                cells.append(kind(key=key._replace(search=search), candidates=found, **shared))
    return cells


def origin_of(study: Study, name: str) -> str | None:
    """The file or folder that the row's answers come from, if any."""
    if isinstance(row := study.derived[name], Exported):
        return paths.original(row.folder)
    return paths.original(row.file) if isinstance(row, Predictions) else None


def is_deterministic(study: Study, name: str) -> bool:
    """For a combined row it is true, until its cells show a member that is not."""
    row = study.derived[name]
    return not isinstance(row, Predictions) or len(read_answers(row.file).seeds) == 1

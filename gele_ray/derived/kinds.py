"""What differs between the kinds of derived row: their cells, and their entries in the index."""

from collections.abc import Sequence
from typing import Any

from gele_ray.common import paths
from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Corpus
from gele_ray.derived.answers import read_answers
from gele_ray.derived.cell import DerivedCell
from gele_ray.derived.combined import CombinedCell
from gele_ray.derived.imported import ImportedCell
from gele_ray.models.derived import Combination, Predictions
from gele_ray.search.cell import Cell
from gele_ray.stats.metrics import needs_scores
from gele_ray.store.index import CellKey
from gele_ray.store.runs import Runs
from gele_ray.study.study import Study


def derived_cells(
    study: Study, name: str, dataset: str, corpus: Corpus, trained: Sequence[Cell], runs: Runs
) -> list[DerivedCell]:
    """Returns the row's cell in each fold. A combined row has none if no member has one."""
    row, cells = study.derived[name], list[DerivedCell]()
    if isinstance(row, Predictions):
        answers = read_answers(row.file)
        if needs_scores(study.metric):
            raise InputError(
                f"{study.metric} needs class scores, and {answers.name} holds only predictions."
            )
        answers.check(corpus)
    for fold, part in corpus.by_fold().items():
        key = CellKey(dataset, name, fold)
        shared: dict[str, Any] = {"key": key, "corpus": part, "metric": study.metric, "runs": runs}
        wanted = {key._replace(model=member) for member in study.members_of(name)}
        members = [cell for cell in trained if cell.spec.key in wanted]
        if isinstance(row, Predictions):
            cells.append(ImportedCell(row=row, answers=answers, whole=corpus, **shared))
        elif isinstance(row, Combination) and members:
            cells.append(CombinedCell(row=row, waits_for=members, **shared))
    return cells


def origin_of(study: Study, name: str) -> str | None:
    """The file that the row's answers come from, if any."""
    row = study.derived[name]
    return paths.original(row.file) if isinstance(row, Predictions) else None


def is_deterministic(study: Study, name: str) -> bool:
    if isinstance(row := study.derived[name], Predictions):
        return len(read_answers(row.file).seeds) == 1
    return all(study.rows[member].deterministic for member in study.members_of(name))

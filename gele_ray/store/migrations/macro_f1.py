"""Corrects the macro-F1 that format 1 stored.

It was averaged over the classes in the labels or the predictions. That differs from today's only on
a split that lacks a class of train, and only there is anything read or computed.
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from gele_ray.stats.metrics import score
from gele_ray.store.index import CellEntry, DatasetEntry, OutdatedChoice, StudyIndex
from gele_ray.store.predictions import rows_of_split
from gele_ray.store.runs import PREDICTIONS, Run, Runs
from gele_ray.task.labels import label_numbers

_OUTDATED = OutdatedChoice(
    change="the definition of macro-F1", chosen_by="a macro-F1 that also counted predicted classes"
)


def with_outdated_choices(index: StudyIndex) -> StudyIndex:
    """Marks the cells whose settings and epochs the old definition picked."""

    def marked(cell: CellEntry) -> CellEntry:
        is_stale = "validation" in _stale_splits(cell.format, index.datasets[cell.dataset])
        return (
            replace(cell, outdated=_OUTDATED) if is_stale and index.metric == "macro_f1" else cell
        )

    cells, unfinished = (list(map(marked, part)) for part in (index.cells, index.unfinished))
    return replace(index, cells=cells, unfinished=unfinished)


def corrected_scores(runs: Runs, run: Run, dataset: DatasetEntry) -> dict[str, dict[str, Any]]:
    """A trial has no predictions to score again, so a stale macro-F1 of one is None."""
    stale = _stale_splits(run.format, dataset) & run.scores.keys()
    return run.scores | {
        split: {**run.scores[split], "macro_f1": _macro_f1(runs, run, split)} for split in stale
    }


def corrected_checks(checks: pa.Table, run: Run, dataset: DatasetEntry) -> pa.Table:
    if "validation" not in _stale_splits(run.format, dataset):
        return checks
    column = checks.column_names.index("validation_macro_f1")
    return checks.set_column(column, checks.field(column), pa.nulls(len(checks), "f8"))


def _stale_splits(version: int, dataset: DatasetEntry) -> set[str]:
    labels = dataset.labels if version == 1 else {}
    return {split for split in labels if labels["train"].keys() - labels[split]}


def _macro_f1(runs: Runs, run: Run, split: str) -> float | None:
    if PREDICTIONS not in run.files:
        return None
    rows = rows_of_split(runs.table(run, PREDICTIONS), split)
    classes = sorted({*run.classes, *rows["label"].unique().to_pylist()})
    labels, predicted = (label_numbers(rows[name], classes) for name in ("label", "predicted"))
    return score("macro_f1", labels, predicted, classes)

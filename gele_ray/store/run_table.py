"""A study's `runs.parquet`: its index joined with the runs, a row for each trial and seed."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from gele_ray.store.files import DamagedError, checked_parquet, to_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.index import SEEDS_PER_SEARCH, CellEntry, CellKey, StudyIndex
from gele_ray.store.migrations.macro_f1 import corrected_scores
from gele_ray.store.runs import Run, Runs

_COLUMNS = {
    **dict.fromkeys(("run_id", "path", "dataset", "model", "stage"), pa.string()),
    **dict.fromkeys(("trial", "seed"), pa.int64()),
    **dict.fromkeys(("status", "params"), pa.string()),
    "seconds": pa.float64(),
    "best_epoch": pa.int64(),
    **dict.fromkeys(("cause", "device", "settings", "details", "versions"), pa.string()),
}
_PLACE_COLUMNS = dict.fromkeys(CellKey._field_defaults, pa.int64())

Record = dict[str, Any]


def write_run_table(runs: Runs, name: str, index: StudyIndex) -> None:
    runs.folder.write(f"studies/{name}/runs.parquet", to_parquet(run_table(runs, index)))


def read_run_table(folder: Folder, name: str, index: StudyIndex) -> pa.Table:
    """Reads the table. A damaged or outdated one is joined again from the runs."""
    table = checked_parquet(folder.read(f"studies/{name}/runs.parquet"))
    if table is None:
        table = run_table(Runs(folder), index)
    if "damaged" in (statuses := table["status"].to_pylist()):  # a mean without it would mislead
        (lost,) = table.slice(statuses.index("damaged"), 1).to_pylist()
        raise DamagedError(
            f"{folder.shown}/runs/{lost['run_id']}, a run of {lost['model']} on "
            f"{lost['dataset']}, is missing or damaged. Sweep that model again to replace it."
        )
    return table


def _score_columns(index: StudyIndex) -> list[str]:
    splits = [split for dataset in index.datasets.values() for split in dataset.splits]
    scored = dict.fromkeys(["validation", "test", *(s for s in splits if s != "train")])
    return [f"{split}_{kind}" for split in scored for kind in ("accuracy", "macro_f1", "score")]


def run_table(runs: Runs, index: StudyIndex) -> pa.Table:
    rows = [row for cell in index.cells for row in _results(runs, index, cell)]
    finished = {cell.key for cell in index.cells}
    for cell in index.unfinished:
        if cell.key not in finished:  # what it lacks is not trained yet
            rows += [row for row in _results(runs, index, cell) if row["status"] != "damaged"]
        for failure in cell.failures:
            if run := _attempt(runs, failure.path):
                rows.append(_row(run, cell, failure.trial))
    scores = dict.fromkeys(_score_columns(index), pa.float64())
    return pa.Table.from_pylist(rows, pa.schema(_COLUMNS | scores | _PLACE_COLUMNS))


def _results(runs: Runs, index: StudyIndex, cell: CellEntry) -> Iterator[Record]:
    def scored(run_id: str, run: Run | None, trial: int | None) -> Record:
        if run is None:
            return {**cell.key._asdict(), "run_id": run_id, "status": "damaged"}
        row = _row(run, cell, trial)
        for split, scores in corrected_scores(runs, run, index.datasets[cell.dataset]).items():
            row[f"{split}_accuracy"] = scores["accuracy"]
            row[f"{split}_macro_f1"] = scores["macro_f1"]
            # A trial keeps the score that steered its search.
            row[f"{split}_score"] = (scores if trial is None else run.scores[split])[run.metric]
        return row

    for number, trial in enumerate(cell.trials):
        if trial.pruned:
            run = (whole := _attempt(runs, trial.pruned["path"])) and replace(whole, **trial.pruned)
        else:
            run = runs.find(trial.run_id)
        yield scored(trial.run_id, run, number)
    for trial in cell.promoted:
        row = scored(trial.run_id, runs.find(trial.run_id), None)
        yield {**row, "stage": "rung", "params": json.dumps(trial.params)}
    first = cell.search * SEEDS_PER_SEARCH + 1
    for seed, run_id in enumerate(cell.finals, first):  # one run may stand for several
        yield {**scored(run_id, runs.find(run_id), None), "seed": seed}
    for run_id in dict.fromkeys(cell.refits):
        row = scored(run_id, runs.find(run_id), None)
        unseen = {name: value for name, value in row.items() if not name.startswith("validation_")}
        yield {**unseen, "stage": "refit"}


def _attempt(runs: Runs, path: str) -> Run | None:
    try:
        return runs.attempt(path)
    except DamagedError:
        return None


def _row(run: Run, cell: CellEntry, trial: int | None) -> Record:
    params = cell.chosen if trial is None else cell.trials[trial].params
    row = {name: getattr(run, name, None) for name in _COLUMNS}
    row.update({name: json.dumps(row[name]) for name in ("settings", "details", "versions")})
    return {**row, **cell.key._asdict(), "trial": trial, "params": json.dumps(params)}

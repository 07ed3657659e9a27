"""The report's appendix: tables of search spaces, budgets, compute, data, versions and settings."""

import json
from pathlib import PurePath
from typing import Any

import polars as pl

from gele_ray.common import units
from gele_ray.models.spaces import from_described, in_words, size
from gele_ray.report.table import Column, Entry, Table
from gele_ray.results.row_titles import resolved_row
from gele_ray.results.stored import StudyResults

_LONG_COLUMNS = ("Space", "Settings", "Cause")


def _table(
    caption: str, titles: str, rows: list[list[Entry]], right: int = 0, *notes: str
) -> Table:
    """Makes a table from comma-separated titles. The last `right` columns are right-aligned."""
    names = titles.split(", ")
    columns = [
        Column(name, right=i >= len(names) - right, wrap=name in _LONG_COLUMNS)
        for i, name in enumerate(names)
    ]
    return Table(caption, columns, rows, notes)


def _settings(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def lost_runs(results: StudyResults) -> Table | None:
    lost = results.runs.filter(pl.col("status").is_in(["failed", "diverged"]))
    rows: list[list[Entry]] = [
        [
            results.title(run["dataset"]),
            run["model"],
            f"seed {run['seed']}" if run["trial"] is None else f"trial {run['trial']}",
            run["status"],
            (run["cause"] or "")[:500],
            run["path"],
        ]
        for run in lost.iter_rows(named=True)
    ]
    note = (
        "A run that diverged is a result: as a seed, it is scored as always answering the "
        "commonest class. One that failed is tried again by the next sweep."
    )
    titles = "Dataset, Model, Run, Status, Cause, Folder"
    return _table("Runs that diverged or failed.", titles, rows, 0, note) if rows else None


def spaces(results: StudyResults) -> Table:
    models: dict[str, list[str]] = {}
    for name, about in results.index.models.items():
        models.setdefault(in_words(about.space), []).append(name)
    rows: list[list[Entry]] = [[", ".join(names), space] for space, names in models.items()]
    return _table("Search spaces.", "Models, Space", rows)


def budgets(results: StudyResults) -> Table:
    rows: list[list[Entry]] = []
    for dataset in results.datasets:
        places = ((dataset, model) for model in results.of_kind("trained"))
        cells = [cell for place in places for cell in results.cells_by_place.get(place, [])]
        most_trials = max((cell.budget.trials for cell in cells), default=0)
        most_seeds = max((cell.budget.seeds for cell in cells), default=0)
        for cell in cells:
            model, space = cell.model, results.index.models[cell.model].space
            in_fold = pl.col("fold").eq_missing(cell.fold)
            place = {"dataset": dataset, "model": model, "search": cell.search}
            runs = results.runs.filter(pl.col("status") != "failed", in_fold, **place)
            if cell.fold is not None:
                model += f", fold {cell.fold}"
            if results.searches(dataset, cell.model) > 1:
                model += f", search {cell.search}"
            trials, seeds = (len(runs.filter(stage=stage)) for stage in ("search", "final"))
            whole = space and trials == size(from_described(space))
            unequal = cell.budget.seeds < most_seeds
            unequal |= bool(space) and not whole and cell.budget.trials < most_trials
            flags = {
                "UNEQUAL: less than another model": unequal,
                "whole space tried": whole,
                "nothing to tune": not space and most_trials,
                "successive halving": cell.rungs,
                "dropped": cell.dropped,
                "to confirm a difference": cell.confirmation.searches and cell.search,
                "unfinished": seeds < cell.seeds and not cell.dropped,
            }
            chosen = None if cell.chosen is None else _settings(cell.chosen) or "as written"
            remark = "; ".join(flag for flag, holds in flags.items() if holds)
            rows.append([results.title(dataset), model, chosen, remark, str(trials), str(seeds)])
    titles = "Dataset, Model, Chosen on validation, Budget, Trials, Seeds"
    return _table("Chosen values and budgets.", titles, rows, 2)


def full_settings(results: StudyResults) -> Table:
    rows: list[list[Entry]] = []
    for dataset, model in results.trained_places:
        about = results.index.models[model]
        used = results.settings(dataset, model)
        shown = {k: v for k, v in resolved_row(about, used).settings.items() if v is not None}
        weights = {"pretrained": PurePath(about.pretrained).name} if about.pretrained else {}
        rows.append([results.title(dataset), model, _settings({**weights, **shown})])
    return _table("Every setting of the final runs.", "Dataset, Model, Settings", rows)


def compute(results: StudyResults) -> Table:
    rows: list[list[Entry]] = []
    by_place = results.runs.partition_by("dataset", "model", as_dict=True)
    for (dataset, model), runs in by_place.items():
        parameters = results.detail(dataset, model, "parameters")
        seconds = [
            float(runs.filter(pl.col("stage").is_in(stages)).unique("path")["seconds"].sum())
            for stages in (["search", "rung"], ["final", "refit"])
        ]
        devices = ", ".join(sorted(runs["device"].unique()))
        count = None if parameters is None else f"{parameters:,.0f}"
        rows.append([results.title(dataset), model, devices, count, *map(units.duration, seconds)])
    distinct = results.runs.unique("run_id", maintain_order=True)
    spent = units.duration(float(distinct["seconds"].sum()))
    total = (
        f"{units.plural(len(distinct), 'run')} took {spent} "
        "of worker time, without the cached tokenizing and encoding."
    )
    titles = "Dataset, Model, Device, Parameters, Search, Finals"
    return _table(
        "Compute.", titles, rows, 3, total, "A frozen sentence encoder's parameters are left out."
    )


def versions(results: StudyResults) -> Table:
    seen: dict[str, set[str]] = {}
    for text in results.runs["versions"].unique():
        for package, version in json.loads(text).items():
            seen.setdefault(package, set()).add(version)
    rows: list[list[Entry]] = [[name, ", ".join(sorted(seen[name]))] for name in sorted(seen)]
    return _table("What trained the runs.", "Part, Version", rows)


def data(results: StudyResults) -> Table:
    rows: list[list[Entry]] = []
    notes = [
        "Lengths are in words and punctuation marks. A hash covers a split's texts and labels."
    ]
    for dataset in results.datasets:
        about = results.index.datasets[dataset]
        notes += map(str, about.notes)
        for name, split in about.splits.items():
            numbers = [
                f"{split.rows:,}",
                str(len(split.labels)),
                *(f"{count(split.labels.values(), default=0):,}" for count in (min, max)),
                f"{split.mean_words:.0f}",
                *(f"{split.length_percentiles[share]:,}" for share in (50, 95)),
            ]
            rows.append([about.title, name, split.fingerprint, *numbers])
    titles = "Rows, Classes, Smallest class, Largest class, Mean length, Median, 95th percentile"
    return _table("Data.", f"Dataset, Split, Hash, {titles}", rows, 7, *notes)


def appendix(results: StudyResults) -> dict[str, Table | None]:
    """Returns the tables by their files' names; None for one without rows."""
    parts = {"spaces": spaces, "chosen": budgets, "compute": compute, "data": data}
    parts |= {"versions": versions, "settings": full_settings}
    tables = {name: part(results) for name, part in parts.items()}
    return {name: table if table.rows else None for name, table in tables.items()}

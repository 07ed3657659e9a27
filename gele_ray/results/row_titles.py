"""What a report calls the rows of a grid, and in what else than their factors they differ."""

from dataclasses import replace
from typing import Any

import polars as pl

from gele_ray.common.errors import unknown
from gele_ray.results.stored import StudyResults
from gele_ray.stats.factors import ResolvedRow, confounds, row_title
from gele_ray.store.index import CellEntry, RowEntry


def row_titles(results: StudyResults) -> dict[str, str]:
    """What a report calls each row, by its name."""
    titles = {name: name for name in results.models}
    for name, levels in results.index.factors.levels.items():
        title = row_title(name, levels, trained_settings(results, name).values())
        titles[name] = name if title in titles.values() else title
    return titles


def row_named(results: StudyResults, given: str) -> str:
    """Returns the name of the row that has this name or title."""
    names = {title: name for name, title in row_titles(results).items()}
    if given not in results.models and given not in names:
        raise unknown("model", given, results.models)
    return given if given in results.models else names[given]


def titled(results: StudyResults) -> StudyResults:
    """Returns the results with each row's name replaced by its display title."""
    titles, index = row_titles(results), results.index

    def titled_cell(cell: CellEntry) -> CellEntry:
        members = {titles[name]: share for name, share in cell.members.items()}
        more = [titles[name] for name in cell.members_with_validation]
        return replace(
            cell, model=titles[cell.model], members=members, members_with_validation=more
        )

    levels = {titles[name]: row_levels for name, row_levels in index.factors.levels.items()}
    titled = replace(
        index,
        models={titles[name]: row for name, row in index.models.items()},
        comparisons=[(titles[model], titles[baseline]) for model, baseline in index.comparisons],
        leader=index.leader and titles[index.leader],
        factors=replace(index.factors, levels=levels),
        cells=list(map(titled_cell, index.cells)),
        unfinished=list(map(titled_cell, index.unfinished)),
    )
    runs = results.runs.with_columns(pl.col("model").replace(titles))
    return replace(results, index=titled, runs=runs)


def trained_settings(results: StudyResults, model: str) -> dict[str, dict[str, Any]]:
    """Returns the model's final settings on each dataset where it has a score."""
    datasets = [dataset for dataset in results.datasets if model in results.scored(dataset)]
    return {dataset: results.settings(dataset, model) for dataset in datasets}


def confound_warnings(results: StudyResults) -> list[str]:
    grid = results.index.factors
    trained = {name: trained_settings(results, name) for name in grid.levels}
    found = []
    for dataset in results.datasets:
        rows = {
            name: resolved_row(results.index.models[name], settings[dataset])
            for name, settings in trained.items()
            if dataset in settings
        }
        found += confounds(grid.levels, grid.names, rows)
    return list(dict.fromkeys(found))


def resolved_row(row: RowEntry, settings: dict[str, Any]) -> ResolvedRow:
    """Returns the row with these resolved settings, without those that it ignores."""
    used = {name: value for name, value in settings.items() if name not in row.unused}
    return ResolvedRow(
        {**used, "preprocess": row.preprocess, "train_rows": row.train_rows, "adapt": row.adapt},
        row.space,
        row.code,
    )

"""The table of how far a model's repeated searches differ."""

import json

import polars as pl

from gele_ray.report.formats.table import Column, Entry, Table, points
from gele_ray.results.search_luck import depends_on_luck
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_title


def searches_table(results: StudyResults) -> Table | None:
    rows: list[list[Entry]] = []
    for dataset, model in results.cells_by_place:
        if results.searches(dataset, model) > 1 and depends_on_luck(results, dataset, model):
            seeds = results.seed_scores(dataset, model)
            means = (
                100 * seeds.group_by("search").agg(mean=pl.mean("test_score"))["mean"].to_numpy()
            )
            figures = map(points, (means.min(), means.max(), means.std(ddof=1)))
            names = [results.title(dataset), model]
            rows.append([*names, str(len(means)), *figures, _chosen(results, dataset, model)])
    columns = [
        Column("Dataset"),
        Column("Model"),
        *(Column(title, right=True) for title in ("Searches", "Lowest", "Highest", "s.d.")),
        Column("Chosen settings", wrap=True),
    ]
    caption = f"How far the searches' winners differ in test {metric_title(results.metric)} (%)."
    note = "Each winner's score is the mean of its own seeds, so seed luck is part of the spread."
    table = Table(caption, columns, rows, [note])
    return table.without("Dataset", when=len(results.datasets) == 1) if rows else None


def _chosen(results: StudyResults, dataset: str, model: str) -> str:
    """Describes the range of each setting over the winners."""
    winners, parts = list(map(json.loads, results.finals(dataset, model)["params"])), []
    for name in winners[0]:
        values = [winner[name] for winner in winners]
        if all(isinstance(value, float) for value in values):
            ends = dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values)))
            parts.append(f"{name} {' to '.join(ends)}")
        else:
            parts.append(f"{name} {' or '.join(dict.fromkeys(map(str, values)))}")
    return "; ".join(parts)

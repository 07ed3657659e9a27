"""What a study's searches show: their trials, which setting mattered, limits that bind, and how
far repeated searches differ."""

import json
from dataclasses import dataclass

import polars as pl

from gele_ray.common.units import duration, listed
from gele_ray.models.spaces import Choice, settings_in_words, value_in_words
from gele_ray.report.table import Column, Entry, Table, number_columns, percent, points
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import (
    RowSearch,
    depends_on_luck,
    edges_reached,
    peaks_in_its_last_epoch,
)
from gele_ray.search.importance import trials_needed
from gele_ray.stats.metrics import metric_of

NAMED_UP_TO = 6
MOST_TICKS, LONGEST_TICK = 6, 14

Point = tuple[float, float]  # each from 0 to 1


def _what_mattered(search: RowSearch) -> str:
    if len(search.space) == 1:
        return f"Only {next(iter(search.space))} was searched."
    if len(search.trials) < (needed := trials_needed(search.space)):
        return f"To tell which setting mattered takes {needed} trials."
    if (found := search.importance) is None:
        return "All trials scored the same."
    shares = listed(f"{setting} {share:.0%}" for setting, share in found.shares.items())
    if found.standing_out:
        return f"{found.standing_out} mattered most. Importance by PED-ANOVA: {shares}."
    return f"No setting stands out from luck. Importance by PED-ANOVA: {shares}."


def _limits_reached(results: StudyResults, dataset: str, models: list[str]) -> list[str]:
    """Names the rows whose best value is at the edge of its range, or best epoch is the last."""
    edges = [
        f"{model} ({settings_in_words(found)})"
        for model in models
        if (found := edges_reached(results, dataset, model))
    ]
    sentences = []
    if edges:
        rows = listed(edges, NAMED_UP_TO)
        sentences.append(f"The best value is at an edge of the range for {rows}: try a wider one.")
    if unfinished := [m for m in models if peaks_in_its_last_epoch(results, dataset, m)]:
        rows = listed(unfinished, NAMED_UP_TO)
        sentences.append(f"The best epoch is the last for {rows}: try a larger max_epochs.")
    return sentences


def tuning_sentences(results: StudyResults, dataset: str, searches: list[RowSearch]) -> list[str]:
    rows: dict[str, list[str]] = {}
    for search in searches:
        if search.dataset == dataset and search.importance and search.importance.standing_out:
            rows.setdefault(search.importance.standing_out, []).append(search.model)
    return [
        *(f"For {listed(names, NAMED_UP_TO)}, {s} mattered most." for s, names in rows.items()),
        *_limits_reached(results, dataset, results.trained(dataset)),
    ]


def _trial_table(search: RowSearch) -> Table:
    results, rows = search.results, list[list[Entry]]()
    for trial, params in zip(search.trials.iter_rows(named=True), search.params, strict=True):
        score, remark = trial["validation_score"], trial["status"]
        if remark == "done":
            remark = "chosen" if params == search.chosen else ""
        rows.append(
            [
                str(trial["trial"]),
                *(value_in_words(params[setting]) for setting in search.space),
                percent(score),
                trial["best_epoch"] and str(trial["best_epoch"]),
                duration(trial["seconds"]),
                remark,
            ]
        )
    columns = number_columns("Trial", *search.space, "Validation", "Best epoch", "Time")
    columns.append(Column(""))
    cells, notes = results.cells_by_place[search.dataset, search.model], []
    if len(cells) > 1:
        notes.append(f"This is the first of its {len(cells)} searches.")
    if cells[0].rungs:
        notes.append(f"The trials trained on {cells[0].rungs[0]:,} rows, in halving's first round.")
    metric = metric_of(results.index.metric).heading
    caption = f"The trials of {search.model}{results.where(search.dataset)}: {metric}."
    return Table(caption, columns, rows, notes).without("Best epoch", when=not search.has_epochs)


def searches_table(results: StudyResults) -> Table | None:
    """How far each model's repeated searches differ."""
    rows: list[list[Entry]] = []
    for dataset, model in results.cells_by_place:
        if results.searches(dataset, model) > 1 and depends_on_luck(results, dataset, model):
            searches = results.seed_scores(dataset, model).group_by("search")
            means = 100 * searches.agg(mean=pl.mean("test_score"))["mean"].to_numpy()
            figures = map(points, (means.min(), means.max(), means.std(ddof=1)))
            names = [results.title(dataset), model]
            rows.append([*names, str(len(means)), *figures, _chosen(results, dataset, model)])
    columns = [
        *map(Column, ("Dataset", "Model")),
        *number_columns("Searches", "Lowest", "Highest", "s.d."),
        Column("Chosen settings", wrap=True),
    ]
    caption = f"How far the searches' winners differ in test {results.metric_heading}."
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


@dataclass(frozen=True)
class Plot:
    """Validation scores against `axis`, with a line for each trial; it may have only one point.

    The page's template writes it as SVG. A large study has hundreds, and matplotlib would take
    longer over them than over all the rest.
    """

    axis: str
    ticks: list[tuple[float, str]]
    lowest: str
    highest: str
    lines: list[list[Point]]
    chosen: int | None


@dataclass(frozen=True)
class SearchSection:
    """The page's part on one search."""

    title: str
    sentences: list[str]
    plots: list[Plot]
    table: Table

    @classmethod
    def of(cls, search: RowSearch) -> "SearchSection":
        results, plots = search.results, [_against(search, name) for name in search.space]
        if search.has_epochs and any(curves := search.curves()):
            plots.append(_over_time(search, curves))
        limits = _limits_reached(results, search.dataset, [search.model])
        title = search.model + results.where(search.dataset)
        return cls(title, [_what_mattered(search), *limits], plots, _trial_table(search))


def _against(search: RowSearch, setting: str) -> Plot:
    dimension = search.space[setting]
    if isinstance(dimension, Choice):
        values = dimension.values
        labelled = values if len(values) <= MOST_TICKS else [values[0], values[-1]]
    else:
        labelled = [dimension.low, dimension.high]
    ticks = [(dimension.position(v), value_in_words(v)[:LONGEST_TICK]) for v in labelled]
    trials = zip(search.params, search.scores, search.trials["status"], strict=True)
    lines = [
        [(dimension.position(params[setting]), score)] if status != "diverged" else []
        for params, score, status in trials
    ]
    scale = ", log scale" if getattr(dimension, "log", False) else ""
    return _plot(search, setting + scale, ticks, lines)


def _over_time(search: RowSearch, curves: list[list[float]]) -> Plot:
    checks = max(2, *map(len, curves))
    lines = [[(n / (checks - 1), score) for n, score in enumerate(curve)] for curve in curves]
    return _plot(search, "check during training", [(0, "1"), (1, str(checks))], lines)


def _plot(
    search: RowSearch, axis: str, ticks: list[tuple[float, str]], lines: list[list[Point]]
) -> Plot:
    scores = [score for line in lines for _, score in line] or [0]
    low, high = min(scores), max(scores)
    scaled = [[(x, (score - low) / ((high - low) or 1)) for x, score in line] for line in lines]
    chosen = search.params.index(search.chosen) if search.chosen in search.params else None
    return Plot(axis, ticks, points(100 * low), points(100 * high), scaled, chosen)

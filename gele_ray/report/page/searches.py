"""The page's part on each search. Its small plots are written as SVG by the template, as a large
study has hundreds, and matplotlib would take longer over them than over all the rest."""

from dataclasses import dataclass, field

from gele_ray.models.spaces import Choice, value_in_words
from gele_ray.report.formats.table import Table, points
from gele_ray.report.tuning import limits_reached, trial_table, what_mattered
from gele_ray.results.trials import RowSearch

MOST_TICKS, LONGEST_TICK = 6, 14

Point = tuple[float, float]  # each from 0 to 1


@dataclass(frozen=True)
class Plot:
    """Validation scores against `axis`, with a line for each trial; it may have only one point."""

    axis: str
    ticks: list[tuple[float, str]]
    lowest: str
    highest: str
    lines: list[list[Point]] = field(default_factory=list)
    chosen: int | None = None


@dataclass(frozen=True)
class SearchSection:
    title: str
    sentences: list[str]
    plots: list[Plot]
    table: Table

    @classmethod
    def of(cls, search: RowSearch) -> "SearchSection":
        results, plots = search.results, [_against(search, name) for name in search.space]
        if search.has_epochs and any(curves := search.curves()):
            plots.append(_over_time(search, curves))
        limits = limits_reached(results, search.dataset, [search.model])
        title = search.model + results.where(search.dataset)
        return cls(title, [what_mattered(search), *limits], plots, trial_table(search))


def _against(search: RowSearch, setting: str) -> Plot:
    dimension = search.space[setting]
    if isinstance(dimension, Choice):
        values = dimension.values
        labelled = values if len(values) <= MOST_TICKS else [values[0], values[-1]]
    else:
        labelled = [dimension.low, dimension.high]
    ticks = [(dimension.position(v), value_in_words(v)[:LONGEST_TICK]) for v in labelled]
    lines = [
        [(dimension.position(params[setting]), score)] if status != "diverged" else []
        for params, score, status in zip(
            search.params, search.scores, search.trials["status"], strict=True
        )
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

"""Figures of error against coverage, and of the score over time."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from gele_ray.report.figures import canvas
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.errors import ErrorAnalysis

MOST_MODELS, MOST_DATASETS, POINTS = 7, 3, 200
LEAST_ANSWERED = 0.05  # below it, one error is a spike

Lines = dict[str, dict[str, pl.DataFrame]]  # by dataset and model: x and y


def coverage(study: Comparisons, analyses: list[ErrorAnalysis]) -> Figure | None:
    lines: Lines = {}
    for errors, model in _best_models(analyses):
        curve = errors.coverage(model).filter(pl.col("answered") >= LEAST_ANSWERED).reverse()
        if len(curve) > 1:
            shown = curve.gather_every(1 + len(curve) // POINTS).select("answered", "error")
            lines.setdefault(errors.dataset, {})[model] = shown * 100
    return _figure(study, lines, "test texts answered (%)", "error on those (%)", marker="")


def over_time(study: Comparisons, analyses: list[ErrorAnalysis]) -> Figure | None:
    lines: Lines = {}
    middle = pl.col("first") + (pl.col("last") - pl.col("first")) / 2
    for errors, model in _best_models(analyses):
        if errors.has_dates:
            periods = errors.dates(model).select(middle, 100 * pl.col("score"))
            lines.setdefault(errors.dataset, {})[model] = periods
    figure = _figure(study, lines, "", canvas.axis_title(study.results, "test"))
    for panel in figure.axes if figure else ():
        locator = AutoDateLocator(maxticks=7)  # type: ignore[no-untyped-call]
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return figure


def _best_models(analyses: list[ErrorAnalysis]) -> Iterator[tuple[ErrorAnalysis, str]]:
    for errors in analyses[:MOST_DATASETS]:
        left = list(errors.models)
        for _ in range(MOST_MODELS):
            if best := errors.results.best(errors.dataset, left):
                left.remove(best)
                yield errors, best


def _figure(study: Comparisons, lines: Lines, x: str, y: str, **changes: str) -> Figure | None:
    if not lines:
        return None
    figure, axes = canvas.panels([study.results.title(dataset) for dataset in lines], 2.2)
    drawn = [m for m in study.results.models if any(m in by_model for by_model in lines.values())]
    styles: dict[str, Any] = {m: canvas.style_of(study.results, m) | changes for m in drawn}
    for panel, by_model in zip(axes, lines.values(), strict=True):
        for model, line in by_model.items():
            panel.plot(*(column.to_numpy() for column in line), **styles[model])
        panel.set(xlabel=x, ylabel=y)
    canvas.legend(figure, styles)
    return figure

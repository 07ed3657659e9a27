"""Figures of training and tuning: learning curves, search budget and importance of settings."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gele_ray.report.figures import canvas
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import RowSearch
from gele_ray.stats import tuning


def learning_curves(results: StudyResults) -> Figure | None:
    curves = {}
    for dataset in results.datasets:
        for model in results.trained(dataset):
            rows = results.index.training_rows(dataset, model)
            if not (seeds := list(filter(len, results.files(dataset, model, "epochs.parquet")))):
                continue  # all diverged
            checks = min(map(len, seeds))
            scores = 100 * np.array([seed["validation_score"][:checks] for seed in seeds])
            curves[dataset, model] = seeds[0]["examples"][:checks].to_numpy() / rows, scores
    if all(len(epochs) < 2 for epochs, _ in curves.values()):
        return None
    datasets = list(dict.fromkeys(dataset for dataset, _ in curves))
    figure, axes = canvas.panels([results.title(dataset) for dataset in datasets], 2.3)
    styles = {model: canvas.style_of(results, model) for _, model in curves}
    for (dataset, model), (epochs, scores) in curves.items():
        panel, style = axes[datasets.index(dataset)], styles[model]
        panel.set(xlabel="epoch", ylabel=canvas.axis_title(results, "validation"))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(epochs) == 1:  # fitted in one step
            panel.axhline(
                scores.mean(), color=style["color"], linestyle=style["linestyle"], alpha=0.7
            )
        panel.fill_between(
            epochs, scores.min(0), scores.max(0), color=style["color"], alpha=0.08, lw=0
        )
        panel.plot(epochs, scores.mean(0), **style, markersize=2.5, markevery=len(epochs) // 15 + 1)
    canvas.legend(figure, styles)
    return figure


def tuning_budget(results: StudyResults, searches: list[RowSearch]) -> Figure | None:
    if not (datasets := list(dict.fromkeys(search.dataset for search in searches))):
        return None
    figure, axes = canvas.panels([results.title(dataset) for dataset in datasets], 2.3)
    styles = {}
    for panel, dataset in zip(axes, datasets, strict=True):
        panel.set(xlabel="trials", ylabel=canvas.axis_title(results, "best validation"))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        for search in (search for search in searches if search.dataset == dataset):
            model, best = search.model, 100 * tuning.expected_best(search.scores)
            styles[model] = canvas.style_of(results, model)
            budgets = np.arange(len(best)) + 1
            panel.plot(
                budgets, best, **styles[model], markersize=2.5, markevery=len(best) // 21 + 1
            )
    canvas.legend(figure, styles)
    return figure


def importances(results: StudyResults, searches: list[RowSearch]) -> Figure | None:
    shares = {
        (search.dataset, search.model, setting): share
        for search in searches
        if search.importance
        for setting, share in search.importance.shares.items()
    }
    if not shares:
        return None
    datasets, present, settings = (list(dict.fromkeys(part)) for part in zip(*shares, strict=True))
    models = [model for model in results.models if model in present]
    titles = [results.title(dataset) for dataset in datasets]
    figure, axes = canvas.panels(titles, canvas.rows_height(len(models)), shared_rows=True)
    crowded = len(settings) * min(len(datasets), 3) > 8
    for panel, dataset in zip(axes, datasets, strict=True):
        grid = np.array([[shares.get((dataset, m, s), np.nan) for s in settings] for m in models])
        edges = [np.arange(size + 1) - 0.5 for size in grid.shape]
        panel.grid(False)
        panel.pcolormesh(edges[1], edges[0], grid, cmap="Blues", vmin=0, vmax=1, ec="white", lw=1)
        canvas.name_rows(panel, models)
        panel.set_xticks(range(len(settings)), settings, rotation=30 * crowded)
        panel.tick_params(length=0)
        panel.spines["bottom"].set_visible(False)
        for row, column in np.argwhere(~np.isnan(grid)):
            share = grid[row, column]
            colour = "white" if share > 0.55 else canvas.INK
            panel.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, size=7)
    return figure

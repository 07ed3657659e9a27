"""Figures of a stored study. Each function returns None if the study has nothing to show in it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.report import canvas
from gele_ray.report.errors import Confusion, has_a_matrix
from gele_ray.report.selection import Selection
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.errors import ErrorAnalysis
from gele_ray.results.findings import Finding
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import RowSearch
from gele_ray.stats.metrics import metric_of
from gele_ray.stats.tuning import expected_best
from gele_ray.store.runs import EPOCHS
from gele_ray.store.studies import safe_study_name

_VERDICT_STYLES = {
    "better": {"color": canvas.BLUE, "marker": "o"},
    "worse": {"color": canvas.RED, "marker": "s"},
    "ahead as tuned here": {"color": canvas.SKY, "marker": "o", "markerfacecolor": "white"},
    "behind as tuned here": {"color": canvas.ORANGE, "marker": "s", "markerfacecolor": "white"},
    "no evidence": {"color": canvas.GREY, "marker": "o", "markerfacecolor": "white"},
    "no verdict": {"color": canvas.GREY, "marker": "x", "linestyle": ""},
}
MOST_MODELS, MOST_DATASETS, POINTS = 7, 3, 200
LEAST_ANSWERED = 0.05  # below it, one error is a spike
MOST_CLASSES, MOST_NUMBERED = 200, 20  # in a confusion matrix
AXES_POINTS = 380  # of a large matrix, within which every name must find a line

Lines = dict[str, dict[str, pl.DataFrame]]  # by dataset and model: x and y


def drawings(study: Comparisons) -> dict[str, Callable[[], Figure | None]]:
    """Returns what draws each figure, by the figure's name."""
    results = study.results
    return {
        "speed": partial(speed_and_size, results),
        "train_sizes": partial(train_sizes, study),
        "ranks": partial(ranks, study),
        "differences": partial(differences, results, study.verdicts),
        "effects": partial(differences, results, study.effects),
        "coverage": partial(coverage, study),
        "precision_recall": partial(precision_recall, study),
        "over_time": partial(over_time, study),
        "domains": partial(domains, results),
        "learning_curves": partial(learning_curves, results),
        "tuning_budget": partial(tuning_budget, results, study.searches),
        "importance": partial(importances, results, study.searches),
        "cost": partial(cost, results),
    }


def differences(results: StudyResults, findings: Sequence[Finding]) -> Figure | None:
    shown = [finding for finding in findings if finding.verdict.difference is not None]
    if not shown:
        return None
    places = list(dict.fromkeys((finding.dataset, finding.measure) for finding in shown))
    rows = list(dict.fromkeys((f.question.subject, f.question.against) for f in shown))
    several = len({dataset for dataset, _ in places}) > 1
    titles = [f"{results.title(d)}, {m.title}" if several else m.title for d, m in places]
    figure, axes = canvas.panels(titles, canvas.rows_height(len(rows)), shared_rows=True)
    for panel, (_, measure) in zip(axes, places, strict=True):
        canvas.name_rows(panel, [f"{subject} vs {against}" for subject, against in rows])
        panel.axvline(0, color=canvas.INK, linewidth=0.7)
        panel.set_xlabel("points; lower is better" if measure.drop else "difference (points)")
    for finding in shown:
        panel, verdict = axes[places.index((finding.dataset, finding.measure))], finding.verdict
        row = rows.index((finding.question.subject, finding.question.against))
        style = _VERDICT_STYLES[verdict.word]
        if verdict.low is not None and verdict.high is not None:
            panel.plot([100 * verdict.low, 100 * verdict.high], [row, row], color=style["color"])
        panel.plot(100 * (verdict.difference or 0), row, **style)  # type: ignore[arg-type]
    words = {finding.verdict.word for finding in shown}
    canvas.legend(figure, {word: style for word, style in _VERDICT_STYLES.items() if word in words})
    return figure


def domains(results: StudyResults) -> Figure | None:
    places = [(d, split) for d in results.scored_datasets for split in results.test_splits(d)[1:]]
    models = [m for m in results.models if any(m in results.scored(d) for d, _ in places)]
    if not models:
        return None
    titles = [f"{results.title(dataset)}: test and {split}" for dataset, split in places]
    figure, axes = canvas.panels(titles, canvas.rows_height(len(models)) + 0.2, shared_rows=True)
    styles = {
        "in domain": {"color": canvas.BLUE, "marker": "o", "linestyle": ""},
        "other domain": {"color": canvas.ORANGE, "marker": "D", "linestyle": ""},
    }
    for panel, (dataset, split) in zip(axes, places, strict=True):
        canvas.name_rows(panel, models)
        panel.set_xlabel(canvas.axis_title(results, ""))
        for model in results.scored(dataset):
            row, finals = models.index(model), results.seed_scores(dataset, model)
            seeds = [100 * finals[f"{name}_score"].to_numpy() for name in ("test", split)]
            panel.plot([s.mean() for s in seeds], [row, row], color=canvas.RULE, linewidth=3)
            for scores, style in zip(seeds, styles.values(), strict=True):
                panel.plot(
                    scores, [row] * len(scores), "|", color=style["color"], markersize=7, alpha=0.6
                )
                panel.plot(scores.mean(), row, **style)  # type: ignore[arg-type]
    canvas.legend(figure, styles)
    return figure


def cost(results: StudyResults) -> Figure | None:
    panels = []
    for dataset in results.datasets:
        if seconds := {m: max(results.seconds(dataset, m), 0.01) for m in results.trained(dataset)}:
            title = results.title(dataset)
            panels.append(_Panel(title, dataset, "seconds to train one run", seconds))
    return _scores_against(results, panels)


def speed_and_size(results: StudyResults) -> Figure | None:
    panels = []
    for dataset in results.datasets[:MOST_DATASETS]:
        if found := results.speeds(dataset):
            title = f"{results.title(dataset)}: " if len(results.datasets) > 1 else ""
            rates = {model: speed.texts_per_second for model, speed in found.items()}
            sizes = {model: speed.bytes / 1e6 for model, speed in found.items()}
            panels.append(_Panel(f"{title}Speed", dataset, "texts a second on one core", rates))
            panels.append(_Panel(f"{title}Size", dataset, "megabytes", sizes))
    return _scores_against(results, panels)


class _Panel(NamedTuple):
    title: str
    dataset: str
    axis: str
    values: dict[str, float]  # by model


def _scores_against(results: StudyResults, panels: list[_Panel]) -> Figure | None:
    """Plots each model's test score, with its seeds' range, against a value on a log scale."""
    if not panels:
        return None
    figure, axes = canvas.panels([panel.title for panel in panels], 2.3)
    styles = {}
    for panel, (_, dataset, axis, values) in zip(axes, panels, strict=True):
        panel.set(xscale="log", xlabel=axis, ylabel=canvas.axis_title(results, "test"))
        least, most = min(values.values()), max(values.values())
        panel.set_xlim(least / 1.7, most * 1.7)
        for model, value in values.items():
            scores = 100 * results.seed_scores(dataset, model)["test_score"].to_numpy()
            styles[model] = {**canvas.style_of(results, model), "linestyle": ""}
            panel.vlines(value, scores.min(), scores.max(), styles[model]["color"], linewidth=0.7)
            panel.plot(value, scores.mean(), **styles[model], markersize=5)
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 30 * least else (1,)))
        panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        panel.xaxis.set_minor_formatter(NullFormatter())
    canvas.legend(figure, styles)
    return figure


def ranks(study: Comparisons) -> Figure | None:
    """The critical-difference figure."""
    if (found := study.across_datasets) is None:
        return None
    means, critical = found.ranking.mean_ranks, found.ranking.critical_difference
    title = f"{len(found.scores)} datasets; the critical difference is {critical:.2f}"
    figure, (panel,) = canvas.panels([title], canvas.rows_height(len(means)) + 0.2)
    canvas.name_rows(panel, found.models)
    panel.set(xlabel="mean rank (1 is the best)", xlim=(0.7, len(means) + 0.3))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    joined = -1
    for first, rank in enumerate(means):
        last = max(row for row in range(len(means)) if not found.ranking.differ(first, row))
        if last > max(joined, first):
            panel.plot([rank, means[last]], [first, first], color=canvas.SKY, linewidth=4)
            panel.vlines(means[first : last + 1], first, range(first, last + 1), canvas.SKY, lw=0.6)
            joined = last
    panel.plot(means, range(len(means)), "o", color=canvas.INK)
    return figure


def train_sizes(study: Comparisons) -> Figure | None:
    results = study.results
    found = {name: drawn for name in results.datasets if (drawn := study.size_curves(name))}
    if not found:
        return None
    figure, axes = canvas.panels([results.title(dataset) for dataset in found], 2.6)
    styles = {model: canvas.style_of(results, model) for drawn in found.values() for model in drawn}
    for panel, by_model in zip(axes, found.values(), strict=True):
        panel.set(xscale="log", xlabel="training rows", ylabel=canvas.axis_title(results, "test"))
        for model, curve in by_model.items():
            sizes, scores = [p.rows for p in curve], [100 * p.score for p in curve]
            errors = [100 * (point.error or 0) for point in curve]
            panel.errorbar(sizes, scores, errors, elinewidth=0.7, capsize=2, **styles[model])
        ticks = sorted({point.rows for curve in by_model.values() for point in curve})
        panel.set_xticks(ticks, [f"{size:,}" for size in ticks])
        panel.xaxis.set_minor_locator(NullLocator())
    canvas.legend(figure, styles)
    return figure


def coverage(study: Comparisons) -> Figure | None:
    lines: Lines = {}
    for errors, model in _best_models(study):
        curve = errors.coverage(model).filter(pl.col("answered") >= LEAST_ANSWERED).reverse()
        if len(curve) > 1:
            shown = curve.gather_every(1 + len(curve) // POINTS).select("answered", "error")
            lines.setdefault(errors.dataset, {})[model] = shown * 100
    return _line_figure(study, lines, "test texts answered (%)", "error on those (%)", marker="")


def precision_recall(study: Comparisons) -> Figure | None:
    """The curves of the label that the metric is about, with the point at which the leader is."""
    if (label := metric_of(study.results.metric).main_label) is None:
        return None
    lines: Lines = {}
    for errors, model in _best_models(study):
        if len(curve := errors.precision_recall(model, label)) > 1:
            shown = curve.reverse().gather_every(1 + len(curve) // (2 * POINTS))
            lines.setdefault(errors.dataset, {})[model] = shown * 100
    axes = (f"{share} of {canvas.short(label, 30)} (%)" for share in ("recall", "precision"))
    figure = _line_figure(study, lines, *axes, marker="")
    for panel, dataset in zip(figure.axes if figure else (), lines, strict=False):
        leader = study.results.leader(dataset) or ""
        point = study.errors(dataset, "test").classes(leader).filter(label=label)
        shares = point["recall", "precision"].rows()
        if kept := study.promise(dataset):
            shares = [] if isinstance(kept, InputError) else [kept.recall_and_precision]
        for recall, precision in shares:
            panel.plot(
                100 * recall, 100 * precision, "o", color=canvas.INK, markersize=6, mec="white"
            )
    return figure


def over_time(study: Comparisons) -> Figure | None:
    lines: Lines = {}
    middle = pl.col("first") + (pl.col("last") - pl.col("first")) / 2
    for errors, model in _best_models(study):
        if errors.has_dates:
            periods = errors.dates(model).select(middle, 100 * pl.col("score"))
            lines.setdefault(errors.dataset, {})[model] = periods
    figure = _line_figure(study, lines, "", canvas.axis_title(study.results, "test"))
    for panel in figure.axes if figure else ():
        locator = AutoDateLocator(maxticks=7)  # type: ignore[no-untyped-call]
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return figure


def _best_models(study: Comparisons) -> Iterator[tuple[ErrorAnalysis, str]]:
    tests = filter(None, (study.analyses(name).get("test") for name in study.results.datasets))
    for errors in islice(tests, MOST_DATASETS):
        for model in study.results.ranked(errors.dataset, errors.models)[:MOST_MODELS]:
            yield errors, model


def _line_figure(study: Comparisons, lines: Lines, x: str, y: str, **changes: str) -> Figure | None:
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


def learning_curves(results: StudyResults) -> Figure | None:
    curves = {}
    for dataset, model in results.trained_places:
        rows = results.index.training_rows(dataset, model)
        if not (seeds := list(filter(len, results.files(dataset, model, EPOCHS)))):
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
            model, best = search.model, 100 * expected_best(search.scores)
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


def confusion_figures(study: Comparisons, selection: Selection) -> Iterator[tuple[str, Figure]]:
    """One for each test split of each dataset's leader, or of the rows that were asked for."""
    results = study.results
    for dataset in results.datasets:
        if not has_a_matrix(results.index.datasets[dataset].task, MOST_CLASSES):
            continue
        for model in selection.analysed(study, dataset, most=1):
            for split, predictions in study.predictions(dataset, model).items():
                parts = [*[dataset] * (len(results.datasets) > 1), model, split]
                name = safe_study_name(whole := "_".join(["confusion", *parts]))
                name += "" if name == whole else f"-{digest(whole)[:6]}"
                title = f"{model} on {split}{results.where(dataset).replace(' on ', ' of ', 1)}"
                yield name, _confusion_figure(Confusion.of(predictions), title)


def _confusion_figure(matrix: Confusion, title: str) -> Figure:
    count = len(matrix.classes)
    size, font = min(2.6 + 0.3 * count, canvas.WIDTH), min(8, 0.9 * AXES_POINTS / count)
    figure = Figure((size, size), layout="constrained")
    axes, shares = figure.subplots(), 100 * np.array(matrix.shares)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    names = [canvas.short(name, 30) for name in matrix.classes]
    axes.set_xticks(range(count), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(count), names)
    axes.tick_params(length=0, labelsize=font)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.set(title=canvas.short(title), xlabel="Predicted", ylabel="True class (% of its examples)")
    if count > MOST_NUMBERED:
        figure.colorbar(image, shrink=0.4)
        return figure
    for (row, column), share in np.ndenumerate(shares):
        if share:
            colour = "white" if share > 60 else canvas.INK
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour)
    return figure

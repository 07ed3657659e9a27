"""Figures of the models' scores: differences, domains, cost, speed and size."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gele_ray.report.figures import canvas
from gele_ray.results.findings import Finding
from gele_ray.results.stored import StudyResults

MOST_SPEED_DATASETS = 3
_STYLES = {
    "better": {"color": canvas.BLUE, "marker": "o"},
    "worse": {"color": canvas.RED, "marker": "s"},
    "ahead as tuned here": {"color": canvas.SKY, "marker": "o", "markerfacecolor": "white"},
    "behind as tuned here": {"color": canvas.ORANGE, "marker": "s", "markerfacecolor": "white"},
    "no evidence": {"color": canvas.GREY, "marker": "o", "markerfacecolor": "white"},
    "no verdict": {"color": canvas.GREY, "marker": "x", "linestyle": ""},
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
        row, style = (
            rows.index((finding.question.subject, finding.question.against)),
            _STYLES[verdict.word],
        )
        if verdict.low is not None and verdict.high is not None:
            panel.plot([100 * verdict.low, 100 * verdict.high], [row, row], color=style["color"])
        panel.plot(100 * (verdict.difference or 0), row, **style)  # type: ignore[arg-type]
    words = {finding.verdict.word for finding in shown}
    canvas.legend(figure, {word: style for word, style in _STYLES.items() if word in words})
    return figure


def domains(results: StudyResults) -> Figure | None:
    places = [(d, split) for d in results.datasets for split in results.test_splits(d)[1:]]
    places = [(dataset, split) for dataset, split in places if results.scored(dataset)]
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
    panels = [
        _Panel(
            results.title(d),
            d,
            "seconds to train one run",
            {m: max(results.seconds(d, m), 0.01) for m in models},
        )
        for d in results.datasets
        if (models := results.trained(d))
    ]
    return _scores_against(results, panels)


def speed_and_size(results: StudyResults) -> Figure | None:
    panels = []
    for dataset in results.datasets[:MOST_SPEED_DATASETS]:
        if found := {
            m: speed for m in results.scored(dataset) if (speed := results.speed(dataset, m))
        }:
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

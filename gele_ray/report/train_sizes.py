"""The learning curve, as a table and a figure."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from gele_ray.report.figures import canvas
from gele_ray.report.formats.table import Column, Entry, Table, points
from gele_ray.report.learning import chance_notes
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.train_sizes import curves
from gele_ray.stats.metrics import metric_title

NOTE = (
    "Low and High are the 95% interval over seeds and test examples. Each seed draws its own "
    "training rows, and every size has the whole validation split."
)


def train_size_table(study: Comparisons) -> Table | None:
    results, rows = study.results, list[list[Entry]]()
    for dataset in results.datasets:
        for model, curve in curves(study, dataset).items():
            for size, score, error in curve:
                ends = [
                    None if error is None else points(100 * (score + s * error)) for s in (-1, 1)
                ]
                names = [results.title(dataset), model]
                rows.append([*names, f"{size:,}", points(100 * score), *ends])
    columns = [
        Column("Dataset"),
        Column("Model"),
        *(Column(title, right=True) for title in ("Training rows", "Score", "Low", "High")),
    ]
    caption = f"Test {metric_title(results.metric)} (%) by the number of training rows."
    table = Table(caption, columns, rows, [NOTE, *chance_notes(study)])
    return table.without("Dataset", when=len(results.datasets) == 1) if rows else None


def train_size_figure(study: Comparisons) -> Figure | None:
    results = study.results
    found = {dataset: drawn for dataset in results.datasets if (drawn := curves(study, dataset))}
    if not found:
        return None
    figure, axes = canvas.panels([results.title(dataset) for dataset in found], 2.6)
    styles = {
        model: canvas.style_of(results, model)
        for drawn_curves in found.values()
        for model in drawn_curves
    }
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

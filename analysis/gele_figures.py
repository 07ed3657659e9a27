"""Figures 2 and 3 of Niu et al. (2019), from our runs alone: its text has no values for them."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from analysis.layout import Layout, Studies
from gele_ray.report import canvas
from gele_ray.report.formats import one_line
from gele_ray.report.notes import DASH_NOTE, table_notes
from gele_ray.report.table import points

ARMS = {
    "Vanilla": ("CNN", canvas.GREY, "o"),
    "Concat": ("{}-CNN-C", canvas.ORANGE, "s"),
    "Same": ("{}-CNN-S", canvas.BLUE, "D"),
}
SIZES = {"cnn": ("widths", "filter width"), "drnn": ("window", "window size")}


def footnote(figure: Figure, notes: Sequence[str]) -> None:
    """Writes notes under a figure that will be used without a caption."""
    lines = textwrap.wrap(one_line(" ".join(notes)).replace(f" {DASH_NOTE}", ""), 135)
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=6.5, color=canvas.GREY)
    figure.set_figheight(figure.get_figheight() + 0.11 * len(lines))


def figure2(studies: Studies) -> Figure:
    """Points, not bars: the differences are small, and a bar's axis must start at 0."""
    results = studies["concat_ablation"]
    figure, axes = canvas.panels([results.title(dataset) for dataset in results.datasets], 2.3)
    for panel, dataset in zip(axes, results.datasets, strict=True):
        panel.set(xlim=(-0.55, 1.55), ylabel=canvas.axis_title(results, "test"))
        panel.set_xticks([0, 1], ["Encoder1: CNN", "Encoder1: RNN"])
        panel.grid(False, axis="x")
        panel.margins(y=0.12)
        for group, encoder1 in enumerate(("CNN", "RNN")):
            for arm, (name, colour, marker) in enumerate(ARMS.values()):
                score = results.score(dataset, name.format(encoder1))
                if score and score.mean is not None:
                    at = (group + 0.28 * (arm - 1), score.mean)
                    panel.errorbar(*at, score.spread, color=colour, marker=marker, capsize=2, ms=5)
                    beside = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
                    panel.annotate(points(score.mean), at, size=7, **beside)  # type: ignore[arg-type]
    canvas.legend(
        figure, {arm: {"color": c, "marker": m, "ls": ""} for arm, (_, c, m) in ARMS.items()}
    )
    footnote(figure, table_notes(results))
    return figure


def figure3(studies: Studies) -> Figure:
    results = studies["window_size"]
    dataset = results.datasets[0]
    figure, axes = canvas.panels([f"{e.upper()} on {results.title(dataset)}" for e in SIZES], 2.3)
    looks = {
        "Vanilla": {"color": canvas.GREY, "marker": "o", "linestyle": "--"},
        "With Attention as Encoder1": {"color": canvas.BLUE, "marker": "D"},
    }
    for panel, (encoder2, (setting, title)) in zip(axes, SIZES.items(), strict=True):
        panel.set(xlabel=title, ylabel=canvas.axis_title(results, "test"))
        ticks: set[int] = set()
        for encoder1, look in zip((None, "attention"), looks.values(), strict=True):
            line = []
            for model, about in results.index.models.items():
                settings, score = about.settings, results.score(dataset, model)
                if (settings["encoder1"], settings["encoder2"]) == (encoder1, encoder2):
                    ticks.add(size := int(np.max(settings[setting])))
                    if score and score.mean is not None:
                        line.append((size, score.mean, score.spread or 0))
            if line:
                sizes, means, spreads = np.array(sorted(line)).T
                panel.errorbar(sizes, means, spreads, capsize=2, elinewidth=0.8, **look)  # type: ignore[arg-type]
        panel.set_xticks(sorted(ticks))
    canvas.legend(figure, looks)
    footnote(figure, table_notes(results))
    return figure


LAYOUTS = [
    Layout("gele_figure2", ("concat_ablation",), figure2),
    Layout("gele_figure3", ("window_size",), figure3),
]

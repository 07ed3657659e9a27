"""Shared style and layout of the figures, and rendering that gives the same bytes each time."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gele_ray.report.formats import one_line
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_of

WIDTH = 7.0  # inches: a two-column page's text width
INK, GREY, RULE = "#222222", "#7a7a7a", "#e3e3e3"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, RED, GREEN = "#0072b2", "#d55e00", "#009e73"
ORANGE, PINK, SKY = "#e69f00", "#cc79a7", "#56b4e9"
_COLOURS = (INK, BLUE, RED, GREEN, ORANGE, PINK, SKY)
_LINES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ("-", "v"), ("--", "P"))
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "figure.labelsize": 8,
    "text.parse_math": False,  # a name with two dollar signs is a name
    "figure.constrained_layout.wspace": 0.06,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "gele-ray",
}
_NO_DATE: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}


@contextmanager
def styled() -> Iterator[None]:
    """Applies the figures' style in place of the user's matplotlibrc. Draw and save inside it."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def panels(
    titles: Sequence[str], height: float, shared_rows: bool = False
) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = math.ceil(len(titles) / columns)
    figure = Figure((WIDTH, height * rows + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharey=shared_rows).flat)
    for panel, title in zip(axes, titles, strict=False):
        panel.set_title(textwrap.fill(short(title), 60 // columns))
    for spare in axes[len(titles) :]:
        spare.remove()
    return figure, axes[: len(titles)]


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Labels the y axis with one name per row, the first at the top."""
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)


def rows_height(rows: int) -> float:
    return 0.75 + 0.19 * rows


def style_of(results: StudyResults, model: str) -> dict[str, Any]:
    """Returns a model's colour, line style and marker, which are the same in every figure."""
    run = set(results.runs["model"].unique())
    group, colour = divmod([m for m in results.models if m in run].index(model), len(_COLOURS))
    line, marker = _LINES[group % len(_LINES)]
    return {"color": _COLOURS[colour], "linestyle": line, "marker": marker}


def legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    """Adds a legend above the panels, and enlarges the figure to make room."""
    labels = [short(label) for label in styles]
    columns = max(1, min(len(styles), int(WIDTH / (0.6 + 0.065 * max(map(len, labels))))))
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.18 * math.ceil(len(styles) / columns))


def axis_title(results: StudyResults, split: str) -> str:
    """Scores from during training are stored, so they stay in the metric that chose the models."""
    metric = results.index.metric if "validation" in split else results.metric
    return short(f"{split} {metric_of(metric).heading}".strip())


def short(text: str, limit: int = 44) -> str:
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def render(figure: Figure, form: str) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format=form, dpi=300, metadata=_NO_DATE[form])
    return out.getvalue()

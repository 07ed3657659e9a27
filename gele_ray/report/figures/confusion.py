"""A confusion matrix as a figure."""

import numpy as np
from matplotlib.figure import Figure

from gele_ray.report.confusion import Confusion
from gele_ray.report.figures.canvas import INK, WIDTH, short

MOST_CLASSES, MOST_NUMBERED = 200, 20
AXES_POINTS = 380  # of a large matrix, within which every name must find a line


def confusion_figure(matrix: Confusion, title: str) -> Figure:
    count = len(matrix.classes)
    size, font = min(2.6 + 0.3 * count, WIDTH), min(8, 0.9 * AXES_POINTS / count)
    figure = Figure((size, size), layout="constrained")
    axes, shares = figure.subplots(), 100 * np.array(matrix.shares)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    names = [short(name, 30) for name in matrix.classes]
    axes.set_xticks(range(count), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(count), names)
    axes.tick_params(length=0, labelsize=font)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.set(title=short(title), xlabel="Predicted", ylabel="True class (% of its examples)")
    if count > MOST_NUMBERED:
        figure.colorbar(image, shrink=0.4)
        return figure
    for (row, column), share in np.ndenumerate(shares):
        if share:
            colour = "white" if share > 60 else INK
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour)
    return figure

"""What the layouts of both papers share."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from matplotlib.figure import Figure

from gele_ray.report.table import Column, Table
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults

Studies = dict[str, StudyResults]  # by name, each at one scale


@dataclass(frozen=True)
class Layout:
    name: str
    studies: tuple[str, ...]  # it is built if any of these has results
    build: Callable[[Studies], Table | Figure | None]  # None if they lack the cells that it needs


@cache
def compared(results: StudyResults) -> Comparisons:
    """Shared by a study's tables, so that its predictions are read once."""
    return Comparisons(results)


def published(name: str) -> dict[str, dict[str, str | None]]:
    """A paper's table as printed, by its first column. An empty field is None."""
    with (Path(__file__).parent / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        heading, *rows = csv.reader(file)
    return {
        key: {title: field or None for title, field in zip(heading[1:], fields, strict=True)}
        for key, *fields in rows
    }


def ours_and_paper(*groups: str) -> list[Column]:
    return [Column(side, group, right=True) for group in groups for side in ("ours", "paper")]

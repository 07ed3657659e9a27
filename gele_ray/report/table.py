"""A table's content, independent of its output format, and how it spells its numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from gele_ray.results.score import Score

DASH = "\N{EN DASH}"
TICK = "\N{CHECK MARK}"
MARKS = {"better": "↑", "worse": "↓"}


@dataclass(frozen=True)
class Highlight:
    """A text with marks on the words that decided a prediction and on those attended to."""

    words: Sequence[str]
    decisive: Sequence[bool]
    attended: Sequence[bool]

    def render(self, escape: Callable[[str], str], decisive: str, attended: str) -> str:
        """Joins the words, putting marked stretches in the `{}` of the two templates."""
        parts = []
        marked = zip(self.words, self.decisive, self.attended, strict=True)
        for (is_decisive, is_attended), run in groupby(marked, key=lambda word: word[1:]):
            text = escape(" ".join(word for word, _, _ in run))
            text = attended.replace("{}", text) if is_attended else text
            parts.append(decisive.replace("{}", text) if is_decisive else text)
        return " ".join(parts)


class BoldNote(str):
    """A note that says what bold stands for. A format without bold names its own mark."""

    def __new__(cls, meaning: str) -> Self:
        return super().__new__(cls, f"Bold is {meaning}")

    def __init__(self, meaning: str) -> None:
        self.meaning = meaning


Entry = str | Score | Highlight | None  # None is a dash


@dataclass(frozen=True)
class Column:
    title: str
    group: str = ""  # a heading shared with its neighbours
    right: bool = False
    wrap: bool = False
    verdicts: bool = False  # the page colours them

    @property
    def full_title(self) -> str:
        return f"{self.group} {self.title}".strip()


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Entry]]
    notes: Sequence[str] = ()
    rules_before: Sequence[int] = ()  # rows that begin a new block

    def without(self, title: str, when: bool) -> "Table":
        """Leaves out the column with that title, such as Dataset where there is only one."""
        kept = [n for n, column in enumerate(self.columns) if column.title != title or not when]
        rows = [[row[number] for number in kept] for row in self.rows]
        return replace(self, columns=[self.columns[number] for number in kept], rows=rows)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each heading above the columns' own, with the number of columns that it spans."""
        groups = groupby(column.group for column in self.columns)
        return [(group, len(list(alike))) for group, alike in groups]

    @property
    def marked(self) -> list[bool]:
        """For each column, whether a score in it has a verdict's mark."""
        columns = zip(*self.rows, strict=True)
        return [any(isinstance(e, Score) and e.mark for e in entries) for entries in columns]


def number_columns(*titles: str, group: str = "") -> list[Column]:
    return [Column(title, group, right=True) for title in titles]


def block_starts(keys: Sequence[object]) -> list[int]:
    """Returns a table's `rules_before`: the rows whose key is not that of the row above."""
    return [row for row in range(1, len(keys)) if keys[row] != keys[row - 1]]


def points(value: float) -> str:
    """Formats a score with one decimal, the same in every format."""
    return f"{round(value, 1) + 0.0:.1f}"


def percent(share: float | None) -> str | None:
    """Formats a score in points, which are hundredths. None stays a dash, and NaN becomes one."""
    return None if share is None or math.isnan(share) else points(100 * share)


def signed(share: float | None, decimals: int = 2) -> str | None:
    """Formats a difference in points."""
    return None if share is None else f"{round(100 * share, decimals) + 0.0:+.{decimals}f}"


def interval_text(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"


def in_points(share: float) -> str:
    return "1 point" if share == 0.01 else f"{100 * share:.3g} points"


def p_text(p: float | None) -> str | None:
    if p is None:
        return None
    return "<0.001" if p < 0.001 else f"{p:.3f}"

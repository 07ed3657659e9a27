"""A table's content, independent of its output format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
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
    notes: Sequence[str] = field(default_factory=list)
    rules_before: Sequence[int] = ()  # rows that begin a new block

    def without(self, title: str, when: bool) -> "Table":
        """Leaves out the column with that title, such as Dataset where there is only one."""
        kept = [n for n, column in enumerate(self.columns) if column.title != title or not when]
        rows = [[row[number] for number in kept] for row in self.rows]
        return replace(self, columns=[self.columns[number] for number in kept], rows=rows)


def points(value: float) -> str:
    """Formats a score with one decimal, the same in every format."""
    return f"{round(value, 1) + 0.0:.1f}"


def interval_text(low: float, high: float) -> str:
    """Formats an interval of scores from 0 to 1, in points."""
    return f"{points(100 * low)} to {points(100 * high)}"

"""Tables for a terminal and for Markdown."""

import re
from collections.abc import Callable

from gele_ray.common.terminal import printable
from gele_ray.report.formats.table import DASH, MARKS, BoldNote, Entry, Highlight, Table, points
from gele_ray.results.score import Score

_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|&~$#!])")


def entry_text(entry: Entry, bold: str = "{}", escape: Callable[[str], str] = str) -> str:
    if isinstance(entry, Highlight):
        return entry.render(escape, bold, "_{}_")
    if not isinstance(entry, Score):
        return DASH if entry is None else escape(entry)
    mean = DASH if entry.mean is None else points(entry.mean)
    parts = [
        bold.format(mean) if entry.bold else mean,
        "" if entry.spread is None else f"± {points(entry.spread)}",
        MARKS.get(entry.mark, ""),
        entry.shortfall,
    ]
    return " ".join(filter(None, parts))


def one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\1", one_line(text))


def _pad(table: Table, lines: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        [
            text.rjust(width) if column.right else text.ljust(width)
            for text, width, column in zip(line, widths, table.columns, strict=True)
        ]
        for line in lines
    ]


def aligned(table: Table) -> list[str]:
    """Returns the heading and the rows as lines of aligned columns."""
    lines = [[one_line(column.title) for column in table.columns]]
    if any(column.group for column in table.columns):
        groups = [one_line(column.group) for column in table.columns]
        lines.insert(0, ["" if i and g == groups[i - 1] else g for i, g in enumerate(groups)])
    marked = [
        any(isinstance(e, Score) and e.mark for e in entries)
        for entries in zip(*table.rows, strict=True)
    ]
    for row in table.rows:
        # Room for a mark where others in the column have one, so that the numbers line up.
        gaps = [
            ("  " if any_mark and not getattr(e, "mark", "") else "")
            for e, any_mark in zip(row, marked, strict=True)
        ]
        lines.append(
            [entry_text(e, "*{}", one_line) + gap for e, gap in zip(row, gaps, strict=True)]
        )
    return ["  ".join(line).rstrip() for line in _pad(table, lines)]


def to_terminal(table: Table) -> str:
    notes = [f"* is {note.meaning}" if isinstance(note, BoldNote) else note for note in table.notes]
    return "\n".join([one_line(table.caption), "", *aligned(table), "", *map(one_line, notes)])


def to_markdown(table: Table) -> str:
    heading = [escape_markdown(column.full_title) for column in table.columns]
    rows = [[entry_text(entry, "**{}**", escape_markdown) for entry in row] for row in table.rows]
    heading, rule, *rows = _pad(table, [heading, ["---"] * len(heading), *rows])
    rule = [
        "-" * (len(text) - 1) + (":" if column.right else "-")
        for text, column in zip(rule, table.columns, strict=True)
    ]
    body = [f"| {' | '.join(line)} |" for line in (heading, rule, *rows)]
    notes = [f"- {escape_markdown(note)}" for note in table.notes]
    return "\n".join([f"**{escape_markdown(table.caption)}**", "", *body, "", *notes, ""])

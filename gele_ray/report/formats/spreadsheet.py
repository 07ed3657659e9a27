"""Tables as CSV: one number to a field."""

import csv
import io
import re

from gele_ray.report.formats.table import Entry, Highlight, Table, points
from gele_ray.results.score import Score

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def inert(text: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would run as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text


def _score_fields(entry: Entry) -> list[str]:
    if isinstance(entry, Highlight):
        entry = entry.render(str, "[{}]", "_{}_")
    if not isinstance(entry, Score):
        return [entry or "", "", "", ""]
    numbers = ["" if value is None else points(value) for value in (entry.mean, entry.spread)]
    marks = filter(None, ["bold" if entry.bold else "", entry.mark])
    return [*numbers, str(entry.seeds), " ".join(marks)]


def _plain_number(text: str) -> str:
    return text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text


def to_csv(table: Table) -> str:
    """Writes the table as CSV. A score becomes mean, sd, seeds and marks; the notes come last."""
    heading: list[str] = []
    rows: list[list[str]] = [[] for _ in table.rows]
    for number, column in enumerate(table.columns):
        entries = [row[number] for row in table.rows]
        scored = any(isinstance(entry, Score) for entry in entries)
        suffixes = ["", " sd", " seeds", " marks"] if scored else [""]
        heading += [column.full_title + suffix for suffix in suffixes]
        for fields, entry in zip(rows, entries, strict=True):
            if column.right and isinstance(entry, str):
                entry = _plain_number(entry)
            fields += _score_fields(entry)[: len(suffixes)]
    notes = [" ".join([table.caption, *table.notes])] + [""] * len(rows)
    lines = [[*heading, "notes"], *([*row, note] for row, note in zip(rows, notes, strict=False))]
    out = io.StringIO()
    csv.writer(out).writerows([inert(field) for field in line] for line in lines)
    return out.getvalue()

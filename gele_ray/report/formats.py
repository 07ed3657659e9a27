"""Writes a table for a terminal, as Markdown, for LaTeX with booktabs, and as CSV."""

import csv
import html
import io
import re
from collections.abc import Callable
from functools import partial

from gele_ray.common.hashing import digest
from gele_ray.common.terminal import printable
from gele_ray.report.table import DASH, MARKS, TICK, BoldNote, Entry, Highlight, Table, points
from gele_ray.results.score import Score

_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|&~$#!])")
ROWS_PER_PAGE = 42  # a float cannot break, so a longer table becomes several
_SIGN = re.compile(r"^([-+])(?=[\d.]+$)")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # After a row's end, these two would be read as its arguments.
        "[": "{[}",
        "*": "{*}",
        DASH: "\\textendash{}",
        TICK: r"$\surd$",
        "±": r"$\pm$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        MARKS["better"]: r"$\uparrow$",
        MARKS["worse"]: r"$\downarrow$",
        '"': r"\texttt{\char34}",
    }
)
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def table_files(table: Table | None, name: str, study: str = "") -> dict[str, bytes | None]:
    """Returns each format's content by file name; None if there is no table."""
    label = re.sub(r"[^A-Za-z0-9_-]", "-", study)
    if label != study:
        label += f"-{digest(study)[:6]}"  # two studies must not share a label
    formats: dict[str, Callable[[Table], str]] = {
        "md": to_markdown,
        "tex": partial(to_latex, label=f"{label}:{name.rpartition('/')[2]}".lstrip(":")),
        "csv": to_csv,
    }
    return {
        f"{name}.{end}": write(table).encode() if table else None for end, write in formats.items()
    }


def _entry_text(entry: Entry, bold: str = "{}", escape: Callable[[str], str] = str) -> str:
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
    marked = table.marked
    lines += [list(map(_terminal_entry, row, marked)) for row in table.rows]
    return ["  ".join(line).rstrip() for line in _pad(table, lines)]


def _terminal_entry(entry: Entry, marks: bool) -> str:
    """Formats one entry. With `marks`, an unmarked one is padded so that the numbers line up."""
    gap = "  " if marks and not getattr(entry, "mark", "") else ""
    return _entry_text(entry, "*{}", one_line) + gap


def to_terminal(table: Table) -> str:
    notes = [f"* is {note.meaning}" if isinstance(note, BoldNote) else note for note in table.notes]
    return "\n".join([one_line(table.caption), "", *aligned(table), "", *map(one_line, notes)])


def to_markdown(table: Table) -> str:
    heading = [escape_markdown(column.full_title) for column in table.columns]
    rows = [[_entry_text(entry, "**{}**", escape_markdown) for entry in row] for row in table.rows]
    heading, rule, *rows = _pad(table, [heading, ["---"] * len(heading), *rows])
    rule = [
        "-" * (len(text) - 1) + (":" if column.right else "-")
        for text, column in zip(rule, table.columns, strict=True)
    ]
    body = [f"| {' | '.join(line)} |" for line in (heading, rule, *rows)]
    notes = [f"- {escape_markdown(note)}" for note in table.notes]
    return "\n".join([f"**{escape_markdown(table.caption)}**", "", *body, "", *notes, ""])


def escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX_ESCAPES))


def latex_paragraph(text: str) -> str:
    """Lets spaces stretch, because a model's name may be long and cannot be hyphenated."""
    return f"\\begin{{sloppypar}}\n{escape_latex(text)}\n\\end{{sloppypar}}"


def _latex_entry(entry: Entry, marks: bool) -> str:
    """Formats one entry. With `marks`, an unmarked one is padded so that the numbers line up."""
    if isinstance(entry, Highlight):
        return entry.render(escape_latex, r"\textbf{{}}", r"\emph{{}}")
    if not isinstance(entry, Score):
        return "--" if entry is None else _SIGN.sub(r"$\1$", escape_latex(entry))
    text = "--" if entry.mean is None else points(entry.mean).replace("-", "$-$")
    if entry.bold:
        text = rf"\textbf{{{text}}}"
    if entry.spread is not None:
        text += rf"\,{{\scriptsize$\pm$\,{points(entry.spread)}}}"
    if marks:
        arrow = escape_latex(MARKS[entry.mark or "better"])
        text += rf"\,{arrow}" if entry.mark else rf"\,\phantom{{{arrow}}}"
    return f"{text} {entry.shortfall}".strip()


def _latex_groups(table: Table) -> list[str]:
    cells, rules, first = [], [], 1
    for group, span in table.groups:
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        first += span
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


def to_latex(table: Table, label: str) -> str:
    marked, lines = table.marked, [r"% Needs \usepackage{booktabs,graphicx}."]
    for first in range(0, max(len(table.rows), 1), ROWS_PER_PAGE):
        body = []
        for number, row in enumerate(table.rows[first : first + ROWS_PER_PAGE], start=first):
            if number in table.rules_before and number > first:
                body.append(r"\midrule")
            body.append(" & ".join(map(_latex_entry, row, marked)) + r" \\")
        caption = [table.caption, "Continued."] if first else [table.caption, *table.notes]
        own_label = f"{label}-{first}" if first else label
        lines += _latex_float(table, body, " ".join(caption), own_label)
    return "\n".join(lines) + "\n"


def _latex_float(table: Table, body: list[str], caption: str, label: str) -> list[str]:
    alignment = "".join(
        r"p{0.55\linewidth}" if c.wrap else "r" if c.right else "l" for c in table.columns
    )
    return [
        r"\begin{table*}",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_latex_groups(table),
        " & ".join(escape_latex(column.title) for column in table.columns) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\end{table*}",
    ]


def inert(text: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would run as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text


def _csv_fields(entry: Entry) -> list[str]:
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
            fields += _csv_fields(entry)[: len(suffixes)]
    notes = [" ".join([table.caption, *table.notes])] + [""] * len(rows)
    lines = [[*heading, "notes"], *([*row, note] for row, note in zip(rows, notes, strict=False))]
    out = io.StringIO()
    csv.writer(out).writerows([inert(field) for field in line] for line in lines)
    return out.getvalue()


def to_html(table: Table) -> str:
    """A plain table for a notebook. The page has its own template."""
    heading = "".join(f"<th>{html.escape(column.full_title)}</th>" for column in table.columns)
    rows = (
        "".join(f"<td>{_entry_text(entry, '<b>{}</b>', html.escape)}</td>" for entry in row)
        for row in table.rows
    )
    return (
        f"<table><caption>{html.escape(table.caption)}</caption><thead><tr>{heading}</tr></thead>"
        f"<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"
        f"<p><small>{html.escape(' '.join(table.notes))}</small></p>"
    )

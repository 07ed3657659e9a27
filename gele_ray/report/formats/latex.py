"""Tables for LaTeX, with booktabs."""

import re
from itertools import groupby

from gele_ray.report.formats.table import DASH, MARKS, TICK, Entry, Highlight, Table, points
from gele_ray.report.formats.text import one_line
from gele_ray.results.score import Score

ROWS_PER_PAGE = 42  # a float cannot break, so a longer table becomes several
_SIGN = re.compile(r"^([-+])(?=[\d.]+$)")
_ESCAPES = str.maketrans(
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
        MARKS["better"]: r"$\uparrow$",
        MARKS["worse"]: r"$\downarrow$",
        '"': r"\texttt{\char34}",
    }
)


def escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_ESCAPES))


def latex_paragraph(text: str) -> str:
    """Lets spaces stretch, because a model's name may be long and cannot be hyphenated."""
    return f"\\begin{{sloppypar}}\n{escape_latex(text)}\n\\end{{sloppypar}}"


def _entry(entry: Entry, marks: bool) -> str:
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


def _groups(table: Table) -> list[str]:
    cells, rules, first = [], [], 1
    for group, members in groupby(column.group for column in table.columns):
        span = len(list(members))
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        first += span
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


def to_latex(table: Table, label: str) -> str:
    columns = zip(*table.rows, strict=True)
    marked = [
        any(isinstance(entry, Score) and entry.mark for entry in entries) for entries in columns
    ]
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for first in range(0, max(len(table.rows), 1), ROWS_PER_PAGE):
        body = []
        for number, row in enumerate(table.rows[first : first + ROWS_PER_PAGE], start=first):
            if number in table.rules_before and number > first:
                body.append(r"\midrule")
            body.append(" & ".join(map(_entry, row, marked)) + r" \\")
        caption = [table.caption, "Continued."] if first else [table.caption, *table.notes]
        lines += _float(table, body, " ".join(caption), f"{label}-{first}" if first else label)
    return "\n".join(lines) + "\n"


def _float(table: Table, body: list[str], caption: str, label: str) -> list[str]:
    alignment = "".join(
        r"p{0.55\linewidth}" if c.wrap else "r" if c.right else "l" for c in table.columns
    )
    return [
        r"\begin{table*}",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_groups(table),
        " & ".join(escape_latex(column.title) for column in table.columns) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\end{table*}",
    ]

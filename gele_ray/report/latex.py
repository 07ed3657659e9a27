"""Tables for LaTeX, with booktabs."""

from itertools import groupby

from gele_ray.report.table import DASH, Entry, Score, Table, points
from gele_ray.report.text import one_line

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
        "±": r"$\pm$",
    }
)


def escape_latex(text: str) -> str:
    return one_line(text).translate(_ESCAPES).replace("--", "-{}-")


def _entry(entry: Entry) -> str:
    if not isinstance(entry, Score):
        return "--" if entry is None else escape_latex(entry)
    text = "--" if entry.mean is None else points(entry.mean).replace("-", "$-$")
    if entry.bold:
        text = rf"\textbf{{{text}}}"
    if entry.spread is not None:
        text += rf"\,{{\scriptsize$\pm$\,{points(entry.spread)}}}"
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
    body = []
    for number, row in enumerate(table.rows):
        if number in table.rules_before:
            body.append(r"\midrule")
        body.append(" & ".join(map(_entry, row)) + r" \\")
    alignment = "".join("r" if column.right else "l" for column in table.columns)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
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
        rf"\caption{{{escape_latex(' '.join([table.caption, *table.notes]))}}}",
        rf"\label{{tab:{label}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"

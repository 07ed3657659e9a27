"""The manual's pages, their blocks of code, and the form of a printed line."""

import re

from tests.support import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
_MODEL = r"(?:LSVM|MNB|NGRAM|MiniLM|E5|Blend|Columns|Text\+columns|full|without \w+)(?:[:+]\w+)*"
_NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?"


def blocks(page, language=r"\w+"):
    """Each block's language and text."""
    return re.findall(rf"^```({language})\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def command_lines(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [line.removeprefix("$ ") for line in lines]


def form(line):
    """What stays of a line when the data is another: all but its figures, its labels, its marks,
    and which models a sentence names. A table's line keeps its model."""
    of_a_table = re.match(r" *([^\d ].*?)  +([-*\d\N{EN DASH}].*)", line)
    name, figures = of_a_table.groups() if of_a_table else ("", line)
    rest = re.sub(r"[*↑↓\[\]]", "", figures)
    rest = re.sub(r"'[^']*'|positive|negative", "L", re.sub(f"'?{_MODEL}'?", "M", rest))
    rest = re.sub(r"\d{4}-\d\d-\d\d|" + _NUMBER, "N", rest)
    rest = re.sub(r"M( \([^)]*\))?(?:(?:, | and )M(?: \([^)]*\))?)+", r"M\1", rest)
    return " ".join(f"{name} {rest}".split())


def missing_lines(shown, printed):
    """The lines of `shown` whose form is not among the printed ones, in that order."""
    forms, missing = [form(line) for line in printed.splitlines()], []
    for line in filter(str.strip, shown.splitlines()):
        if form(line) in forms:
            forms = forms[forms.index(form(line)) + 1 :]
        else:
            missing.append(line)
    return missing

"""The manual agrees with the code. test_examples.py runs its examples."""

import argparse
import re
import runpy
import shlex

import pytest
from markdown_it import MarkdownIt

import gele_ray
import gele_ray.models
from gele_ray.cli.main import command_parser
from tests.manual.pages import PAGES, blocks, command_lines, form, missing_lines
from tests.support import ROOT

REFERENCE = runpy.run_path(str(ROOT / "docs/make_reference.py"))
LINKED = [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md", "benchmarks/README.md"]


@pytest.mark.parametrize("name", REFERENCE["PAGES"])
def test_the_reference_is_what_the_help_says(name):
    assert PAGES[f"docs/reference/{name}"] == REFERENCE["PAGES"][name](), "Run `make reference`."


def test_the_reference_has_every_public_name():
    page = PAGES["docs/reference/python.md"]
    names = {*gele_ray.__all__, *gele_ray.models.__all__} - {"InputError", "SweepError"}
    assert [name for name in names if f"\n### {name}\n" not in page] == []


def flags(parser):
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action, argparse._SubParsersAction):
            yield from (flag for inner in action.choices.values() for flag in flags(inner))


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_and_flags_exist(page):
    parser = command_parser()
    for _, block in blocks(page, "sh|console"):
        for program, *words in map(shlex.split, command_lines(block)):
            if program == "gele-ray":
                parser.parse_args([word for word in words if word != "&"])
            files = [w for w in words if w.startswith(("cluster/", "analysis/", "search_spaces/"))]
            assert all((ROOT / file).exists() for file in files)
    assert set(re.findall(r"`(--[a-z-]+)", PAGES[page])) <= set(flags(parser))


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", LINKED)
def test_a_pages_links_lead_somewhere(page):
    html = MarkdownIt().enable("table").render((ROOT / page).read_text(encoding="utf-8"))
    for link in re.findall(r'(?:href|src)="(?!http)([^"]*)"', html):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_manual_is_short():
    words = {page: len(text.split()) for page, text in PAGES.items()}
    tutorials = [count for page, count in words.items() if "tutorials" in page]
    assert words["README.md"] + max(tutorials) < 2500 and sum(words.values()) <= 28_700


def test_the_readme_and_the_tutorial_show_the_examples_ablation():
    source = (ROOT / "examples/ablation.py").read_text()
    ((_, shown),) = blocks("README.md", "python")
    ((_, diff),) = blocks("docs/tutorials/your-own-model.md", "diff")
    assert shown == f"# ablation.py\n{source}"
    assert [line[1:] for line in diff.splitlines() if line[0] != "-"] == source.splitlines()


def test_a_lines_form_has_its_words_and_columns_but_not_its_figures():
    assert form("E5      *91.3 ± 0.1  88.4 ↑") == form("E5   7.0 ± 12.0   100.0") == "E5 N ± N N"
    assert form("Ruled out: E5 (-1.9), MNB (-3.0) and LSVM (-6.4).") == "Ruled out: M (N)."
    printed = "LSVM  80.0  81.0\nUse E5, which leads."
    assert missing_lines("LSVM  1.0  2.0\nUse Blend, which leads.", printed) == []
    for shown in ("LSVM  1.0", "MNB  1.0  2.0", "Use E5, which wins."):
        assert missing_lines(shown, printed) == [shown]
    assert missing_lines("Use E5, which leads.\nLSVM  1.0  2.0", printed) == ["LSVM  1.0  2.0"]

"""What the manual shows keeps working. test_how_to.py runs the commands of its recipes."""

import argparse
import re
import runpy
import shlex
from pathlib import Path

import datasets
import polars as pl
import pytest

from gele_ray.cli.main import COMMANDS, main
from tests.support import ROOT, sweep_here
from tests.tiny import labelled

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# What the pages' snippets take for granted.
IMPORTS = """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
from gele_ray import *
from gele_ray.data import *
from gele_ray.models import *
svm = LinearSvm()
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def command_parser():
    commands = (parser := argparse.ArgumentParser()).add_subparsers()
    for command in COMMANDS:
        command.register(commands.add_parser)
    return parser


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["tickets.csv", "chats.csv"]):
        rows = [
            {"subject": f"{name} {n}", "body": text, "text": f"{text} {name} {n}", "queue": label}
            for n, (text, label) in enumerate(labelled(80, seed))
        ]
        pl.DataFrame(rows).with_columns(label="queue").write_csv(name)
    rows = [
        {"model": model, "seed": seed, "example": n, "label": n % 2, "predicted": n % wrong % 2}
        for model, seeds, wrong in [("svm", [1], 7), ("net", [1, 2, 3], 50)]
        for seed in seeds
        for n in range(50)
    ]
    pl.DataFrame(rows).write_csv("predictions.csv")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") and p != "how-to.md"])
def test_a_pages_python_runs(page, readers_files, monkeypatch):
    rows = datasets.Dataset.from_dict(pl.read_csv("tickets.csv")["text", "label"].to_dict())
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: {"train": rows})
    exec(IMPORTS, names := {})
    if page == "export.md":
        study = names["Study"](
            datasets=[names["labelled_texts"]("tickets.csv")], models={"m": names["svm"]}
        )
        sweep_here(study, "results")
        assert main(["export", "--to", "DIR"]) == 0
        names["frame"] = pl.read_csv("chats.csv")
    for source in blocks(page, "python"):
        small = 'seeds=3, trials=1, max_epochs=1, executor="serial")'
        (file := Path(f"snippet{len(names)}.py")).write_text(source.replace("seeds=3)", small))
        names = runpy.run_path(str(file.resolve()), names, "__study__")
    if page == "own-models.md":
        assert set(names["results"].scores["model"]) == {"LSVM", "Bag"}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_and_flags_exist(page):
    parser = command_parser()
    text = "\n".join(blocks(page, "(?:sh|console)")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?gele-ray (.*)", text, re.MULTILINE):
        parser.parse_args(shlex.split(re.sub(r"[][]| &$", "", line), comments=True))

    def flags(parser):
        for action in parser._actions:
            yield from action.option_strings
            if isinstance(action, argparse._SubParsersAction):
                yield from (flag for inner in action.choices.values() for flag in flags(inner))

    if page not in ("performance.md", "results.md"):  # theirs are the benchmarks' flags
        check = (ROOT / "benchmarks/gpu_check.py").read_text() if page == "models.md" else ""
        known = {*flags(parser), *re.findall(r'"(--[a-z-]+)"', check)}
        assert set(re.findall(r"`(--[a-z-]+)", PAGES[page])) <= known


def test_the_settings_that_the_manual_names_exist():
    import gele_ray.models

    families = [getattr(gele_ray.models, name) for name in gele_ray.models.__all__]
    known = {name for family in families for name in getattr(family, "__dataclass_fields__", ())}
    tables = re.findall(r"\| Setting \|.*?\n\n", PAGES["models.md"], re.DOTALL)
    first_cells = re.findall(r"^\|([^|]*)", "".join(tables), re.MULTILINE)
    named = set(re.findall(r"`(\w+)`", "".join(first_cells)))
    assert len(named) > 20 and named <= known

"""A user's model has the same id on every Python, and runs that format 1 stored are still found."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.models import NaiveBayes
from gele_ray.models.source import spelling
from gele_ray.models.source.code import Code
from gele_ray.store.migrations import code as migration
from gele_ray.training import pruning
from tests.support import numbered, sweep_here

SOURCES = [
    "f'{x}'",
    """f'{x["key"]}'""",
    'f"it\'s {x!r:>{width}} {{braces}}\\n"',
    """f'\'\'{x["key"]} "quoted" here'\'\'""",
    "f\"{', '.join(n for n in x)}\"",
    "f'{(1 if x else 2)} { {1: 2}[1]} {width:.2f} {(y := 1)}'",
    "f'é\\t\\\\ {x}' + 'plain \"one\"'",
]
SCRIPT = """
import ast, json, runpy, sys
spell = runpy.run_path(sys.argv[1])["portable_source"]
print(json.dumps([spell(ast.parse(source)) for source in json.loads(sys.argv[2])]))
"""


def pythons():
    found = [*map(shutil.which, ("python3.11", "python3.12", "python3.13", "python3.14"))]
    found += Path.home().glob(".pyenv/versions/3.1[1-9]*/bin/python")
    return [p for p in found if p and not subprocess.run([p, "-V"], capture_output=True).returncode]


def test_every_python_on_this_machine_writes_the_same_source_with_the_same_value():
    ours, *others = (
        json.loads(
            subprocess.check_output([python, "-c", SCRIPT, spelling.__file__, json.dumps(SOURCES)])
        )
        for python in (sys.executable, *pythons())
    )
    assert others == [ours] * len(others)
    names = {"x": {"key": "it's"}, "width": 30}
    assert [eval(source, names) for source in ours] == [eval(source, names) for source in SOURCES]


def shout(text):
    if not isinstance(text, str):
        raise InputError("not a text")
    return text.upper()


def test_source_that_raises_input_error_keeps_its_id_and_imports_the_public_name(tmp_path):
    assert Code.of(shout).key() == "64318bd3832944e6d2049b5e"  # as commit f31f56a hashed it
    sweep_here(
        Study(datasets=[numbered()], models={"m": Row(NaiveBayes(), preprocess=shout)}), tmp_path
    )
    read_results(tmp_path).export(tmp_path / "model")
    source = (tmp_path / "model/source/preprocess_code/part1.py").read_text()
    assert "from gele_ray import InputError" in source
    assert load_model(tmp_path / "model", trust_code=True).predict(["test 1 b"]) == ["b"]


def test_an_earlier_exports_import_still_works(monkeypatch):
    monkeypatch.delitem(sys.modules, "gele_ray.errors", raising=False)
    code = Code("f", {"__init__.py": "from gele_ray.errors import InputError\nentry = InputError"})
    migration.allow_old_imports()
    assert isinstance(code.load(), InputError)


def test_runs_under_format_1s_hash_are_found(tmp_path, monkeypatch):
    model = Row(NaiveBayes(), preprocess=shout).ablated
    former = model.but(preprocess_code=replace(model.preprocess_code, hashed="as format 1 had it"))
    stored = sweep_here(Study(datasets=[numbered()], models={"m": former}), tmp_path).results.runs
    monkeypatch.setattr(pruning, "former_models", lambda _: [former])
    again = sweep_here(Study(datasets=[numbered()], models={"m": model}), tmp_path)
    assert again.trained == [] and again.results.runs.equals(stored)

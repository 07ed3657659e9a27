"""A user's source must be the same text, and so have the same hash, on every Python."""

import ast
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.models import from_torch
from gele_ray.models.source import spelling
from gele_ray.models.source.spelling import portable_source
from tests.custom_models import Mean
from tests.support import sweep_here

# Each as Python 3.11's `ast.unparse` writes it, which is what stored run ids rest on.
SOURCES = [
    "f'{x}'",
    "f\"{x['key']}\"",
    'f"it\'s {x!r:>{width}} {{braces}}\\n"',
    "f'''{x['a']} \"quoted\" here'''".replace("'''", '"""'),
    "f\"{', '.join((f'{n}' for n in x))}\"",
    "f'{(a if b else c)} { {1: 2}[1]} {x:.2f} {(y := 1)}'",
    "f'é\\t\\\\ {x}' + 'plain \"one\"'",
]
SCRIPT = """
import ast, json, runpy, sys
spell = runpy.run_path(sys.argv[1])["portable_source"]
print(json.dumps([spell(ast.parse(source)) for source in json.loads(sys.argv[2])]))
"""


def other_pythons():
    found = [*map(shutil.which, ("python3.11", "python3.12", "python3.13", "python3.14"))]
    found += Path.home().glob(".pyenv/versions/3.1[1-9]*/bin/python")
    working = (
        p for p in found if p and not subprocess.run([p, "-V"], capture_output=True).returncode
    )
    return [sys.executable, *working]


@pytest.mark.parametrize("source", SOURCES)
def test_f_strings_are_spelt_as_python_3_11_spells_them(source):
    assert portable_source(ast.parse(source)) == source
    assert sys.version_info >= (3, 12) or ast.unparse(ast.parse(source)) == source


def test_every_python_on_this_machine_spells_them_alike():
    for python in other_pythons():
        command = [python, "-c", SCRIPT, spelling.__file__, json.dumps(SOURCES)]
        assert json.loads(subprocess.check_output(command)) == SOURCES


def test_runs_under_an_earlier_spelling_are_still_found(tmp_path):
    model = from_torch(Mean, max_epochs=1)
    former = replace(model.code, hashed="as an earlier release had it")

    def sweep(code, **options):
        models = {"m": model.but(code=code), "other": model.but(width=4)}
        return sweep_here(
            Study(datasets=[distant_cue(16)], models=models, seeds=2), tmp_path, **options
        )

    stored = sweep(former).results.runs
    assert sweep(replace(model.code, former=former), models=["other"]).results.runs.equals(stored)
    again = sweep(replace(model.code, former=former))
    assert again.trained == [] and again.results.runs.equals(stored)

"""An export that holds a user's Python."""

import json

import pytest

from gele_ray import Study, read_results
from gele_ray.cli.main import main
from gele_ray.data import distant_cue
from gele_ray.models import from_torch
from tests.custom_models import Mean
from tests.support import sweep_here


@pytest.fixture
def exported(tmp_path):
    study = Study(datasets=[distant_cue(16)], models={"m": from_torch(Mean, max_epochs=1)}, seeds=1)
    sweep_here(study, tmp_path / "results")
    read_results(tmp_path / "results").export(tmp_path / "model")
    return tmp_path / "model"


def test_predict_and_explain_say_that_they_run_it(exported, tmp_path, capsys):
    (texts := tmp_path / "texts.txt").write_text("one text\nanother text\n")
    for command in (["explain", "a text"], ["predict", str(texts), "--out", f"{texts}.csv"]):
        assert main([command[0], str(exported), *command[1:], "--trust-code"]) == 0
        assert capsys.readouterr().err.startswith("Running the Python code of Mean in ")


@pytest.mark.parametrize("named_as_code", [False, True])
def test_a_source_file_that_the_list_lacks_is_refused_and_not_run(exported, capsys, named_as_code):
    about, mark = json.loads((exported / "model.json").read_text()), exported.parent / "ran"
    name = "__init__.py" if named_as_code else "extra.py"
    (exported / "source/code" / name).write_text(f"open({str(mark)!r}, 'w')\n")
    about["sha256"].pop(f"source/code/{name}", None)
    del about["checksum"]  # as format 1 wrote it
    (exported / "model.json").write_text(json.dumps({**about, "format": 1}))
    assert main(["explain", str(exported), "a text"]) == 2 and not mark.exists()
    assert f"{name} is not in the export's list of files" in capsys.readouterr().err

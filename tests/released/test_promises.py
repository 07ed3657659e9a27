"""What a release wrote keeps opening. Never regenerate `format-1/`: commit 93910ec
wrote it, and a new format gets a folder of its own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gele_ray import load_model, read_results
from gele_ray.cli.main import main
from gele_ray.study.study_file import load_study
from tests.support import sweep_here

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "format-1/expected.json").read_text())


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(HERE / "format-1/results", tmp_path / "results")


def test_a_results_folder_of_format_1_gives_its_scores_report_and_status(results, capsys):
    assert read_results(results).scores.to_dicts() == list(map(pytest.approx, EXPECTED["scores"]))
    assert main(["report", str(results)]) == main(["status", str(results)]) == 0
    assert "Stored: 8 runs" in capsys.readouterr().out


def test_its_runs_are_found_again_and_more_can_join_them(results):
    study = load_study(HERE / "study.py")
    assert sweep_here(study, results).trained == []
    before = {path: path.read_bytes() for path in results.glob("runs/*/*/*")}
    (job,) = sweep_here(study, results, seeds=4).trained  # LSVM's first run stands for seed 4
    assert job.title == "RNN-CNN-S on distant_cue, seed 4"
    assert read_results(results).scores["seeds"].unique().to_list() == [4]
    assert (results / "format.json").read_text() == '{"version": 2}'
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("model", ["LSVM", "RNN-CNN-S"])
def test_an_export_of_format_1_predicts_as_it_did_and_so_does_a_new_one(results, tmp_path, model):
    assert main(["export", str(results), "--model", model, "--to", str(tmp_path / "new")]) == 0
    for folder in (HERE / "format-1" / model, tmp_path / "new"):
        found = load_model(folder).probabilities(EXPECTED["texts"])
        np.testing.assert_allclose(found, EXPECTED[model], atol=1e-5)

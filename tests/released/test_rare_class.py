"""A folder that commit b9e2667 wrote for `rare_class.py`. Never regenerate it.

Its validation and test splits lack a class that the models predict, and its metric is macro-F1.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

from gele_ray import load_model, read_results
from gele_ray.cli.main import main
from gele_ray.schedule.changes import changes
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from tests.released.rare_class import study
from tests.support import sweep_here

STORED = Path(__file__).parent / "format-1-rare-class"


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(STORED / "results", tmp_path / "results")


@pytest.mark.parametrize("name", ["by_macro_f1", "by_accuracy"])
def test_macro_f1_is_scored_again_from_the_stored_predictions(results, name):
    found = read_results(results, name)
    test = found.predictions("MNB").filter(split="test", seed=1)
    labels, predicted = test["label"], test["predicted"]
    expected = f1_score(labels, predicted, labels=["a", "b"], average="macro")
    assert expected > f1_score(labels, predicted, average="macro") + 0.2
    finals, trials = (found.runs.filter(stage=stage) for stage in ("final", "search"))
    assert finals["test_macro_f1"].to_list() == pytest.approx([expected] * 2)
    assert trials["validation_macro_f1"].is_null().all()  # they stored no predictions
    assert found.epochs()["validation_macro_f1"].is_null().all()
    assert ("sweep again to choose anew" in str(found)) == (name == "by_macro_f1")


def test_only_runs_that_the_old_definition_steered_are_trained_again(results):
    assert sweep_here(replace(study, metric="accuracy"), results, "by_accuracy").trained == []
    plan = Schedule(study, "by_macro_f1", Options(out=str(results)))
    assert changes(plan) == ["Training MNB again: the definition of macro-F1 changed."]
    assert len(sweep_here(study, results, "by_macro_f1").trained) == 3
    assert "sweep again" not in str(read_results(results, "by_macro_f1"))


def test_dense_naive_bayes_weights_predict_as_they_did(results, tmp_path):
    assert (
        main(["export", str(results), "--study", "by_accuracy", "--to", str(tmp_path / "m")]) == 0
    )
    stored = read_results(results, "by_accuracy").predictions().filter(split="test", seed=1)
    texts = study.datasets[0].sources["test"]["text"].to_pylist()
    found = load_model(tmp_path / "m").probabilities(texts)
    np.testing.assert_allclose(found, stored["scores"].to_list(), atol=1e-6)

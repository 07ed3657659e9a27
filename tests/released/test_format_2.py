"""Results and exports of format 2 keep opening.

Never regenerate `format-2/`: commit 4850671 wrote it.
"""

import json
import shutil

import numpy as np
import pytest

from gele_ray import load_model, read_results
from gele_ray.cli.main import main
from tests.released.format_2_studies import FOLDER, STUDIES
from tests.support import sweep_here

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(FOLDER / "results", tmp_path / "results")


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_gives_its_scores_verdicts_texts_and_report(results, name):
    found, expected = read_results(results, name), EXPECTED["studies"][name]
    # Both rivals in `topics` give every text all labels, which is now a failure with no verdict.
    assert (name == "topics") == ("Embeddings and LoRA failed to learn" in str(found))
    for kind in ["scores"] if name == "topics" else ["scores", "verdicts"]:
        columns = list(expected[kind][0])
        rows = getattr(found, kind).select(columns).to_dicts()
        assert rows == list(map(pytest.approx, expected[kind]))
    assert found.errors("examples")["text"].sort().to_list() == expected["errors"]
    assert main(["report", str(results), "--study", name]) == 0


@pytest.mark.parametrize("name", STUDIES)
def test_its_runs_are_found_again_on_the_same_split(results, name, monkeypatch):
    # Texts of so few words have near-copies, which now stay together.
    monkeypatch.setattr("gele_ray.data.labelled.with_near_keys", lambda rows, notes: rows)
    assert sweep_here(STUDIES[name](), results, name).trained == []


@pytest.mark.parametrize("model", EXPECTED["exports"])
def test_an_export_predicts_as_it_did(model):
    found = load_model(FOLDER / "exports" / model, trust_code=model == "NGRAM")
    expected = EXPECTED["exports"][model]
    np.testing.assert_allclose(
        found.probabilities(EXPECTED["texts"]), expected["scores"], atol=1e-5
    )
    assert found.predict(EXPECTED["texts"]) == expected["labels"]

"""`export --refit`: the chosen settings, trained on all labelled rows."""

import json
import shlex
import shutil

import numpy as np
import pytest

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.export import refit
from gele_ray.models import Blend, FineTuned, LinearSvm, NaiveBayes
from tests.support import TINY, Listed, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

SPLITS = {split: labelled(40, split) for split in ("train", "validation", "test")}
SPLITS["test"] += [("splendid", "1"), ("dreadful", "0")] * 3
TEXTS = [text for text, _ in labelled(20, 5)]


def swept(folder, data=None, **rows):
    sweep_here(Study(datasets=[data or Listed(SPLITS)], models=rows, seeds=1), folder)
    return read_results(folder)


def origin(folder):
    return json.loads((folder / "model.json").read_text())["origin"]


def test_it_is_the_model_of_a_study_whose_train_holds_every_row(tmp_path):
    results = swept(tmp_path / "a", MNB=NaiveBayes())
    results.export(tmp_path / "refit", refit=True, calibrate=False)
    everything = Listed({**SPLITS, "train": [row for rows in SPLITS.values() for row in rows]})
    swept(tmp_path / "b", everything, MNB=NaiveBayes()).export(tmp_path / "all", calibrate=False)
    found, expected = (load_model(tmp_path / name) for name in ("refit", "all"))
    np.testing.assert_allclose(found.probabilities(TEXTS), expected.probabilities(TEXTS), atol=1e-6)
    assert found.predict(["splendid", "dreadful"]) == ["1", "0"]
    card = (tmp_path / "refit/README.md").read_text()
    assert "all 126 labelled texts" in card and "are the study's" in card
    assert read_results(tmp_path / "a").scores.equals(results.scores)


@pytest.mark.parametrize("family", ["gele", "fine_tuned"])
def test_a_network_trains_for_the_steps_that_the_study_found_and_only_once(
    tmp_path, tiny_bert, monkeypatch, family
):
    tuned = FineTuned(tiny_bert, lr=0.01, batch_size=8)
    results = swept(tmp_path, net=TINY.but(max_epochs=4) if family == "gele" else tuned)
    events, execute = [], refit.execute
    monkeypatch.setattr(refit, "execute", lambda *given: execute(*given[:3], events.append))
    for name in ("first", "second"):
        results.export(tmp_path / name, refit=True)
    best = results.epochs().sort("validation_score", descending=True, maintain_order=True)
    assert [event["step"] for event in events if "step" in event] == [best["step"][0]]


def test_the_printed_command_exports_the_recommended_blend(tmp_path, monkeypatch):
    results = swept(tmp_path / "my results", Blend=Blend(), LSVM=LinearSvm(), MNB=NaiveBayes())
    command = str(results).partition("to take it away: ")[2].splitlines()[0]
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)[1:]) == 0
    assert origin(tmp_path / "model")["model"] == results.recommendation["model"][0]
    results.export("blend", "Blend", refit=True)
    assert load_model("blend").predict(["splendid", "dreadful"]) == ["1", "0"]


def test_after_folds_it_is_the_default_while_the_texts_are_at_hand(tmp_path, private_cache, capsys):
    rows = [{"text": f"{text} {n}", "label": y} for n, (text, y) in enumerate(labelled(90, 0))]
    study = Study(datasets=[labelled_texts(rows)], models={"MNB": NaiveBayes()}, folds=3)
    sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    results.export(tmp_path / "all")
    results.export(tmp_path / "fold", refit=False)
    assert [origin(tmp_path / name)["refit_rows"] for name in ("all", "fold")] == [90, None]
    shutil.rmtree(private_cache)
    results.export(tmp_path / "elsewhere")
    assert "one fold's model" in capsys.readouterr().err
    with pytest.raises(InputError, match="not in this machine's cache"):
        results.export(tmp_path / "asked", refit=True)


def test_a_results_folders_code_runs_only_with_trust(tmp_path):
    results = swept(tmp_path, own=Row(NaiveBayes(), preprocess=lambda text: text.upper()))
    with pytest.raises(InputError, match="--trust-code"):
        results.export(tmp_path / "model", refit=True)
    results.export(tmp_path / "model", refit=True, trust_code=True)
    assert load_model(tmp_path / "model", trust_code=True).predict(["splendid"]) == ["1"]

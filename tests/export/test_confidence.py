"""A confidence is a probability, and calibrating changes no prediction."""

import json
import random

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from gele_ray import Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.export.onnx_files import _LabelScores, _Scores
from gele_ray.export.predictor import Predictor
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import Blend, LinearSvm, NaiveBayes, saved
from gele_ray.task.calibration import Calibration, fit_calibration, fit_platt, fit_temperature
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import MultiLabel, SingleLabel
from tests.released.format_2_studies import FOLDER
from tests.support import TINY, sweep_here


def noisy(count, seed):
    """Twenty classes with a word each, which is another class's in a quarter of the texts."""
    rng = random.Random(seed)
    for i in range(count):
        cue = i % 20 if rng.random() < 0.75 else rng.randrange(20)
        yield {"text": f"cue{cue} word{seed}x{i}", "label": f"c{i % 20}"}


def tagged(count, seed):
    """Each text names its labels, so that no model need make an error."""
    rng = random.Random(seed)
    for _ in range(count):
        labels = [label for label in ("blue", "green", "red") if rng.random() < 0.4]
        yield {"text": " ".join(["paint", *labels, f"w{rng.randrange(999)}"]), "labels": labels}


def export(tmp_path, data, model):
    sweep_here(Study(datasets=[data], models={"m": model}, seeds=1), tmp_path / "results")
    assert main(["export", str(tmp_path / "results"), "--to", str(tmp_path / "m")]) == 0
    return load_model(tmp_path / "m")


def test_by_default_the_confidence_is_the_share_of_right_answers(tmp_path):
    model = export(tmp_path, labelled_texts(list(noisy(1000, 0))), LinearSvm())
    new = list(noisy(1000, 1))
    labels, confidence = zip(*model.predict_with_confidence(r["text"] for r in new), strict=True)
    right = np.mean([label == row["label"] for label, row in zip(labels, new, strict=True)])
    assert np.mean(confidence) == pytest.approx(right, abs=0.07) and right > 0.7


def test_a_small_validation_split_gives_no_confidence_unless_it_is_asked_for(tmp_path, capsys):
    model = export(tmp_path, labelled_texts(list(noisy(200, 0))), LinearSvm())
    assert "It gives no confidence" in capsys.readouterr().out
    assert model.predict_with_confidence(["cue3"]) == [("c3", None)]
    assert "%" not in str(model.explain("cue3")) + model.explain("cue3").to_html()
    read_results(tmp_path / "results").export(tmp_path / "asked", calibrate=True)
    assert 0.5 < load_model(tmp_path / "asked").explain("cue3").confidence < 1


def test_an_earlier_export_gives_a_confidence_only_if_it_was_calibrated():
    text = ["film a very bad bad"]
    assert load_model(FOLDER / "exports/Embeddings").predict_with_confidence(text)[0][1] is None
    assert load_model(FOLDER / "exports/CNN").predict_with_confidence(text)[0][1] > 0.5


def test_a_split_with_no_error_claims_no_more_than_its_size_supports():
    labels = np.arange(98) % 3
    scores = softmax(np.eye(3)[labels], axis=1)
    confidence = Calibration(fit_temperature(scores, labels)).apply(scores, SingleLabel).max(axis=1)
    assert confidence == pytest.approx(99 / 100, abs=1e-3)


def test_platts_scaling_is_a_logistic_regression_on_the_logits():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=20_000)
    applies = rng.random(len(logits)) < expit(3 * logits - 1)
    expected = LogisticRegression(C=1e6).fit(logits[:, None], applies)
    fitted = fit_platt(expit(logits), applies)
    assert 1 / fitted.temperature == pytest.approx(expected.coef_.item(), abs=0.02)
    assert fitted.bias == pytest.approx(expected.intercept_.item(), abs=0.02)


def test_separable_labels_keep_their_predictions_and_each_is_explained(tmp_path):
    model = export(tmp_path, labelled_texts(list(tagged(400, 0))), LinearSvm())
    about, new = json.loads((tmp_path / "m/model.json").read_text()), list(tagged(50, 1))
    assert model.predict(new) == [row["labels"] for row in new]
    fitted = Calibration(about["calibration"]["temperature"], about["calibration"]["bias"])
    assert fitted.temperature > 0.05
    assert fitted.apply(about["thresholds"], MultiLabel) == pytest.approx(0.5, abs=0.45)

    why = model.explain("paint red blue")
    found = {part.predicted: part.phrases[0][0] for part in (why, *why.others)}
    assert found == {"red": "red", "blue": "blue"}
    assert "<b>red</b>" in why.to_html() and "<b>blue</b>" in why.to_html()
    nothing = model.explain("paint w1")
    assert nothing.predicted is None and str(nothing).startswith("No label applies")


def test_a_label_with_the_highest_score_and_a_higher_threshold_is_not_explained(tmp_path):
    model, text = export(tmp_path, labelled_texts(list(tagged(60, 0))), TINY), "paint red"
    lowest = model.probabilities([text])[0].argmin()
    thresholds = [0.0 if label == lowest else 1.0 for label in range(3)]
    settings = saved.from_json(json.loads((tmp_path / "m/model.json").read_text()))
    weights = (tmp_path / "m/weights.safetensors").read_bytes()
    decision = Decision(MultiLabel(len(thresholds)), thresholds)
    scorer = TrainedScorer(settings, weights, decision.task)
    why = Predictor(scorer, model.classes, decision).explain(text)
    assert (why.predicted, why.others) == (model.classes[lowest], [])
    assert why.method == "leaving out one word at a time"


@settings(max_examples=50)
@given(st.floats(0.02, 50), st.floats(-5, 5), st.floats(-12, 12))
def test_the_onnx_graph_decides_as_the_raw_scores_do(temperature, bias, threshold):
    logits = threshold + torch.tensor([[-30], [-1], [-1e-3], [1e-3], [1], [30]])
    graph = _LabelScores(lambda ids, _: ids, Calibration(temperature, bias), [expit(threshold)])
    assert (graph(logits, None) > graph.cuts).flatten().tolist() == [False] * 3 + [True] * 3


def with_a_rare_class(count, seed):
    """A tenth of the texts have the word `smoke`, and a third of those are `hot`."""
    rng = random.Random(seed)
    for _ in range(count):
        words = [f"w{rng.randrange(30)}" for _ in range(5)] + ["smoke"] * (rng.random() < 0.1)
        is_hot = rng.random() < (0.35 if "smoke" in words else 0.015)
        yield {"text": " ".join(words), "label": "hot" if is_hot else "ok"}


def test_a_rare_classes_confidence_is_right_and_results_has_the_exports_scores(tmp_path):
    frame = pl.DataFrame(with_a_rare_class(4000, 0))
    rows = {"MNB": NaiveBayes(), "Blend": Blend(), "weighted": LinearSvm(class_weight="balanced")}
    study = Study(datasets=[labelled_texts(frame)], models=rows, seeds=1, metric="macro_f1")
    sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    for name in rows:
        results.export(tmp_path / name, name)
        model, stored = load_model(tmp_path / name), results.predictions(name).filter(split="test")
        texts = frame[stored["example"]]
        np.testing.assert_allclose(
            model.probabilities(texts), stored["scores"].to_list(), atol=1e-5
        )
        assert model.predict(texts) == stored["predicted"].to_list()
    new = pl.DataFrame(with_a_rare_class(4000, 1))
    found = pl.DataFrame(model.predict_with_confidence(new), ["said", "sure"], orient="row")
    hot = new.hstack(found).filter(said="hot")
    assert len(hot) > 100
    assert hot["sure"].mean() == pytest.approx((hot["label"] == "hot").mean(), abs=0.1)
    wrong = results.errors("examples", model="weighted")
    _, sure = zip(*model.predict_with_confidence(wrong["text"].to_list()), strict=True)
    assert wrong["confidence"].to_list() == pytest.approx(sure, abs=1e-5)


@pytest.mark.parametrize("several", [False, True])
def test_calibrating_undoes_a_lean_towards_rare_classes_and_invents_none(several):
    rng, rarity = np.random.default_rng(0), np.linspace(0, 3, 6)
    logits = 2 * rng.normal(size=(8000, 6)) - rarity
    scores_of = expit if several else lambda values: softmax(values, axis=1)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labels = rng.random(logits.shape) < expit(logits) if several else labels
    leaning = scores_of((logits + rarity) / 3)
    found = fit_calibration(leaning, labels).apply(leaning, MultiLabel if several else SingleLabel)
    assert np.abs(found - scores_of(logits)).mean(axis=0).max() < 0.015
    even = rng.normal(size=(1000, 2))
    assert not fit_calibration(
        softmax(even, 1), (even + rng.gumbel(size=(1000, 2))).argmax(1)
    ).class_biases


def test_the_onnx_graph_has_the_classes_biases():
    logits, fitted = (
        torch.randn(9, 3, generator=torch.manual_seed(0)),
        Calibration(2, 0, (1, 0, -2)),
    )
    found = _Scores(lambda ids, _: ids, fitted, (0.0,))(logits, None)
    np.testing.assert_allclose(
        found, fitted.apply(logits.softmax(1).numpy(), SingleLabel), atol=1e-6
    )

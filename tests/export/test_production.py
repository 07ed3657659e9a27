"""Calibration, ONNX, the model card and MLflow."""

import json
import re

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from gele_ray import Search, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import Embeddings, FineTuned, LinearSvm, Predictions, TunedEmbeddings
from gele_ray.task.calibration import calibration_error, fit_temperature
from tests.support import Scripted, numbered, python, sweep_here
from tests.sweep import test_multi_label
from tests.tiny import labelled

pytestmark = pytest.mark.xdist_group("production")

TEST = [{"text": f" {text} ", "label": label} for text, label in labelled(40, 1)]
DATA = labelled_texts(
    [{"text": text, "label": label} for text, label in labelled(200, 0)], test=TEST
)
ONLY_THREE_PACKAGES = """
import json, sys
for name in "torch transformers gele_ray scipy sklearn pyarrow polars".split():
    sys.modules[name] = None  # importing it would raise
{snippet}
print(json.dumps([predict(TEXTS := json.loads(sys.argv[1])), probabilities(TEXTS).tolist()]))
"""


def test_the_temperature_undoes_a_known_one():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(softmax(3 * logits, axis=1), labels) == pytest.approx(3, rel=0.05)
    scores = np.array([[0.9, 0.1]] * 4 + [[0.4, 0.6]] * 4)
    assert calibration_error(scores, np.array([0, 0, 1, 1, 1, 1, 1, 1])) == pytest.approx(0.4)


def test_calibrating_lowers_the_error_and_changes_no_prediction(tmp_path, capsys):
    sweep_here(Study(datasets=[DATA], models={"a <b>": LinearSvm()}), tmp_path / "out")
    assert main(["export", str(tmp_path / "out"), "--calibrate", "--to", str(tmp_path / "m")]) == 0
    said = re.search(r"off by (\S+) points on average, against (\S+)", capsys.readouterr().out)
    after, before = map(float, said.groups())
    model, stored = load_model(tmp_path / "m"), read_results(tmp_path / "out").predictions()
    texts, labels = zip(*(row.values() for row in TEST), strict=True)
    assert model.predict(texts) == stored.filter(split="test", seed=1)["predicted"].to_list()
    error = calibration_error(model.probabilities(texts), np.array(labels, int))
    assert 100 * error == pytest.approx(after, abs=0.06) and after < before / 2
    card = (tmp_path / "m/README.md").read_text()
    assert card.startswith(r"# a \<b\>") and f"off by {after} points" in card
    assert main(["export", str(tmp_path / "out"), "--onnx", "--to", str(tmp_path / "o")]) == 2
    assert "--onnx is for Embeddings, TunedEmbeddings and FineTuned" in capsys.readouterr().err

    (tmp_path / "in.csv").write_text("id,text\n1,good film\n2,\n3,bad film\n")
    assert (
        main(["predict", str(tmp_path / "m"), str(tmp_path / "in.csv"), f"--out={tmp_path}/o.csv"])
        == 0
    )
    assert "1 row with no text (line 3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "kind", ["embeddings", "kernel", "top layers", "LoRA on a decoder", "multi-label"]
)
def test_the_cards_snippet_gives_the_stored_predictions(
    tmp_path, tiny_bert, tiny_gpt2, kind, monkeypatch
):
    if is_large := kind == "embeddings":
        monkeypatch.setattr("torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD", 0)
    data, rows = (
        (test_multi_label.DATA, test_multi_label.TEST) if kind == "multi-label" else (DATA, TEST)
    )
    model = {
        "embeddings": Embeddings(tiny_bert, prefix="the film ", max_length=9),
        "kernel": Embeddings(tiny_bert, layers=2, pooling="both", head="kernel"),
        "top layers": TunedEmbeddings(tiny_bert, lr=0.01, max_epochs=2),
        "LoRA on a decoder": FineTuned(tiny_gpt2, 2, lr=0.02, max_epochs=2),
        "multi-label": FineTuned(tiny_bert, lr=0.01, max_epochs=2),
    }[kind]
    sweep_here(Study(datasets=[data], models={"m": model}, seeds=1), tmp_path / "out")
    results = read_results(tmp_path / "out")
    results.export(tmp_path / "m", onnx=True, calibrate=kind == "multi-label")
    files = {"README.md", "labels.json", "model.onnx", "tokenizer.json"}
    files |= {"model.onnx.data"} if is_large else set()
    assert {path.name for path in (tmp_path / "m").iterdir()} == files
    assert ("model.onnx.data" in (tmp_path / "m/README.md").read_text()) == is_large
    snippet = re.search(r"```python\n(.*)```", (tmp_path / "m/README.md").read_text(), re.DOTALL)[1]
    texts = json.dumps([*(row["text"] for row in rows), " "])
    done = python("-c", ONLY_THREE_PACKAGES.format(snippet=snippet), texts, cwd=tmp_path / "m")
    assert done.returncode == 0, done.stderr
    predicted, scores = json.loads(done.stdout.splitlines()[-1])
    stored = results.predictions().filter(split="test")
    assert predicted == [*stored["predicted"].to_list(), None]
    if kind != "multi-label":
        np.testing.assert_allclose(scores[:-1], stored["scores"].to_list(), atol=1e-3)
    else:
        results.export(tmp_path / "plain", calibrate=True)
        expected = load_model(tmp_path / "plain").probabilities(row["text"] for row in rows)
        np.testing.assert_allclose(scores[:-1], expected, atol=1e-3)


def test_track_copies_a_study_to_a_real_mlflow_store_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient
    from ray import tune

    search, uri = Search({"x": tune.uniform(0, 1)}, trials=2), f"sqlite:///{tmp_path}/mlflow.db"
    study = Study(datasets=[numbered()], models={"it's": Scripted(curve=[0.6, 0.8])}, search=search)
    for seeds, said in ((1, "3 runs; 0 were"), (1, "0 runs; 3 were"), (2, "1 run; 3 were")):
        sweep_here(study, "results", seeds=seeds)
        assert main(["track", "--mlflow", uri]) == 0 and said in capsys.readouterr().out
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent.info.run_id) == 4
    (final,) = (run for run in runs if run.info.run_name == "it's on numbered, seed 2")
    assert final.data.metrics["test_score"] == 0.8 and final.data.params["x"] == "0.7"
    curve = client.get_metric_history(final.info.run_id, "curve/validation_score")
    assert [(point.step, point.value) for point in curve] == [(1, 0.6), (2, 0.8)]


def test_track_sends_texts_only_when_asked(tmp_path, monkeypatch, no_figures):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    rows = [
        {"text": f"QUOKKA{i} {text}", "label": "ab"[i % 2]}
        for i, (text, _) in enumerate(labelled(60, 0))
    ]
    rows.append({**rows[0], "label": "b"})  # a note on the data quotes it
    test = [{"text": f"{row['text']} !", "label": "ab"[i % 3 % 2]} for i, row in enumerate(rows)]
    data = labelled_texts(rows, test=test[:20])
    answers = [{"text": f"{row['text']} !", "predicted": row["text"]} for row in rows[:20]]
    answers[2:] = [{**answer, "predicted": "a"} for answer in answers[2:]]
    pl.DataFrame(answers).write_csv("answers.csv")
    models = {"LSVM": LinearSvm(), "LLM": Predictions("answers.csv"), "raises": Scripted()}
    sweep_here(Study(datasets=[data], models=models, seeds=1), "results")
    assert read_results("results").runs["cause"].drop_nulls().len()

    def sent(*flags):
        assert main(["track", "--mlflow", f"sqlite:///{tmp_path}/mlflow.db", *flags]) == 0
        assert list(tmp_path.glob("mlruns/**/report.html"))
        files = [tmp_path / "mlflow.db", *tmp_path.glob("mlruns/**/*.*")]
        return [path.name for path in files if b"QUOKKA" in path.read_bytes().upper()]

    assert sent() == []
    assert "report.html" in sent("--with-texts")

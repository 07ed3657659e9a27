"""Promises, costs, a limit of latency and slices, from `compare` to an export."""

import json
import random
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import f1_score, precision_score, recall_score

from gele_ray import InputError, Study, compare, load_model
from gele_ray.cli.main import main
from gele_ray.cluster.serving.api import api_of
from gele_ray.data import labelled_texts
from gele_ray.inference.export import Export
from gele_ray.models import Embeddings
from gele_ray.study.study_file import load_study
from gele_ray.sweep import speed
from tests.tiny import BAD, FILLER, GOOD

MODELS = ["LSVM", "MNB", "Blend"]


def rows(count, seed, share=0.25):
    """Noisy evidence, which in the country NL is none."""
    rng, found = random.Random(seed), []
    for number in range(count):
        is_abuse, country = rng.random() < share, rng.choice(["DE", "FR", "FR", "NL", "UK", "UK"])
        odds = 0.5 if country == "NL" else 0.72 if is_abuse else 0.28
        words = [rng.choice(BAD if rng.random() < odds else GOOD) for _ in range(10)]
        text = " ".join(rng.sample(words + rng.choices(FILLER, k=4), 14))
        label = "abuse" if is_abuse else "fine"
        found.append(
            {"text": text, "label": label, "country": country, "user": f"u{seed}-{number}"}
        )
    return pl.DataFrame(found)


TRAIN, TEST, NEW = rows(900, 0), rows(600, 1), rows(3000, 2)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)


def compared(data=TRAIN, **flags):
    usual = {"test": TEST, "models": MODELS, "trials": 0, "executor": "serial", "label": "label"}
    return compare(data, **usual | flags)


def answers(folder, texts=NEW["text"]):
    return np.array(load_model(folder).predict(texts))


def test_a_promised_recall_holds_in_predict_in_the_server_and_in_onnx(tiny_bert, monkeypatch):
    results = compared(min_recall={"abuse": 0.95}, models=[*MODELS, str(tiny_bert)])
    assert "finds at least 95% of 'abuse'" in str(results) and "--no-refit" in str(results)
    assert "(safest class) always answers 'abuse'" in str(results)
    assert "--max-error" not in str(results)
    results.export("model")
    found = answers("model")
    assert 0.95 <= recall_score(NEW["label"], found, pos_label="abuse") < 1
    promised = json.loads(Path("model/model.json").read_text())["promised"]
    on_test = answers("model", TEST["text"]) == "abuse"
    assert (
        promised["answered"] == on_test.sum() and Export.open("model", False).about["format"] == 3
    )
    predictor = load_model("model")

    async def answer(texts):
        return predictor.answers(texts)

    client = TestClient(api_of(Export.open("model", False), answer))
    served = client.post("/predict", json={"texts": NEW["text"][:200].to_list()}).json()
    assert [one["predicted"] for one in served["predictions"]] == found[:200].tolist()
    for flags in ({"refit": True}, {"max_error": 20}):
        with pytest.raises(InputError, match="promises the recall"):
            results.export("other", **flags)

    results.export("plain", str(tiny_bert))
    results.export("onnx", str(tiny_bert), onnx=True)
    expected = answers("plain", TEST["text"]).tolist()
    monkeypatch.chdir("onnx")
    code = Path("README.md").read_text().partition("```python")[2].partition("```")[0]
    exec(code, names := {})
    assert names["predict"](TEST["text"].to_list()) == expected


def test_a_promised_precision_holds_after_folds_and_one_out_of_reach_is_refused():
    results = compared(rows(1500, 3), test=None, min_precision="abuse=0.8")
    results.export("model")
    promised = json.loads(Path("model/model.json").read_text())["promised"]
    stored = results.predictions("MNB").filter(split="test", seed=1, label="abuse")
    assert promised["positives"] == pytest.approx(len(stored) / 5, abs=2)  # its own fold's alone
    assert precision_score(NEW["label"], answers("model"), pos_label="abuse") >= 0.8
    noise = TRAIN.with_columns(pl.col("label").shuffle(0))
    with pytest.raises(InputError, match="at no threshold"):
        compared(noise, min_precision="abuse=0.8", name="noise").export("none")


def test_too_few_rows_for_a_promise_are_an_error_that_counts_them(capsys):
    TRAIN.write_csv("texts.csv")
    command = ["compare", "texts.csv", "--models", "MNB", "--label", "label", "--no-folds"]
    assert main([*command, "--min-recall", "abuse=0.95"]) == 2
    assert re.search(r"at least 59 rows .* tests it on 3\d.*--folds 3", capsys.readouterr().err)
    assert main([*command[:-1], "--min-recall", "abuse=0.95"]) == 2  # in five folds
    assert re.search(r"at least 59 rows .* tests it on 4\d", capsys.readouterr().err)
    assert main([*command, "--min-recall", "abuse=0.95", "--cost", "abuse=3"]) == 2
    assert main([*command, "--cost", "abus=3"]) == 2
    assert "'abuse'" in capsys.readouterr().err and not Path("results").exists()


def test_costs_move_the_answers_and_a_refit_keeps_them():
    def cost(found, true=NEW["label"].to_numpy()):  # noqa: B008
        return ((found != true) * np.where(true == "abuse", 10, 1)).sum()

    results = compared(cost={"abuse": 10})
    leader = results.recommendation.row(0, named=True)
    stored = results.predictions(leader["model"]).filter(split="test", seed=1)
    total = cost(stored["predicted"].to_numpy(), stored["label"].to_numpy())
    assert leader["test"] == pytest.approx(-total / len(stored))
    assert f"cost {total}, where missing 'abuse' costs 10" in str(results)
    assert "(safest class) always answers 'abuse'" in str(results)
    for refit in (False, True):
        results.export(folder := f"model{refit}", refit=refit)
        chances = load_model(folder).predict_proba(NEW["text"])[:, 0]
        least = min(
            cost(np.where(chances > cut, "abuse", "fine")) for cut in np.linspace(0, 1, 200)
        )
        assert (
            cost(answers(folder))
            < 1.1 * least
            < 0.8 * cost(np.where(chances > 0.5, "abuse", "fine"))
        )
    assert answers("modelFalse", TEST["text"]).tolist() == stored["predicted"].to_list()


def test_one_labels_f1_tunes_its_threshold():
    rare, later = rows(1500, 4, share=0.08), rows(3000, 5, share=0.08)
    results = compared(rare, test=later, models="LSVM", metric="f1:abuse")
    stored = results.predictions().filter(split="test", seed=1)
    tuned = f1_score(stored["label"], stored["predicted"], pos_label="abuse")
    assert results.recommendation["test"][0] == pytest.approx(tuned)
    cuts = np.array(stored["scores"].to_list())[:, [0]] > np.linspace(0, 1, 50)
    assert tuned > max(f1_score(stored["label"] == "abuse", cut) for cut in cuts.T) - 0.05
    assert json.loads(results.runs.filter(stage="final")["details"][0])["biases"][0] > 0


def test_a_promise_for_one_label_of_several():
    def several(frame):
        has_film = pl.col("text").str.contains(FILLER[0])
        labels = pl.concat_list(
            pl.when(pl.col("label") == "abuse").then("label"),
            pl.when(has_film).then(pl.lit("other")),
        )
        return frame.with_columns(label=labels.list.drop_nulls())

    compared(several(TRAIN), test=several(TEST), min_recall={"abuse": 0.9}).export("model")
    found = load_model("model").predict(NEW["text"])
    assert 0.9 <= recall_score(NEW["label"] == "abuse", ["abuse" in own for own in found]) < 0.99
    assert (
        np.mean(["other" in own for own in found] == NEW["text"].str.contains(FILLER[0]).to_numpy())
        > 0.9
    )


def test_an_export_with_a_promise_can_be_tested_next_month():
    compared(min_recall="abuse=0.9").export("march")
    flags = {"min_recall": "abuse=0.9", "models": ["march", "MNB"], "name": "april"}
    found = compared(rows(300, 6), test=rows(500, 7), **flags).recommendation
    assert found.filter(model="march")["action"][0] == "keep" and found["test"].min() > 0.4


@pytest.fixture
def latencies(monkeypatch):
    """Gives the rows these milliseconds, in the order in which they are timed."""

    def set_to(*milliseconds):
        left = list(milliseconds)
        monkeypatch.setattr(speed, "_latencies", lambda *_: (left.pop(0) / 1000, 0.0))

    return set_to


def test_only_what_fits_the_limit_leads_or_is_blended(latencies):
    names = ["LSVM", "MNB", "NGRAM", "Blend"]
    latencies(1, 6, 2)
    free = compared(models=names, name="free")
    assert free.recommendation.filter(model="MNB")["latency_ms"][0] == pytest.approx(6)
    latencies(1, 6, 2)
    results = compared(models=names, max_latency="5ms")
    found = {row["model"]: row for row in results.recommendation.iter_rows(named=True)}
    assert found["MNB"]["verdict"] == "too slow" and not found["MNB"]["contender"]
    assert found["Blend"]["latency_ms"] <= 3 and "MNB (6 ms)" in str(results)
    leader = results.recommendation.filter("recommended").row(0, named=True)
    assert leader["validation"] == max(found[name]["validation"] for name in names if name != "MNB")
    results.export("model")
    assert "MNB" not in Path("model/README.md").read_text()
    assert compared(models=names, max_latency="5ms").runs.equals(results.runs)  # nothing is timed

    none = compared(models=names, max_latency="500us")
    assert "No model answers one text within 0.5 ms" in str(none) and "LSVM, at 1 ms" in str(none)
    assert not none.recommendation["recommended"].any() and "to export it" not in str(none)
    with pytest.raises(InputError, match="name it with --model"):
        none.export("none")


def test_a_slow_export_is_replaced_and_folds_share_the_first_ones_timing(latencies):
    compared(models="MNB").export("march")
    latencies(9, 1, 7)  # the export needs no training, and so is timed first
    flags = {"models": ["march", *MODELS], "max_latency": 0.005, "name": "april", "test": None}
    results = compared(rows(500, 8), **flags)
    assert "it takes over 5 ms for a text" in str(results)
    assert results.recommendation.filter(model="Blend")["latency_ms"][0] == pytest.approx(1)


@pytest.mark.parametrize("given", [5, "5", "fast", "0ms", -0.1, True])
def test_a_latency_needs_its_unit(given):
    with pytest.raises(InputError, match="latency"):
        Study(datasets=[labelled_texts(TRAIN)], models={"m": Embeddings()}, max_latency=given)


def test_int8_gives_nearly_the_same_vectors_whatever_the_batch(tiny_bert):
    names = [f"{tiny_bert}:layers", f"{tiny_bert}:int8"]
    results = compared(TRAIN[:300], test=TEST[:60], models=names)
    exact, rounded = (
        np.array(results.predictions(n).filter(split="test", seed=1)["scores"].to_list())
        for n in names
    )
    assert 0 < np.abs(exact - rounded).mean() < 0.05
    results.export("model", names[1])
    model = load_model("model")
    alone = np.concatenate([model.probabilities([text]) for text in TEST["text"][:60]])
    np.testing.assert_allclose(alone, rounded, atol=1e-4)
    with pytest.raises(InputError, match="int8"):
        results.export("onnx", names[1], onnx=True)


def sensitivity(labels, predicted):
    return recall_score(labels, predicted, pos_label="abuse") + np.mean(np.equal(labels, predicted))


@pytest.mark.parametrize("flags", [{}, {"test": None, "folds": 3}, {"metric": sensitivity}])
def test_a_worse_slice_is_named_and_the_scores_are_each_values(flags):
    results = compared(slice="country", models="MNB", **{"metric": "accuracy"} | flags)
    found = results.errors("slices")
    assert found.filter("worse")["value"].to_list() == ["NL"] and "country is 'NL'" in str(results)
    assert ((found["low"] < found["score"]) & (found["score"] < found["high"])).all()
    tested = TRAIN if "folds" in flags else TEST
    stored = results.predictions().filter(split="test", seed=1)
    stored = stored.filter(tested["country"].gather(stored["example"]) == "NL")
    expected = flags.get("metric", lambda a, b: np.mean(np.equal(a, b)))(
        stored["label"].to_list(), stored["predicted"].to_list()
    )
    assert found.filter(value="NL")["examples", "score"].row(0) == (
        len(stored),
        pytest.approx(expected),
    )


def test_without_texts_no_rare_value_is_kept_and_slices_train_nothing_anew():
    TRAIN.drop("country").write_csv("train.csv")
    TEST.with_columns(pl.col("country").replace("UK", "<b>=UK")).write_csv("test.csv")
    command = ["compare", "train.csv", "--test", "test.csv", "--models", "MNB", "--trials", "0"]
    command += ["--label", "label", "--text", "text"]
    assert main(command) == 0
    runs = sorted(Path("results/runs").rglob("*"))
    assert main([*command, "--slice", "country,user", "--no-texts"]) == 0
    assert sorted(Path("results/runs").rglob("*")) == runs
    page = Path("results/studies/train/report.html").read_text()
    assert "&lt;b&gt;=UK" in page and "(rare values)" in page and "u1-" not in page
    stored = pl.read_parquet("results/studies/train/examples/*.parquet")
    assert stored["slice:user"].null_count() == len(stored)
    assert load_study(Path("train_study.py")).datasets[0].reading.slice == ("country,user",)
    assert main([*command, "--slice", "region"]) == 2

"""Ordered classes, from the command to an export."""

import json
import random
import re

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import cohen_kappa_score, mean_absolute_error

from gele_ray import InputError, Study, load_model, read_results, significance
from gele_ray.cli.main import main
from gele_ray.cluster.serving.api import api_of
from gele_ray.data import labelled_texts
from gele_ray.inference.export import Export
from gele_ray.models import Blend, NaiveBayes, NgramSvm, Predictions
from gele_ray.study.study_file import load_study
from tests.custom_models import FAMILIES, every_family
from tests.export.test_production import ONLY_THREE_PACKAGES
from tests.support import python, sweep_here
from tests.tiny import BAD, FILLER, GOOD

pytestmark = pytest.mark.xdist_group("ordered")

ORDER = ["none", "low", "medium", "high", "urgent"]
QUICK = ["MNB", "NGRAM", "embeddings", "layers", "torch"]


def rows(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        place = rng.randrange(5)
        words = [rng.choice(GOOD if rng.random() < (place + 0.5) / 5 else BAD) for _ in range(8)]
        words += rng.choices(FILLER, k=3)
        yield {"text": " ".join(rng.sample(words, len(words))), "label": ORDER[place]}


TRAIN, TEST = list(rows(300, 0)), list(rows(80, 2))
DATA = labelled_texts(TRAIN, validation=list(rows(80, 1)), test=TEST, ordered=ORDER)
TEXTS = [row["text"] for row in TEST]


def places(stored):
    return [list(map(ORDER.index, stored[column])) for column in ("label", "predicted")]


def check_rows(models, tmp_path):
    sweep_here(Study(datasets=[DATA], models=models, seeds=1), tmp_path / "out")
    results = read_results(tmp_path / "out")
    for run in results.runs.filter(stage="final").to_dicts():
        assert run["status"] == "done", run["details"]
        for split in ("validation", "test"):
            stored = results.predictions(run["model"]).filter(split=split)
            kappa = cohen_kappa_score(*places(stored), labels=range(5), weights="quadratic")
            assert run[f"{split}_score"] == pytest.approx(kappa)
        assert kappa > 0.5, run["model"]
        results.export(tmp_path / run["model"], run["model"])
        model = load_model(tmp_path / run["model"], trust_code=True)
        assert model.classes == ORDER
        assert model.predict(TEXTS) == stored["predicted"].to_list()
        np.testing.assert_allclose(
            model.probabilities(TEXTS), stored["scores"].to_list(), atol=1e-3
        )
        assert model.explain(TEXTS[0]).predicted == stored["predicted"][0]
    return results


def test_rows_learn_are_scored_as_by_scikit_learn_and_export(tmp_path, tiny_bert, no_timing):
    families = every_family(tiny_bert, "elmo")
    results = check_rows({name: families[name] for name in QUICK} | {"Blend": Blend()}, tmp_path)
    assert results.errors("classes")["label"].to_list() == ORDER

    async def answer(texts):
        return load_model(tmp_path / "Blend", trust_code=True).answers(texts)

    client = TestClient(api_of(Export.open(tmp_path / "Blend", trust_code=True), answer))
    served = client.post("/predict", json={"texts": TEXTS}).json()["predictions"]
    stored = results.predictions("Blend").filter(split="test")
    assert [row["predicted"] for row in served] == stored["predicted"].to_list()


@pytest.mark.hub
def test_every_other_family_does_and_onnx_answers_alike(tmp_path, tiny_bert, tiny_elmo, no_timing):
    families = every_family(tiny_bert, tiny_elmo)
    # The tiny ELMo needs many more epochs unless it is tuned.
    names = [name for name in FAMILIES if name not in (*QUICK[:3], "zero-shot", "ELMo")]
    models = {name: families[name] for name in names}
    models |= {n: m.but(max_epochs=4) for n, m in models.items() if m.schedule().batch_size}
    results = check_rows(models, tmp_path)
    results.export(tmp_path / "onnx", "layers", onnx=True)
    snippet = re.search(r"```python\n(.*)```", (tmp_path / "onnx/README.md").read_text(), re.S)[1]
    script = ONLY_THREE_PACKAGES.format(snippet=snippet)
    done = python("-c", script, json.dumps(TEXTS), cwd=tmp_path / "onnx")
    stored = results.predictions("layers").filter(split="test")
    assert json.loads(done.stdout.splitlines()[-1])[0] == stored["predicted"].to_list()


def test_the_nearer_model_leads_and_is_better_by_the_distance(tmp_path, no_timing):
    far = [{**row, "predicted": "none" if n % 2 else "?"} for n, row in enumerate(TEST)]
    pl.DataFrame(far).select("text", "predicted").write_csv(tmp_path / "far.csv")
    models = {"far": Predictions(str(tmp_path / "far.csv")), "NGRAM": NgramSvm()}
    models["blind"] = NgramSvm(C=1e-12)
    study = Study(datasets=[DATA], models=models, metric="mean_distance", baseline="far")
    stored = sweep_here(study, tmp_path).results
    results = read_results(tmp_path)
    distance = mean_absolute_error(
        *places(results.predictions("NGRAM").filter(split="test", seed=1))
    )
    assert stored.mean("texts", "NGRAM") == pytest.approx(-100 * distance)
    assert stored.ranked("texts", ["blind", "NGRAM"]) == ["NGRAM", "blind"]
    assert stored.mean("texts", "far") < -200
    assert results.verdicts.filter(model="NGRAM")["verdict"].item() == "better"


def test_the_order_is_in_a_runs_id(tmp_path, no_timing):
    ids, by_name = [], sorted(ORDER)
    for ordered in (None, by_name, [by_name[0], "unused", *by_name[1:]]):
        data = labelled_texts(TRAIN, ordered=ordered)
        study = Study(datasets=[data], models={"MNB": NaiveBayes()}, metric="accuracy", seeds=1)
        ids += [job.run_id for job in sweep_here(study, tmp_path).trained]
    assert len(set(ids)) == 3
    with pytest.raises(InputError, match="Give --ordered"):
        sweep_here(
            Study(datasets=[labelled_texts(TRAIN)], models=study.models, metric="kappa"), tmp_path
        )


def test_compare_names_the_flag_and_with_it_folds_and_refits_follow(
    tmp_path, monkeypatch, capsys, no_timing
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gele_ray.report.files.refresh_report", lambda study: None)
    pl.DataFrame(TRAIN).write_csv("rows.csv")
    command = ["compare", "rows.csv", "--trials=0", "--seeds=1", "--executor=serial"]
    assert main([*command, "--models=MNB", "--no-folds", "--out=plain"]) == 0
    flag = re.search(r"give (--ordered \S+)\.", capsys.readouterr().out)[1].split()
    assert main([*command, "--models=MNB,NGRAM", "--folds=3", *flag]) == 0
    printed, results = capsys.readouterr().out, read_results("results")
    assert "quadratic kappa" in printed and "classes away from the label" in printed
    assert load_study(tmp_path / "rows_study.py").datasets[0].reading.ordered == ORDER

    numbers = pl.col("label", "predicted").replace_strict(ORDER, list(range(5)))
    tested = results.predictions().filter(split="test").drop("scores")
    outside = significance(tested.with_columns(numbers), "MNB", "kappa", deterministic=["MNB"])
    assert outside["difference"].item() == pytest.approx(results.verdicts["difference"].item())
    with pytest.raises(InputError, match="no numbers"):
        significance(tested, "MNB", "kappa")

    assert main(["export", "--model=NGRAM", "--refit", "--to=model"]) == 0
    answers = {
        "label": [row["label"] for row in TEST],
        "predicted": load_model("model").predict(TEXTS),
    }
    assert cohen_kappa_score(*places(answers), weights="quadratic") > 0.6

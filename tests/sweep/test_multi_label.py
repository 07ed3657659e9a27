"""Multi-label data through every family, from the sweep to an export."""

import json
import random

import polars as pl
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from gele_ray import InputError, Study, load_model, read_results, significance
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes, NgramSvm, ZeroShot
from gele_ray.schedule.cell_spec import capped
from tests.custom_models import FAMILIES, every_family
from tests.support import sweep_here
from tests.tiny import FILLER

pytestmark = pytest.mark.xdist_group("multi-label")

CUES = {"praise": "good", "blame": "bad", "scorn": "awful"}
TRAINING = [name for name in FAMILIES if name != "zero-shot"]
binarised = MultiLabelBinarizer().fit([CUES]).transform


def rows(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        labels = [name for name in CUES if rng.random() < 0.35]
        words = [CUES[name] for name in labels * 2] + rng.choices(FILLER, k=4)
        noise = ["scorn"] * (rng.random() < 0.05)
        yield {"text": " ".join(rng.sample(words, len(words))), "labels": labels + noise}


TEST = list(rows(60, 2))
DATA = labelled_texts(list(rows(200, 0)), validation=list(rows(60, 1)), test=TEST)


@pytest.fixture(scope="module")
def swept(tmp_path_factory, tiny_bert, tiny_elmo):
    folder, families = tmp_path_factory.mktemp("multi"), every_family(tiny_bert, tiny_elmo)
    models = {name: capped(families[name], 6) for name in TRAINING}
    models |= {n: m.but(max_epochs=6) for n, m in models.items() if m.schedule().batch_size}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        sweep_here(
            Study(datasets=[DATA], models=models, seeds=1, metric="micro_f1"), folder / "out"
        )
    return folder / "out"


@pytest.mark.parametrize("name", TRAINING)
def test_a_family_learns_is_scored_as_by_scikit_learn_and_exports(swept, tmp_path, name):
    results = read_results(swept)
    (run,) = results.runs.filter(model=name).to_dicts()
    assert run["status"] == "done", run["details"]
    for split in ("validation", "test"):
        stored = results.predictions(name).filter(split=split)
        pair = [binarised(stored[column].to_list()) for column in ("label", "predicted")]
        assert run[f"{split}_score"] == pytest.approx(metrics.f1_score(*pair, average="micro"))
        assert run[f"{split}_macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
        assert run[f"{split}_accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert run["test_score"] > 0.6  # answering every label gives 0.53
    results.export(tmp_path / "model", name)
    model = load_model(tmp_path / "model", trust_code=True)
    assert model.predict(row["text"] for row in TEST) == stored["predicted"].to_list()
    explained = model.explain(TEST[0]["text"])
    labels = {part.predicted for part in (explained, *explained.others)} - {None}
    assert labels == set(stored["predicted"][0])


def test_predict_writes_lists_that_read_back_as_multi_label(swept, tmp_path):
    read_results(swept).export(tmp_path / "model", "NGRAM")
    pl.DataFrame(TEST).select("text").write_csv(tmp_path / "in.csv")
    expected = read_results(swept).predictions("NGRAM").filter(split="test")["predicted"].to_list()
    for out in (tmp_path / f"out.{suffix}" for suffix in ("csv", "jsonl", "parquet")):
        assert (
            main(["predict", str(tmp_path / "model"), str(tmp_path / "in.csv"), f"--out={out}"])
            == 0
        )
        found = labelled_texts(out, text="text", label="predicted").read_sources()["train"]
        assert found.rows["label"].to_pylist() == expected


def test_folds_verdicts_significance_and_the_report(tmp_path):
    data, models = labelled_texts(list(rows(150, 0))), {"MNB": NaiveBayes(), "NGRAM": NgramSvm()}
    sweep_here(Study(datasets=[data], models=models, metric="macro_f1", folds=3), tmp_path)
    results = read_results(tmp_path)
    stored = results.predictions().filter(split="test").drop("scores")
    as_json = pl.col("label", "predicted").map_elements(
        lambda own: json.dumps(own.to_list()), pl.String
    )
    stored.with_columns(as_json).write_csv(tmp_path / "lists.csv")
    for source in (stored, tmp_path / "lists.csv"):
        outside = significance(source, "MNB", "macro_f1")
        assert outside["difference"].item() == pytest.approx(results.verdicts["difference"].item())
    assert main(["report", str(tmp_path), "--metric", "roc_auc"]) == 0
    assert main(["report", str(tmp_path), "--metric", "mcc"]) == 2


def test_a_row_that_gives_one_class_is_refused_in_the_plan(tmp_path, tiny_bert):
    with pytest.raises(InputError, match="nearest on texts: it gives each text one class"):
        sweep_here(Study(datasets=[DATA], models={"nearest": ZeroShot(tiny_bert)}), tmp_path)

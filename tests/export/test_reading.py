"""An export reads its input as the study did, and is the model that the report recommended."""

import json
import random
import shutil

import pandas as pd
import polars as pl
import pytest

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.common import checksums
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes
from tests.support import Listed, Scripted, sweep_here

pytestmark = pytest.mark.xdist_group("reading")


def tickets(count, seed):
    """The label follows from the subject, one word. The body is noise."""
    rng = random.Random(seed)
    cues = {"billing": ["invoice", "refund"], "delivery": ["parcel", "courier"]}
    labels = [rng.choice(list(cues)) for _ in range(count)]
    noise = ["".join(rng.choices("abcdefgh", k=5)) for _ in range(40)]
    return pl.DataFrame(
        {"Betreff": rng.choice(cues[y]), "Inhalt": " ".join(rng.choices(noise, k=6)), "label": y}
        for y in labels
    )


NEW = tickets(20, 1)
RIGHT = NEW["label"].to_list()
JOINED = pl.concat_str("Betreff", "Inhalt", separator=" ")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        data = labelled_texts(tickets(200, 0), text="Betreff,Inhalt")
        sweep_here(Study(datasets=[data], models={"MNB": NaiveBayes()}), folder / "results")
        read_results(folder / "results").export(folder / "model")
    return folder / "model"


@pytest.fixture
def predict(trained, tmp_path):
    """Predicts with an export that remembers these columns. Returns None if it refuses."""

    def run(rows, remembered=None, header=True, name="new.csv"):
        model = shutil.copytree(trained, tmp_path / "model")
        about = json.loads((model / "model.json").read_text())
        about["text_columns"] = remembered or about["text_columns"]
        (model / "model.json").write_bytes(checksums.to_json(about))
        rows.write_csv(tmp_path / name, include_header=header, quote_style="never")
        status = main(["predict", str(model), str(tmp_path / name), f"--out={tmp_path}/out.csv"])
        return None if status == 2 else pl.read_csv(tmp_path / "out.csv")["predicted"].to_list()

    return run


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (NEW, {}),
        (NEW.select("Inhalt", "Betreff"), {}),
        (NEW.rename(str.upper), {}),
        (NEW, {"remembered": ["Betreff,Inhalt"]}),  # as earlier releases wrote it
        (NEW.drop("label"), {"remembered": ["Betreff,Inhalt"]}),
        (NEW, {"remembered": ["1,2"]}),
        (NEW, {"remembered": ["1"]}),
        (NEW, {"remembered": ["column_1", "column_2"], "header": False}),
        (NEW.select(id=pl.int_range(20), message=JOINED), {}),
        (NEW.select(author=pl.col("Inhalt"), text=JOINED), {"remembered": ["column_1"]}),
        (NEW.select(pl.lit("Hello, ") + JOINED), {"header": False, "name": "new.txt"}),
    ],
)
def test_the_studys_columns_are_read_or_what_can_only_mean_them(predict, rows, options):
    assert predict(rows, **options) == RIGHT


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (NEW.drop("Betreff"), {}),
        (NEW.drop("Betreff"), {"remembered": ["Betreff,Inhalt"]}),
        (NEW.rename({"Betreff": "re", "Inhalt": "body"}), {}),
        (NEW, {"header": False}),
    ],
)
def test_a_file_that_could_be_misread_is_refused(predict, rows, options, capsys):
    assert predict(rows, **options) is None
    assert "The model reads 'Betreff' + 'Inhalt'" in capsys.readouterr().err


def test_python_reads_frames_and_rows_in_the_same_way(trained):
    model, pairs = load_model(trained), NEW.drop("label")
    for given in (NEW, NEW.to_pandas(), NEW.to_arrow(), NEW.iter_rows(named=True), pairs.rows()):
        assert model.predict(given) == RIGHT
    with pytest.raises(InputError, match="plainly 'Betreff'"):
        model.predict(NEW.drop("Betreff"))


def test_a_missing_text_gets_no_prediction(trained):
    model = load_model(trained)
    assert model.predict(["", "parcel", None, " \t", float("nan")]) == [
        None,
        "delivery",
        *[None] * 3,
    ]
    assert model.predict(pd.Series(["refund", None], dtype="string")) == ["billing", None]
    assert model.predict_with_confidence([None]) == [(None, None)]


def test_export_takes_the_model_that_the_latest_report_recommends(tmp_path, capsys, no_figures):
    # A model is right on the first texts of a split, where the b's are. Texts 10 on are a's.
    splits = {
        split: [(f"{split} {i} {'ba'[i >= 10]}", "ba"[i >= 10]) for i in range(100)]
        for split in ("train", "validation", "test")
    }
    models = {"accurate": NaiveBayes(alpha=1000), "balanced": Scripted(curve=[0.8])}
    study = Study(datasets=[Listed(splits)], models=models, metric="accuracy", seeds=1)
    results = str(tmp_path / "r")

    def exported(*flags):
        assert main(["export", results, "--to", str(tmp_path / "m"), *flags]) == 0
        origin = json.loads((tmp_path / "m/model.json").read_text())["origin"]
        shutil.rmtree(tmp_path / "m")
        return origin["model"], origin["scores"]["test"]

    by_accuracy, by_balance = ("accurate", 0.9), ("balanced", pytest.approx((1 + 70 / 90) / 2))
    sweep_here(study, results)
    assert exported() == by_accuracy
    assert exported("--metric", "balanced_accuracy") == by_balance
    assert main(["report", results, "--metric=balanced_accuracy", f"--out={tmp_path}/out"]) == 0
    assert exported() == by_balance
    assert "by balanced accuracy, the metric of the latest report" in capsys.readouterr().out
    assert exported("--metric", "accuracy") == by_accuracy
    sweep_here(study, results)  # which trains nothing, and recommends by accuracy again
    assert exported() == by_accuracy

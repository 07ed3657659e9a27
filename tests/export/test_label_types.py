"""Labels come back in the type that they had, and numbers are in their order."""

import json

import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from gele_ray import Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes, from_sklearn
from gele_ray.task.labels import in_class_order
from tests.support import sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")
CUES = ["poor", "fair", "superb"]


def rated(labels, rows=90):
    texts = [f"{CUES[n % len(labels)]} film w{n}" for n in range(rows)]
    return pl.DataFrame({"text": texts, "label": [labels[n % len(labels)] for n in range(rows)]})


def exported(data, folder, model=None, **options):
    study = Study(datasets=[labelled_texts(data)], models={"m": model or NaiveBayes()}, seeds=1)
    sweep_here(study, folder / "results")
    read_results(folder / "results").export(folder / "model", **options)
    return read_results(folder / "results"), load_model(folder / "model", trust_code=True)


@pytest.mark.parametrize(
    ("labels", "form"),
    [
        ([-1, 2, 10], "frame"),
        ([-1, 2, 10], "csv"),
        ([0.5, 1.0, 10.5], "csv"),
        ([False, True], "ndjson"),
        (["1", "2", "10"], "frame"),
        (["1", "2", "10"], "ndjson"),
        ([[1], [2], [2, 10]], "parquet"),
    ],
    ids=str,
)
def test_predictions_equal_the_labels_that_were_given(tmp_path, labels, form):
    data = frame = rated(labels)
    if form != "frame":
        getattr(frame, f"write_{form}")(data := tmp_path / f"rated.{form}")
    results, model = exported(data, tmp_path, refit=form == "csv")
    assert repr(model.predict(frame)) == repr(frame["label"].to_list())
    assert model.classes == frame["label"].explode().unique(maintain_order=True).to_list()
    stored = results.predictions()
    assert stored["predicted"].equals(frame["label"].gather(stored["example"]), check_dtypes=True)
    assert results.errors("classes")["label"].sort().to_list() == sorted(model.classes)


def test_a_file_keeps_its_spelling_and_json_gets_the_type(tmp_path):
    rated(["FALSE", "TRUE"]).write_csv(given := tmp_path / "given.csv")
    _, model = exported(given, tmp_path)
    assert model.predict(frame := pd.read_csv(given)) == frame["label"].tolist()
    assert str(model.explain("poor film")).startswith("False")
    for out in (tmp_path / "out.csv", tmp_path / "out.jsonl"):
        assert main(["predict", str(tmp_path / "model"), str(given), "--out", str(out)]) == 0
    assert "poor film w0,FALSE,FALSE," in (tmp_path / "out.csv").read_text()
    assert json.loads(out.read_text().splitlines()[0])["predicted"] is False


def test_codes_stay_text(tmp_path):
    rated(["01", "1", "2"]).write_csv(given := tmp_path / "codes.csv")
    assert exported(given, tmp_path)[1].classes == ["01", "1", "2"]


def test_an_estimator_gets_class_numbers_in_the_order_of_the_ratings(tmp_path):
    estimator = from_sklearn(LogisticRegression(), features="counts")
    _, model = exported(rated([1, 2, 10]), tmp_path, estimator)
    assert model.probabilities(CUES).argmax(axis=1).tolist() == [0, 1, 2]


def test_numbers_inside_a_name_are_ordered_by_value():
    names = ["-2", "-1", "0.5", "2", "2 stars", "10", "10 stars", "P2", "P10", "a", "b"]
    assert in_class_order(sorted(names)) == names


def test_an_unused_field_of_a_row_may_hold_anything(tmp_path):
    _, model = exported(rated([1, 2]), tmp_path)
    assert model.predict([{"id": 1, "text": "poor"}, {"id": {"a": []}, "text": "fair"}]) == [1, 2]

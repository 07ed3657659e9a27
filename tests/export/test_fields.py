"""A study of pairs with columns, and all that comes after it."""

import runpy
import shutil

import polars as pl
import pytest
from fastapi.testclient import TestClient
from openapi_spec_validator import validate

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.cluster.serving.api import api_of
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.data.readers.text_columns import texts_of
from gele_ray.inference.export import Export
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import Exported, NaiveBayes, Predictions
from gele_ray.report.summary import summary_text
from gele_ray.results.comparisons import Comparisons
from gele_ray.study.study_file import load_study, write_study_file
from gele_ray.task.inputs import ColumnField, Inputs, TextField
from tests.support import sweep_here
from tests.tiny import reviews

pytestmark = pytest.mark.usefixtures("no_timing", "no_figures")

FLAGS = {"pair": ["text", "reply"], "columns": ["amount", "zip", "day"]}
ARGUMENTS = ["--pair", "text,reply", "--columns", "amount,zip,day"]


def rows(count, seed):
    """As a German spreadsheet writes them. Most amounts and days are unclear by themselves."""
    numbers = range(count)
    return reviews(count, seed).with_columns(
        reply=reviews(count, f"reply {seed}")["text"],
        amount=pl.Series([f"1.{n:03}" if n % 9 else ["", "-2,5"][n % 2] for n in numbers]),
        zip=pl.Series([f"0{2130 + n % 3}" for n in numbers]),
        day=pl.Series([f"{1 + n % 14:02}/02/2024" for n in numbers]),
    )


def study_of(data, **models):
    return Study(datasets=[data], models={"MNB": NaiveBayes(), **models}, seeds=1, confirm=False)


def answers_of(model, results):
    return read_results(results).predictions(model).filter(split="test").sort("example")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("fields")
    rows(150, 0).write_csv(home / "train.csv")
    rows(30, 1).write_csv(home / "test.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(home / "cache"))
        patch.setattr("gele_ray.sweep.driver.measure_speeds", lambda *_: False)
        sweep_here(study_of(dataset(home)), home / "results")
        assert main(["export", str(home / "results"), "--to", str(home / "model")]) == 0
    return home


def dataset(home, **flags):
    return labelled_texts(home / "train.csv", test=home / "test.csv", **FLAGS | flags)


@pytest.fixture
def asked(monkeypatch):
    """The inputs that reach a model."""
    found, features = [], TrainedScorer.features
    monkeypatch.setattr(
        TrainedScorer, "features", lambda self, texts: features(self, found.extend(texts) or texts)
    )
    return found


@pytest.fixture(scope="module")
def client(home):
    async def answer(texts):
        return load_model(home / "model").answers(texts)

    return TestClient(api_of(Export.open(home / "model", False), answer))


def test_every_way_in_asks_about_the_studys_inputs_and_gives_its_answers(
    home, client, asked, tmp_path
):
    stored = answers_of("MNB", home / "results")
    texts = load_corpus(dataset(home), None, None, None).splits["test"].examples()["text"]
    assert texts[1].as_py().endswith(" ¦ amount: 1001 ¦ zip: 02131 ¦ day: 2024-02-02")
    model, frame = load_model(home / "model"), rows(30, 1)
    typed = frame.with_columns(
        pl.col("amount").str.replace_many([".", ","], ["", "."]).cast(float, strict=False),
        pl.col("zip").cast(int),
        pl.col("day").str.to_date("%d/%m/%Y"),
    )

    def served(items):
        found = client.post("/predict", json={"texts": items}).json()["predictions"]
        return [answer["predicted"] for answer in found]

    def in_a_file(given):
        given.write_csv(file := tmp_path / "new.csv")
        out = tmp_path / "out.parquet"
        assert main(["predict", str(home / "model"), str(file), "--out", str(out)]) == 0
        return pl.read_parquet(out)["predicted"].to_list()

    tuples = frame.select(model.inputs.names).rows()
    ways = {
        model.predict: [frame, typed.to_pandas(), typed.to_dicts(), tuples],
        served: [frame.to_dicts(), tuples],
        in_a_file: [frame.select(reversed(frame.columns)), typed],
    }
    for way, forms in ways.items():
        for given in forms:
            asked.clear()
            assert way(given) == stored["predicted"].to_list() and asked == texts.to_pylist()


ROW = {"text": "good", "reply": "", "amount": 5, "zip": "new", "day": None}


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({k: v for k, v in ROW.items() if k != "amount"}, "has no (column )?'amount'"),
        ({k: v for k, v in ROW.items() if k != "reply"}, "has no (column )?'reply'"),
        (ROW | {"amount": "much"}, "column 'amount', .* 1: 'much' is no number"),
        (ROW | {"amount": float("inf")}, "column 'amount', .* is no number"),
        (ROW | {"day": "soon"}, "column 'day', .* 1: 'soon' is no date"),
        (ROW | {"zip": {"a": 1}}, "column 'zip', .* is not one category"),
    ],
)
def test_a_missing_or_unreadable_column_is_named(home, row, problem):
    for given in ([row], pl.DataFrame([row])):
        with pytest.raises(InputError, match=problem):
            load_model(home / "model").predict(given)


def test_a_category_is_not_taken_for_a_missing_text():
    inputs = Inputs((TextField("text"),), columns=(ColumnField("amount", "number"),))
    frame = pl.DataFrame({"amount": [1, 2], "team": ["first line", "second line"]})
    with pytest.raises(InputError, match="has no column 'text'"):
        list(texts_of(frame, ["text"], ["a", "b"], inputs))


def test_new_categories_and_empty_values_are_answered_and_plain_texts_are_not(home, client):
    model = load_model(home / "model")
    assert [a is None for a in model.predict([ROW, dict.fromkeys(ROW), None])] == [0, 1, 1]
    for texts in (["good"], [("good", "bad")], ["a ‖ b ¦ amount: 1,5 ¦ zip: 1 ¦ day:"]):
        with pytest.raises(InputError, match="reads the pair 'text' and 'reply', with 'amount'"):
            model.predict(texts)
    refused = client.post("/predict", json={"texts": [ROW, ROW | {"amount": "much"}]})
    assert refused.status_code == 422 and "column 'amount', text 2" in refused.text


def test_the_schema_the_card_and_explain_have_the_fields(home, client, monkeypatch, capsys):
    validate(document := client.get("/openapi.json").json())
    body = document["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    texts = body["schema"]["properties"]["texts"]
    assert texts["items"]["required"] == list(ROW)
    assert client.post("/predict", json={"texts": texts["examples"][0]}).status_code == 200
    monkeypatch.chdir(home / "model")
    card = (home / "model/README.md").read_text("utf-8")
    (home / "card.py").write_text(card.split("```")[1].removeprefix("python"), "utf-8")
    runpy.run_path(str(home / "card.py"))
    assert capsys.readouterr().out in ("['p']\n", "['n']\n")
    assert main(["explain", ".", "good", "bad"]) == 2
    assert "--column amount=VALUE" in capsys.readouterr().err
    assert main(["explain", ".", "good", "bad", *(f"--column={c}=" for c in FLAGS["columns"])]) == 0


def test_refits_suspects_and_the_study_file_keep_the_fields(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(home / "results", "results")
    assert main(["export", "--refit", "--to", "all"]) == 0
    assert load_model("all").predict([ROW]) == ["p"]
    assert main(["suspects", "--to", "suspects.csv"]) == 0
    found = pl.read_csv("suspects.csv", infer_schema=False)
    assert len(found) == 180 and {*FLAGS["columns"], "reply"} <= set(found.columns)
    data = {"train": str(home / "train.csv"), **FLAGS}
    study = study_of(labelled_texts(**data))
    assert load_study(write_study_file(study, data, "again")).datasets == study.datasets


def test_the_written_splits_serve_as_predictions_with_or_without_their_numbers(home, tmp_path):
    files = [str(home / "train.csv"), "--test", str(home / "test.csv")]
    assert main(["data", "split", *files, *ARGUMENTS, "--to", str(tmp_path)]) == 0
    test = pl.read_csv(tmp_path / "test.csv", infer_schema=False).with_columns(predicted="label")
    assert test.columns == ["example", *ROW, "label", "predicted"]
    forms = {"all": test, "fields": test.drop("example"), "numbers": test.drop("amount")}
    for name, frame in forms.items():
        frame.reverse().write_csv(tmp_path / f"{name}.csv")
    models = {name: Predictions(tmp_path / f"{name}.csv") for name in forms}
    sweep_here(study_of(dataset(home), **models), tmp_path / "results")
    for name in forms:
        assert answers_of(name, tmp_path / "results")["predicted"].equals(test["label"])


def test_an_export_is_tested_on_the_fields_that_it_reads_and_on_unseen_rows(home, tmp_path):
    mirrors = rows(150, 0).head(10).rename({"text": "reply", "reply": "text"})
    later = pl.concat([rows(30, 1), mirrors], how="diagonal").with_columns(more=1)
    old = Exported(home / "model", trained_in=home / "results")
    train, more = rows(60, 2).with_columns(more=1), ["more", "day", "zip", "amount"]
    data = labelled_texts(train, test=later, pair=FLAGS["pair"], columns=more)
    sweep_here(study_of(data, old=old), tmp_path)
    found = answers_of("old", tmp_path)
    assert found["predicted"].to_list() == load_model(home / "model").predict(rows(30, 1))
    with pytest.raises(InputError, match=r"old reads the pair .* Give the same --pair"):
        sweep_here(study_of(dataset(home, columns="zip"), old=old), tmp_path / "other")


def test_the_findings_name_the_flag_and_no_column_is_a_telling_word(tmp_path):
    data = rows(300, 3).with_columns(team=pl.col("label") + "team")
    for name, flags in {"unread": {}, "read": {"columns": "team"}}.items():
        swept = sweep_here(study_of(labelled_texts(data, **flags)), tmp_path / name)
        said = summary_text(Comparisons(swept.results), under_table=True)
        assert ("give --columns team." in said) == (name == "unread")
        assert "'team' nearly gives the label away" in said and "'pteam'" not in said

"""Rows with other preprocessing or fewer training rows, and the learning curve."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError, Row, Study, grid, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes
from gele_ray.models.training_set import nested_sample
from tests.support import Scripted, numbered, read_table, sweep_here
from tests.tiny import labelled


def records(count, seed, spell=str):
    return [{"text": spell(text), "label": label} for text, label in labelled(count, seed)]


SHOUTED = labelled_texts(records(100, 0), test=records(80, 1, str.upper))


def quietly(text):
    return text.lower()


def no_text(text):
    return None


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.integers(0, 99), st.data())
def test_samples_are_stratified_nested_and_hold_every_class(counts, seed, data):
    classes = np.repeat(np.arange(len(counts)), counts)
    small, large = sorted(data.draw(st.integers(len(counts), len(classes))) for _ in range(2))
    few, many = (nested_sample(classes, size, seed) for size in (small, large))
    assert len(set(few)) == small and set(few) <= set(many)
    found = np.bincount(classes[few])
    assert found.min() >= 1
    np.testing.assert_allclose(found, np.array(counts) * small / len(classes), atol=len(counts))


def test_preprocessing_is_a_row_that_is_hashed_and_exported(tmp_path):
    models = {"raw": NaiveBayes(), "lower": Row(NaiveBayes(), preprocess=quietly)}
    study = Study(datasets=[SHOUTED], models=models, factors=["preprocess"])
    sweep_here(study, tmp_path / "out")
    results = read_results(tmp_path / "out")
    assert results.effects.select("effect", "verdict").rows() == [("preprocess: quietly", "better")]
    assert "also differ" not in str(results)
    results.export(tmp_path / "model", "lower")
    assert load_model(tmp_path / "model", trust_code=True).predict(["GOOD GREAT", "BAD POOR"]) == [
        "1",
        "0",
    ]
    models["lower"] = Row(NaiveBayes(), preprocess=str.casefold)
    assert len(sweep_here(study, tmp_path / "out").trained) == 1
    models["lower"] = Row(NaiveBayes(), preprocess=no_text)
    with pytest.raises(InputError, match=r"no_text failed on .* NoneType"):
        sweep_here(study, tmp_path / "out")


def test_fewer_rows_vary_with_the_seed_and_share_the_test_examples(tmp_path):
    data = labelled_texts(records(200, 0))
    study = Study(datasets=[data], models=grid(NaiveBayes(), train_rows=[None, 4]), seeds=5)
    assert len(sweep_here(study, tmp_path).trained) == 1 + 5
    results = read_results(tmp_path)
    assert results.scores.filter(model="train_rows=4", split="test")["sd"].item() > 0
    assert set(results.epochs("train_rows=4")["examples"]) == {4}
    assert results.effects["difference"].item() < -0.1


def test_a_tie_on_validation_goes_to_the_row_that_trained_on_everything(tmp_path):
    models = {"few": Row(Scripted(), train_rows=10), "all": Scripted()}
    results = sweep_here(Study(datasets=[numbered()], models=models, seeds=1), tmp_path).results
    assert results.best("numbered", ["not in the study", "few", "all"]) == "all"


def test_compare_draws_a_learning_curve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *labelled(300, 0)])
    flags = "--models MNB,LSVM --train-sizes 4,30,9000 --trials 0 --executor serial"
    assert main(["compare", "t.csv", *flags.split()]) == 0
    assert "takes the place of 9,000" in capsys.readouterr().err
    curve = read_table(tmp_path / "results/studies/t/train_sizes.csv", "Model", "Training rows")
    assert [name for name in curve if name.startswith("MNB")] == ["MNB 4", "MNB 30", "MNB 210"]
    assert all(
        float(own["Low"]) <= float(own["Score"]) <= float(own["High"]) for own in curve.values()
    )
    assert ("LSVM@30", "MNB@30") in read_results().verdicts.select("model", "baseline").rows()

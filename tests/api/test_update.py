"""Next month's rows: `--also`, and what an update takes over from the export."""

import json
import random
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from gele_ray import Study, compare, load_model, read_results, run_study
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.models import NaiveBayes
from gele_ray.study.study_file import load_study
from tests.tiny import BAD, FILLER, GOOD

WORDS = {"good": GOOD, "bad": BAD, "new": ["refund", "invoice", "voucher"]}


def rows(count, seed, labels=("good", "bad")):
    rng, found = random.Random(seed), []
    for number in range(count):
        label = labels[number % len(labels)]
        words = rng.choices(WORDS[label], k=2) + rng.choices(GOOD + BAD + FILLER, k=10)
        found.append({"text": " ".join(rng.sample(words, len(words))), "label": label})
    return pl.DataFrame(found)


MARCH, APRIL = rows(700, 0), rows(120, 1, list(WORDS))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)


def splits_of(folds=None, **data):
    corpus = load_corpus(labelled_texts(**data), None, None, None, folds)
    parts = corpus.folds or [corpus.splits]
    return [
        {name: pl.DataFrame(split.examples()) for name, split in fold.items()} for fold in parts
    ]


@pytest.mark.parametrize("folds", [None, 3])
def test_the_added_rows_are_only_trained_on_and_never_copy_a_held_out_text(folds):
    replies = APRIL.with_columns(text="Re: " + pl.col("text"))
    added = [MARCH, pl.concat([replies, APRIL.with_columns(label=pl.lit("bad"))])]
    for plain, fold in zip(
        splits_of(folds, train=APRIL), splits_of(folds, train=APRIL, also=added), strict=True
    ):
        assert fold["test"].equals(plain["test"]) and fold["validation"].equals(plain["validation"])
        own = plain["train"]["text"].to_list()
        assert set(fold["train"]["text"]) == {*own, *MARCH["text"], *(f"Re: {t}" for t in own)}
        assert fold["train"].filter(pl.col("text").is_in(own)).equals(plain["train"])
        assert fold["train"]["example"].is_unique().all()


def test_added_rows_of_a_held_out_group_or_a_later_date_are_left_out():
    def with_facts(frame, first):
        days = [str(first + timedelta(days=n // 4)) for n in range(len(frame))]
        return frame.with_columns(day=pl.Series(days), user=pl.int_range(pl.len()) // 2)

    old, new = with_facts(MARCH, date(2024, 1, 1)), with_facts(APRIL, date(2024, 4, 1))
    (fold,) = splits_of(train=new, also=old, date="day", group="user")
    held = new.join(pl.concat([fold["validation"], fold["test"]]), "text", "semi")
    allowed = old.filter(
        pl.col("day") <= held["day"].min(), ~pl.col("user").is_in(held["user"].to_list())
    )
    assert set(fold["train"]["text"]) & set(old["text"]) == set(allowed["text"])
    (fold,) = splits_of(train=new, also=MARCH, date="day", group="user")
    assert set(MARCH["text"]) < set(fold["train"]["text"])


def test_an_update_repeats_the_export_encodes_no_old_text_and_learns_the_new_class(
    tiny_bert, capsys, no_timing, encoded
):
    MARCH.write_csv("march.csv")
    APRIL.write_csv("april.csv")
    usual = ["--no-folds", "--executor", "serial"]
    models = ["--models", f"LSVM,NGRAM,{tiny_bert},Blend", "--trials", "4", "--cost", "bad=2"]
    assert main(["compare", "march.csv", *models, *usual]) == 0
    assert main(["export", "--model", "Blend", "--to", "march"]) == 0
    old = json.loads(Path("march/model.json").read_text())
    assert len(old["members"]) > 1

    encoded.clear()
    capsys.readouterr()
    assert main(["compare", "april.csv", "--models", "march", "--also", "march.csv", *usual]) == 0
    assert "Replace march with Blend: march cannot answer 'new'" in capsys.readouterr().out
    assert not set(encoded) & set(MARCH["text"])
    results = read_results(study="april")
    assert results.trials().group_by("model").len()["len"].max() == 1
    assert load_study(Path("april_study.py")).models["Blend"].weights

    assert main(["export", "--study", "april", "--refit", "--to", "april"]) == 0
    new = json.loads(Path("april/model.json").read_text())
    assert [m["settings"] for m in new["members"]] == [m["settings"] for m in old["members"]]
    assert new["origin"]["refit_rows"] == 820 and new["metric"] == "cost:bad=2"
    later = rows(300, 2, list(WORDS))
    before, after = (
        later.with_columns(right=pl.col("label") == pl.Series(load_model(m).predict(later)))
        for m in ("march", "april")
    )
    assert after.filter(label="new")["right"].mean() > 0.9
    old_classes = pl.col("label") != "new"
    assert (
        after.filter(old_classes)["right"].mean()
        > before.filter(old_classes)["right"].mean() - 0.03
    )


def test_a_search_begins_with_the_exports_settings_and_a_lacking_class_decides():
    usual = {"executor": "serial", "no_folds": True}
    study = Study(datasets=[labelled_texts(MARCH)], models={"MNB": NaiveBayes(alpha=0.25)}, seeds=1)
    run_study(study, executor="serial").export("march")
    again = compare(APRIL, models=["march", "MNB"], also=MARCH, trials=3, name="april", **usual)
    assert again.trials()["alpha"][0] == 0.25

    def action(new_rows):
        data = pl.concat([rows(200, 3), rows(new_rows, 4, ["new"])])
        results = compare(
            data, models=["march", "MNB"], trials=0, name=f"n{new_rows}", metric="accuracy", **usual
        )
        return results.recommendation.filter(model="march")["action"][0], "--also" in str(results)

    assert action(4) == ("keep", False) and action(12) == ("replace", True)

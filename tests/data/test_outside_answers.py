"""Predictions from elsewhere: how they are matched, and what of them is stored."""

import polars as pl
import pytest

from gele_ray import InputError, Study
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes, Predictions
from tests.support import sweep_here

TEXTS = pl.DataFrame(
    {
        "text": [f"confidential note {i}" for i in range(60)],
        "label": ["glad", "sad", "sad"] * 20,
    }
)
ANSWERS = TEXTS.with_row_index("example").rename({"label": "predicted"})


def scored(answers, folder, texts=TEXTS):
    answers.write_ndjson(folder / "answers.jsonl")
    models = {"MNB": NaiveBayes(), "LLM": Predictions(folder / "answers.jsonl")}
    return sweep_here(
        Study(datasets=[labelled_texts(texts)], models=models, seeds=1), folder / "out"
    ).results


def test_numbers_of_another_order_are_refused_and_texts_alone_are_matched(tmp_path):
    with pytest.raises(InputError, match="Delete the column `example`"):
        scored(ANSWERS, tmp_path, TEXTS.reverse())
    assert (
        scored(ANSWERS.drop("example"), tmp_path, TEXTS.reverse()).score("texts", "LLM").mean == 100
    )
    respaced = ANSWERS.with_columns(
        pl.col("text").str.replace(" ", ",\r\n"), example=pl.format("{}.0", "example")
    )
    assert scored(respaced, tmp_path).score("texts", "LLM").mean == 100


def test_another_spelling_is_right_and_only_its_run_gets_a_new_id(tmp_path):
    def run_id(results):
        return results.finals("texts", "LLM")["run_id"][0]

    assert run_id(scored(ANSWERS, tmp_path)) == "445a3f61cf7704353ee18904"
    shouted = pl.col("predicted").str.to_uppercase()
    results = scored(ANSWERS.with_columns(shouted), tmp_path)
    assert results.score("texts", "LLM").mean == 100
    assert run_id(results) != "b25cb5fc6a97ff38926598db"  # f31f56a's, with a score of 0


def test_lists_in_another_spelling_are_right(tmp_path):
    texts = TEXTS.with_columns(label=pl.concat_list("label", pl.lit("note")))
    answers = ANSWERS.with_columns(pl.col("predicted").str.to_titlecase() + ", NOTE")
    assert scored(answers, tmp_path, texts).score("texts", "LLM").mean == 100


@pytest.mark.parametrize(
    "answers",
    [
        ANSWERS.drop("example")[:5],
        pl.concat([ANSWERS, ANSWERS]).drop("example"),
        ANSWERS.drop("example").with_columns(label=pl.lit("other")),
    ],
)
def test_a_refusal_quotes_no_text_as_it_may_be_logged(tmp_path, answers):
    with pytest.raises(InputError) as refusal:
        scored(answers, tmp_path)
    assert "confidential" not in str(refusal.value)


def test_the_label_column_may_be_spelt_otherwise(tmp_path):
    answers = ANSWERS.with_columns(label=pl.col("predicted").str.to_uppercase())
    assert scored(answers, tmp_path).score("texts", "LLM").mean == 100

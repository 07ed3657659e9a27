"""Every way in makes the same text of the same fields."""

import json

import polars as pl
import pytest

from gele_ray.cluster.serving.api import _texts_in
from gele_ray.common.errors import InputError
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.readers.text_columns import texts_of
from gele_ray.data.source import read_source, read_unlabelled
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS, Inputs

FIELDS = ["subject", "body"]
ROWS = [
    {"subject": " Cafe\N{COMBINING ACUTE ACCENT} ", "body": ["is", "shut"], "label": "a"},
    {"subject": None, "body": ["no", "subject"], "label": "b"},
    {"subject": "no body", "body": [], "label": "a"},
]
TEXTS = ["Café is shut", "no subject", "no body"]


def test_studies_unlabelled_texts_predictions_and_requests_agree():
    table, reading = pl.DataFrame(ROWS).to_arrow(), Reading(text=FIELDS)
    train = read_source(table, reading)
    assert train.inputs == Inputs.of_texts(FIELDS) and train.rows["text"].to_pylist() == TEXTS
    assert read_unlabelled(table, reading, train, [])["text"].to_pylist() == TEXTS
    assert list(texts_of(ROWS, FIELDS, ["a", "b"])) == TEXTS
    assert list(texts_of([(row["subject"], row["body"]) for row in ROWS], [], [])) == TEXTS
    assert _texts_in(json.dumps({"texts": ROWS}).encode(), FIELDS) == TEXTS


def test_the_limit_is_on_the_joined_text():
    half = "x" * (MAX_TEXT_CHARACTERS // 2)
    with pytest.raises(InputError, match=r"f\.csv, line 3: the text is over 1,000,000"):
        Inputs.of_texts(FIELDS).text([half, half], "f.csv", 3)


def test_what_spills_over_goes_on_from_the_last_field_with_words(tmp_path):
    rows = [f"{'ab'[i % 2]},subject {i},body {i}," for i in range(10)]
    rows += ["a,hello,there,you", "b,hello,,you"]
    (tmp_path / "f.csv").write_text("\n".join(["label,subject,body,", *rows]))
    texts = read_source(tmp_path / "f.csv", Reading(text=FIELDS)).rows["text"].to_pylist()
    assert texts[-2:] == ["hello there, you", "hello, you"]

"""Columns beside the text: their types, their spellings, and the notes that name the flags."""

import csv
import random
from datetime import date
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest

from gele_ray import InputError
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.data.notes import NAMING_A_FLAG


@pytest.fixture
def file(tmp_path):
    def write(cells, name="train.csv", title="x"):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as opened:
            rows = [[f"{name} says {n}", "ab"[n % 2], cell] for n, cell in enumerate(cells)]
            csv.writer(opened).writerows([["text", "label", title], *rows])
        return tmp_path / name

    return write


def read(train, split="train", columns="x", **flags):
    """Returns the first column's type and values."""
    source = labelled_texts(train, columns=columns, **flags).read_sources()[split]
    values = [source.inputs.parts(text).columns[0] for text in source.rows["text"].to_pylist()]
    return source.inputs.columns[0].kind, values


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1,234.50", "1,234", "", "N/A", "-3.0"], "number", ["1234.5", "1234", "", "", "-3"]),
        (["1.234,50", "1.234", "0,5", "1\u00a0234"], "number", ["1234.5", "1234", "0.5", "1234"]),
        (["$5", "-$1,000.25", "($7)", "$ 12,34,567"], "number", ["5", "-1000.25", "-7", "1234567"]),
        (["5,5 €", "\u22122 €", "3"], "number", ["5.5", "-2", "3"]),
        (["12%", "7.1 %", "0.5"], "number", ["0.12", "0.071", "0.5"]),
        (["1.234E+03", "1e-3", ".5", "1'000"], "number", ["1234", "0.001", "0.5", "1000"]),
        (["0.125", "1.234"], "number", ["0.125", "1.234"]),
        (["13/02/2024", "01/02/2024", "null"], "date", ["2024-02-13", "2024-02-01", ""]),
        (["2024-03-31 10:00+02:00", "1 May 2024"], "date", ["2024-03-31T08:00:00", "2024-05-01"]),
        (["02134", "90210", ""], "category", ["02134", "90210", ""]),
        (["0512", "7.25"], "number", ["512", "7.25"]),
        (["EU", "NA", "n/a"], "category", ["EU", "NA", ""]),
        (["low", "NA", "none", "very  high"], "category", ["low", "", "none", "very high"]),
        (["TRUE", "False"], "category", ["true", "false"]),
    ],
)
def test_a_column_gets_its_type_and_each_value_one_spelling(file, cells, kind, values):
    assert read(file(cells)) == (kind, values)


@pytest.mark.parametrize(
    ("title", "cells", "kind"),
    [
        ("zipCode", ["90210", "10001"], "category"),
        ("lines_of_code", ["90210", "10001"], "number"),
        ("created_at", ["1711843200", "1711929600"], "date"),
        ("response_time", ["45000", "45100"], "number"),
    ],
)
def test_the_name_decides_what_bare_digits_are(file, title, cells, kind):
    assert read(file(cells, title=title), columns=title)[0] == kind


@pytest.mark.parametrize(
    ("cells", "problem", "flags", "values"),
    [
        (["5", "1.234"], "1.234 or 1234.*--decimal", {"decimal": "comma"}, ["5", "1234"]),
        (["5", "1,234"], "1234 or 1.234.*--decimal", {"decimal": "point"}, ["5", "1234"]),
        (["", "01/02/2024"], "--date-order", {"date_order": "mdy"}, ["", "2024-01-02"]),
        (["1", "4+", "2"], "no number.*x:category", {"columns": "x:category"}, ["1", "4+", "2"]),
        (["1.5", "2,5"], "another decimal mark", None, None),
        (["$5", "€5"], r"is not in \$", None, None),
        (["5%", "12"], "lacks the percent sign", None, None),
        (["2024-01-01", "soon", "2024-01-02"], "is no date", None, None),
    ],
)
def test_what_is_unclear_is_refused_with_a_way_out(file, cells, problem, flags, values):
    with pytest.raises(InputError, match=f"train.csv, column 'x', line 3: .*{problem}"):
        read(file(cells))
    assert flags is None or read(file(cells), **flags)[1] == values


@pytest.mark.parametrize(
    ("train", "test", "values"),
    [
        (["1,5", "2"], ["1.234", "7"], ["1234", "7"]),
        (["1,5", "2"], ["1.234", "7.5"], ["1.234", "7.5"]),
        (["13/02/2024", "01/03/2024"], ["01/02/2024", ""], ["2024-02-01", ""]),
        (["02134", "90210"], ["2134.0", "new"], ["02134", "new"]),
        (["a", "1"], ["1.50", "2"], ["1.50", "2"]),
    ],
)
def test_another_file_is_read_by_trains_types_and_habits(file, train, test, values):
    assert read(file(train), "test", test=file(test, "test.csv", title="X"))[1] == values


def test_typed_frames_and_spreadsheets_need_no_decimal_mark(tmp_path):
    rows = {"text": ["one a", "two b", "three c"], "label": list("aba"), "x": [1.234, None, 5.0]}
    book = openpyxl.Workbook()
    for row in [rows, *zip(*rows.values(), strict=True)]:
        book.active.append(list(row))
    book.save(tmp_path / "rows.xlsx")
    exact = pl.DataFrame(rows | {"x": [Decimal("1.234"), None, Decimal("5.000")]})
    for given in (pd.DataFrame(rows), pl.DataFrame(rows), exact, tmp_path / "rows.xlsx"):
        assert read(given) == ("number", ["1.234", "", "5"])
    days = pl.DataFrame(rows | {"x": [date(2024, 2, 1), None, date(2024, 1, 2)]})
    assert read(days) == read(days.to_pandas()) == ("date", ["2024-02-01", "", "2024-01-02"])


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"columns": "label"}, "'label' is the label"),
        ({"columns": "x", "label": "x"}, "'x' is the label"),
        ({"columns": "text", "text": "text"}, "'text' is the text"),
        ({"columns": "y"}, "no column 'y'"),
        ({"columns": "x:int"}, "NAME:number"),
        ({"pair": "text"}, "two different columns"),
        ({"pair": "text,x", "text": "x"}, "Leave out --text"),
    ],
)
def test_fields_that_cannot_be_are_refused(file, flags, problem):
    with pytest.raises(InputError, match=problem):
        labelled_texts(file(["1", "2"]), **flags).read_sources()


def made_up(rows=400, seed=0):
    rng = random.Random(seed)

    def words():
        return [" ".join(f"wording{rng.randrange(3000)}" for _ in range(8)) for _ in range(rows)]

    return pl.DataFrame(
        {
            "text": words(),
            "other": words(),
            "amount": [round(rng.uniform(0, 1000), 2) for _ in range(rows)],
            "shop": [f"shop {rng.randrange(40)}" for _ in range(rows)],
            "day": [date(2024, rng.randint(1, 12), rng.randint(1, 28)) for _ in range(rows)],
            "label": [rng.choice("ab") for _ in range(rows)],
        }
    )


def test_every_split_has_the_fields_and_a_row_needs_no_text():
    rows = made_up().with_columns(pl.when(pl.col("amount") > 100).then(pl.col("text", "other")))
    flags = {"pair": ["text", "other"], "columns": ["amount", "shop", "day"], "group": "shop"}
    for more, folds in (({"date": "day"}, None), ({"unlabelled": made_up(20, 1)}, 3)):
        corpus = load_corpus(labelled_texts(rows, **flags, **more), None, None, None, folds)
        splits = [s for fold in (corpus.splits, *corpus.folds) for s in fold.values()]
        splits += [corpus.labelled, *([corpus.unlabelled.texts] if folds else [])]
        assert {str(split.inputs) for split in splits} == {
            "the pair 'text' and 'other', with 'amount' (number), 'shop' (category) and "
            "'day' (date)"
        }
        assert corpus.labelled.rows == len(rows) and corpus.labelled.length_percentiles[100] == 16
    assert "'amount' (number), 'shop' (category, 40 values)" in str(corpus.notes[1])


def advice(rows, **flags):
    notes = labelled_texts(rows, **flags).read_sources()["train"].notes
    return " ".join(str(note) for note in notes if note.kind in NAMING_A_FLAG)


def test_unread_columns_are_named_only_if_they_predict_the_label():
    rows = made_up().with_columns(label=pl.col("amount") > 500)
    assert "give --columns amount. " in advice(rows) and "in disguise" in advice(rows)
    assert "give --columns shop,amount. " in advice(rows, columns="shop")
    assert advice(rows, columns="amount") == ""
    assert "--columns day. " in advice(made_up().with_columns(label=pl.col("day").dt.month() > 9))
    for seed in range(5):
        assert advice(made_up(100, seed).sort("label").with_row_index("number")) == ""


def test_two_texts_that_look_like_a_pair_are_named():
    rows = made_up()
    assert advice(rows, text="text,other") == ""
    related = pl.when(label="a").then(pl.col("text").str.head(26)).otherwise(pl.lit("no"))
    alike = rows.with_columns(other=pl.concat_str(related, "other", "other", separator=" "))
    assert "--pair text,other," in advice(alike, text="text,other")
    assert "--pair text,other," in advice(alike) and advice(alike, pair="text,other") == ""
    named = rows.rename({"text": "question1", "other": "question2"})
    assert "--pair question1,question2," in advice(named, text="question1,question2")
    with pytest.raises(InputError, match="give --pair question1,question2"):
        advice(named)

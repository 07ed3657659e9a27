"""The forms in which files hold several labels to a text."""

import csv
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

from gele_ray import InputError
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.task.labels import label_counts
from tests.support import folds_of

NAMES = ["bug", "it's late", "prix élevé"]
SETS = [[NAMES[0]], NAMES[:2], [], NAMES, [NAMES[2]]] * 4
TEXTS = [f"this is message number {i}" for i in range(len(SETS))]


def write_csv(path, titles, cells):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["text", *titles], *([t, *c] for t, c in zip(TEXTS, cells, strict=True))]
        )
    return path


def read(source, **options):
    return labelled_texts(source, **options).read_sources()["train"]


@pytest.mark.parametrize(
    ("spell", "separator"),
    [
        (json.dumps, None),
        (repr, None),
        (lambda own: str(np.array(own)), None),
        (lambda own: f"[{', '.join(own)}]", None),
        (", ".join, ","),
        (lambda own: "|".join([*reversed(own), *own[:1], ""]), "|"),
    ],
)
def test_labels_in_one_cell(tmp_path, spell, separator):
    path = write_csv(tmp_path / "f.csv", ["labels"], [[spell(own)] for own in SETS])
    found = read(path, label_separator=separator)
    assert found.rows["label"].to_pylist() == SETS and "multi-label" in str(found.described)
    assert list(map(str, found.notes)) == [
        "f.csv: kept 4 rows to which no label applies (line 4, 9, 14, 19)."
    ]


@pytest.mark.parametrize("marks", [("0", "1"), ("False", "TRUE"), ("", "x"), ("0.0", "1.0")])
def test_a_column_for_each_label(tmp_path, marks):
    cells = [[marks[name in own] for name in NAMES] for own in SETS]
    assert (
        read(write_csv(tmp_path / "f.csv", NAMES, cells), label=NAMES).rows["label"].to_pylist()
        == SETS
    )
    cells[3][1] = "-1"
    with pytest.raises(InputError, match=r"line 5: label .*late. is marked '-1'"):
        read(write_csv(tmp_path / "f.csv", NAMES, cells), label=",".join(NAMES))


def test_lists_in_json_and_parquet_where_a_missing_list_is_not_an_empty_one(tmp_path):
    frame = pl.DataFrame({"text": [*TEXTS, "nobody saw this"], "labels": [*SETS, None]})
    frame.write_parquet(tmp_path / "f.parquet")
    frame.write_ndjson(tmp_path / "f.jsonl")
    for source in (frame, tmp_path / "f.parquet", tmp_path / "f.jsonl"):
        assert read(source).rows["label"].to_pylist() == SETS and read(source).left_out == 1


def test_a_row_that_nobody_labelled_is_not_one_to_which_no_label_applies():
    texts = TEXTS[:3]
    joined = pl.DataFrame({"text": texts, "labels": ["a,b", None, ""]})
    marks = pl.DataFrame({"text": texts, "a": [1, None, 0], "b": [1, 1, 0]})
    for found in (read(joined, label_separator=","), read(marks, label="a,b")):
        assert found.rows["label"].to_pylist() == [["a", "b"], []] and found.left_out == 1


def test_vectors_of_marks_are_not_lists_of_the_labels_0_and_1():
    marks = [[int(name in own) for name in NAMES] for own in SETS]
    found = read(pl.DataFrame({"text": TEXTS, "labels": marks})).rows["label"].to_pylist()
    assert found == [[str(NAMES.index(name)) for name in own] for own in SETS]


def test_fasttext_and_inspect(tmp_path, capsys):
    (path := tmp_path / "f.txt").write_text("__label__a one\n__label__b __label__a two\nthree\n")
    assert main(["data", "inspect", str(path), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["multi_label"] and found["labels"] == {"a": 2, "b": 1} and found["rows"] == 3


@pytest.mark.parametrize("start", ['"__label__a', "__label__a,__label__b", "__LABEL__a"])
def test_a_fasttext_label_is_never_taken_for_text(tmp_path, start):
    (path := tmp_path / "f.txt").write_text(f"__label__a __label__b one\n__label__b two\n{start} x")
    with pytest.raises(InputError, match="line 3: __label__ must"):
        read(path)


def test_a_comma_never_makes_a_set_multi_label_in_silence(tmp_path):
    path = write_csv(tmp_path / "f.csv", ["label"], [["Food, drink"], ["Travel"]] * 10)
    assert not read(path).label_form
    path = write_csv(tmp_path / "f.csv", ["label"], [["a, b"], ["a"], ["b"], ["b"]] * 5)
    with pytest.raises(InputError, match="--label-separator ','"):
        read(path)
    assert label_counts(read(path, label_separator="none").rows["label"])["a, b"] == 5


def test_a_test_file_follows_train_even_if_it_has_one_label_to_a_text():
    several = pl.DataFrame({"text": TEXTS, "labels": SETS})
    single = several.with_columns(pl.col("labels").list.head(1))
    assert (
        labelled_texts(several, test=single).read_sources()["test"].rows["label"][2].as_py() == []
    )
    with pytest.raises(InputError, match="has texts with several labels"):
        labelled_texts(single, test=several).read_sources()


def test_splits_and_folds_keep_even_a_rare_label_in_proportion():
    rng = np.random.default_rng(0)
    marks = rng.random((1000, 6)) < [0.5, 0.3, 0.1, 0.05, 0.02, 0.02]
    rows = [
        {"text": f"t {i}", "labels": list(np.compress(own, list("abcdef")))}
        for i, own in enumerate(marks)
    ]
    totals, dataset = Counter(name for row in rows for name in row["labels"]), labelled_texts(rows)
    tests = [(0.15, dataset.read(None, [])), *((0.2, own) for own in folds_of(dataset, 5))]
    for share, splits in tests:
        for name, count in label_counts(splits["test"]["label"]).items():
            assert count == pytest.approx(share * totals[name], abs=1.5)
    backwards = labelled_texts(rows[::-1]).read(None, [])["test"]
    assert set(backwards["text"].to_pylist()) == set(tests[0][1]["test"]["text"].to_pylist())

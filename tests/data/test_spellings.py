"""The spellings of a label are one class, in every reader."""

import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError, significance
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.data.readers.columns import choose_columns
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.sheet import Reading

GIVEN = ["Glad", "Glad", "glad", "GLAD", "sad", "sad", "Sad"]
MEANT = ["Glad"] * 4 + ["sad"] * 3


def records(labels, start=0):
    return [{"text": f"text number {i}", "label": label} for i, label in enumerate(labels, start)]


def labels_of(train, **options):
    sources = labelled_texts(train, **options).read_sources()
    return {name: source.rows["label"].to_pylist() for name, source in sources.items()}


def test_files_frames_and_folders(tmp_path):
    frame = pl.DataFrame(records(GIVEN))
    frame.write_csv(tmp_path / "f.csv")
    frame.write_ndjson(tmp_path / "f.jsonl")
    frame.write_parquet(tmp_path / "f.parquet")
    (tmp_path / "f.txt").write_text("".join(f"__label__{b} {a}\n" for a, b in frame.rows()))
    for source in (frame, *tmp_path.iterdir()):
        assert labels_of(source)["train"] == MEANT
        assert labels_of(source, exact_labels=True)["train"] == GIVEN
    (folder := tmp_path / "classes").mkdir()
    for name, lines in (("Glad.txt", "a\nb\n"), ("glad.text", "c\n"), ("sad.txt", "d\n")):
        (folder / name).write_text(lines)
    assert labels_of(folder)["train"] == ["Glad", "Glad", "Glad", "sad"]


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("very good", " Very\N{NO-BREAK SPACE} Good"),
        ("caf\xe9", "CAFE\N{COMBINING ACUTE ACCENT}"),
        ("stra\xdfe", "STRASSE"),
        ("A1", "\N{FULLWIDTH LATIN SMALL LETTER A}\N{FULLWIDTH DIGIT ONE}"),
        ("spam", "spam\N{ZERO WIDTH SPACE}"),
        ("1", "1.0"),
        ("spam", "Spam."),
        ("True", "true"),
    ],
)
def test_other_files_take_the_spelling_of_train(name, other):
    found = labels_of(records([name, "x"]), test=records([other] * 3), cross=records([other, "X"]))
    assert found == {"train": [name, "x"], "test": [name] * 3, "cross": [name, "x"]}


def test_labels_that_differ_in_more_than_spelling_stay_apart():
    labels = ["1", "01", "1.1", "1.10", "C", "C#", ".", "...", "si", "s\xed", "-1"]
    assert labels_of(records(labels))["train"] == labels


@given(st.permutations(["a", "A", "a", "b", "B"]))
def test_a_class_is_named_the_same_in_any_order_of_rows(labels):
    assert sorted(labels_of(records(labels))["train"]) == ["B", "B", "a", "a", "a"]


def test_lists_of_labels():
    expected = [["bug", "ui"], ["bug"], ["bug", "ui"], ["bug", "ui"]]
    lists = [["bug", "ui"], ["Bug", "bug"], ["UI", "bug"], ["BUG", "ui"]]
    assert labels_of(records(lists))["train"] == expected
    assert labels_of(records(map("|".join, lists)), label_separator="|")["train"] == expected
    with pytest.raises(InputError, match="looks like several labels"):
        labels_of(records(["bug", "ui", "Bug, UI"]))


def test_the_flag_keeps_them_apart(tmp_path, capsys):
    pl.DataFrame(records(GIVEN)).write_csv(path := tmp_path / "f.csv")
    for flags, classes in (([], 2), (["--exact-labels"], 5)):
        assert main(["data", "inspect", str(path), "--json", *flags]) == 0
        found = json.loads(capsys.readouterr().out)
        assert len(found["labels"]) == classes
        assert any("'GLAD', 'glad' as 'Glad'" in note for note in found["warnings"]) != bool(flags)


def test_predicting_cuts_off_a_label_in_another_spelling_but_no_first_word(tmp_path):
    reading = Reading(classes=["who", "why"])
    for lines, expected in (("WHO a b\nWHY c d", "a b"), ("Who is it\nWhy not", "Who is it")):
        (tmp_path / "f.txt").write_text(lines)
        with open_sheet(tmp_path / "f.txt", reading) as sheet:
            assert choose_columns(sheet, reading).text_of(sheet.sample()[0]) == expected


@pytest.mark.parametrize("form", ["{}", '["{}"]'])
def test_significance_scores_another_spelling_as_right(form):
    table = [
        {
            "model": model,
            "seed": 1,
            "example": i,
            "label": form.format(spell("glad" if i % 2 else "sad")),
            "predicted": form.format(spell("glad" if i % 2 or i < wrong else "sad").swapcase()),
        }
        for model, spell, wrong in (("base", str.lower, 20), ("new", str.title, 0))
        for i in range(100)
    ]
    with pytest.warns(UserWarning, match="spells a class in several ways"):
        found = significance(pl.DataFrame(table), "base", deterministic=["base", "new"])
    assert found["difference"].item() == pytest.approx(0.1)

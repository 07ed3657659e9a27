"""Files that could be taken for something else: each is read rightly, or refused with the flag."""

import csv

import pytest

from gele_ray import InputError
from gele_ray.data.readers.columns import choose_columns
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.sheet import SAMPLE_ROWS, Reading
from gele_ray.data.source import read_source

TEXTS = [f"{('The', 'Our', 'This')[i % 3]} train was {i} minutes late" for i in range(12)]
LABELS = ["rail", "road"] * 6
ROWS = list(zip(TEXTS, LABELS, strict=True))
GREETINGS = ["Dear, my card is lost", "Well, that was quick", "Please, call me", "Ok, it works"]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def read(path, **reading):
    source = read_source(path, Reading(**reading))
    rows = zip(source.rows["text"].to_pylist(), source.rows["label"].to_pylist(), strict=True)
    return list(rows), list(map(str, source.notes))


def texts_to_predict(path, **reading):
    reading = Reading(classes=["rail", "road"], **reading)
    with open_sheet(path, reading) as sheet:
        columns = choose_columns(sheet, reading)
        return [columns.text_of(row) for _, row in sheet.rows()]


@pytest.mark.parametrize(
    "labels",
    ["0 1", "-1 +1", "LOC:city NUM:date", "rec.autos sci.med", "on_time late_1", "HAM SPAM"],
)
def test_first_words_that_look_like_labels_are_labels(tmp_path, labels):
    rows = list(zip(TEXTS, labels.split() * 6, strict=True))
    assert read(write(tmp_path / "f.txt", (f"{y} {t}\n" for t, y in rows))) == (rows, [])


@pytest.mark.parametrize(
    "lines",
    [
        TEXTS,
        [text.upper() for text in TEXTS],
        [f"I'm sure: {text}" for text in TEXTS],
        [f"यह {text}" for text in TEXTS],
        GREETINGS,
    ],
)
def test_sentences_have_no_labels(tmp_path, lines):
    with pytest.raises(InputError, match="no column of labels"):
        read(write(tmp_path / "f.txt", lines))


@pytest.mark.parametrize(
    ("line", "flag", "reading"),
    [
        ("{y} {t}", "--format label-text", {"format": "label-text"}),
        ("{y} {t}", "--format label-text", {"label": "1"}),
        ("{t}@{y}", "--separator", {"separator": "@"}),
        ("{t} ~ {y}", "--separator", {"separator": "~"}),
    ],
)
def test_where_first_words_are_ordinary_the_error_names_the_flag(tmp_path, line, flag, reading):
    path = write(tmp_path / "f.txt", (line.format(t=t, y=y) for t, y in ROWS))
    with pytest.raises(InputError, match=flag):
        read(path)
    assert read(path, **reading) == (ROWS, [])


@pytest.mark.parametrize("line", ["{y}, {t}", "{t}; {y}", "{y},{t}"])
def test_labels_beside_a_comma_are_still_a_column(tmp_path, line):
    path = write(tmp_path / "f.txt", (line.format(t=t, y=y) for t, y in ROWS))
    assert read(path) == (ROWS, []) and texts_to_predict(path) == TEXTS


@pytest.mark.parametrize(
    "lines",
    [GREETINGS, GREETINGS * 3, [f"{text}, thanks" for text in TEXTS], ["No; never again"] * 2],
)
def test_sentences_with_commas_are_predicted_whole(tmp_path, lines):
    assert texts_to_predict(write(tmp_path / "f.txt", lines)) == lines
    with pytest.raises(InputError, match="--format lines or --separator"):
        texts_to_predict(write(tmp_path / "f.csv", lines))
    assert texts_to_predict(tmp_path / "f.csv", format="lines") == lines


@pytest.mark.parametrize("name", ["f.txt", "f.csv"])
def test_ids_beside_a_comma_are_not_predicted(tmp_path, name):
    path = write(tmp_path / name, (f"{i}, {text}" for i, text in enumerate(TEXTS)))
    assert texts_to_predict(path) == TEXTS


@pytest.mark.parametrize("reading", [{}, {"text": ["2"], "label": "1"}])
@pytest.mark.parametrize("header", [["kind,words,,"], []])
@pytest.mark.parametrize("count", [12, SAMPLE_ROWS + 1])
def test_a_text_that_spills_into_unnamed_columns_is_joined(tmp_path, header, reading, count):
    whole = [(f"The train was {i} minutes late", LABELS[i % 2]) for i in range(count)]
    lines = [*header, *(f"{y},{t},," for t, y in whole), "rail,Late, cold, and full"]
    rows, (warning,) = read(write(tmp_path / "f.csv", lines), **reading)
    assert rows == [*whole, ("Late, cold, and full", "rail")]
    assert f"in 1 row was joined to the text (line {len(lines)})" in warning
    assert texts_to_predict(tmp_path / "f.csv")[-1] == "Late, cold, and full"


def test_a_spill_that_moves_the_label_is_refused_and_a_remark_beside_it_is_not(tmp_path):
    lines = ["text,label,", *(f"{t},{y}," for t, y in ROWS)]
    with pytest.raises(InputError, match=r"line 14: .*puts 'and cold' where its label belongs"):
        read(write(tmp_path / "f.csv", [*lines, "Late, and cold,rail"]))
    rows, (warning,) = read(write(tmp_path / "f.csv", [*lines, "So late,rail,check this"]))
    assert rows == [*ROWS, ("So late", "rail")] and "was not read (line 14)" in warning


def test_a_few_labels_in_an_unnamed_column_are_no_spill(tmp_path):
    lines = ["id,text,", *(f"{i},{t},{'rail' * (i < 2)}" for i, t in enumerate(TEXTS))]
    assert read(write(tmp_path / "f.csv", lines))[0] == [(text, "rail") for text in TEXTS[:2]]


def test_single_quotes_around_only_the_texts_that_need_them(tmp_path):
    rows = [*ROWS, ("It's late", "rail")]
    with (tmp_path / "f.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";", quotechar="'").writerows(rows)
    assert read(tmp_path / "f.csv") == (rows, [])


@pytest.mark.parametrize("name", ["f.arff", "f.txt"])
def test_arff_is_named(tmp_path, name):
    header = ["% Trains", "", "@RELATION trips", "% 2", "@ATTRIBUTE t string", "@ATTRIBUTE y {a,b}"]
    with pytest.raises(InputError, match="ARFF format, which is not read"):
        read(write(tmp_path / name, [*header, "@DATA", *(f"'{text}',a" for text in TEXTS)]))

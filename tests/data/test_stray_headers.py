"""What stands above a header: titles are skipped, and rows never are."""

import csv

import openpyxl
import pytest

from gele_ray import InputError
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.readers.text_columns import open_texts
from gele_ray.data.source import read_source

HEADER = ["category", "review"]
ROWS = [[["rail", "road", "air"][n % 3], f"we came {n} minutes late"] for n in range(60)]


def write(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return path


def read(path, **reading):
    source = read_source(path, Reading(**reading))
    labels, texts = (source.rows[name].to_pylist() for name in ("label", "text"))
    return list(map(list, zip(labels, texts, strict=True))), list(map(str, source.notes))


@pytest.mark.parametrize("name", ["f.csv", "f.xlsx"])
@pytest.mark.parametrize("above", [1, 3, 29, 45, 58])
def test_rows_above_a_header_are_read(tmp_path, name, above):
    path = write(tmp_path / name, [*ROWS[:above], HEADER, *ROWS[above:]])
    note = f"{name}: its header is on line {above + 1}. Rows above it were read too."
    assert read(path) == (ROWS, [note])
    with open_texts(path, Reading(classes=["rail"]), ["review"]) as (sheet, columns):
        assert [columns.text_of(row) for _, row in sheet.rows()] == [text for _, text in ROWS]


@pytest.mark.parametrize(
    "rows", [sorted([["rail", "late"], *ROWS, ["kind", "words"]]), [*ROWS, ["kind", "words"]]]
)
def test_a_sorted_file_keeps_the_classes_above_its_header(tmp_path, rows):
    found, _ = read(write(tmp_path / "f.csv", rows), text=["words"], label="kind")
    assert found == [row for row in rows if row != ["kind", "words"]]


@pytest.mark.parametrize("name", ["f.csv", "f.xlsx"])
@pytest.mark.parametrize(
    "titles",
    [
        [["Trips that came late in the spring"], []],
        [["Exported", "2024-05-01"], ["Author", "Quality team"], ["Rows", "60"]],
        [["Made by the help desk", "2024-05-01"]],
        [["Trips", "as the help desk saw them"], ["# made", "by the night shift"]],
    ],
)
def test_titles_are_still_skipped_also_above_such_rows(tmp_path, name, titles):
    note = f"{name}: skipped what stands above line {len(titles) + 1} as a title."
    assert read(write(tmp_path / name, [*titles, HEADER, *ROWS])) == (ROWS, [note])
    rows, notes = read(write(tmp_path / name, [*titles, *ROWS[:2], HEADER, *ROWS[2:]]))
    assert rows == ROWS and notes[0] == note


@pytest.mark.parametrize(
    "row", [["sea", "the ferry never came"], ["the bus never came", "road"], ["road", "late"]]
)
def test_what_could_be_a_title_or_a_row_is_refused(tmp_path, row):
    with pytest.raises(InputError, match=r"line 1: .* could be a title, or a row .* line 2"):
        read(write(tmp_path / "f.csv", [row, HEADER, *ROWS]))


def test_a_row_above_short_texts_is_no_title(tmp_path):
    rows = [[label, f"stop{n}"] for n, (label, _) in enumerate(ROWS)]
    with pytest.raises(InputError, match="could be a title, or a row"):
        read(write(tmp_path / "f.csv", [["sea", "pier"], HEADER, *rows]))


def test_first_rows_that_lack_a_field_are_no_title(tmp_path):
    rows = [*ROWS[:2], *([*row, str(n)] for n, row in enumerate(ROWS[2:]))]
    with pytest.raises(InputError, match="line 1: 2 fields where 3"):
        read(write(tmp_path / "f.csv", rows))


def test_a_second_header_is_no_row_and_may_not_swap_the_columns(tmp_path):
    path = write(tmp_path / "f.csv", [HEADER, *ROWS[:40], ["Category", "Review"], *ROWS[40:]])
    assert read(path) == (ROWS, [])
    write(path, [HEADER, *ROWS[:40], *(row[::-1] for row in [HEADER, *ROWS[40:]])])
    with pytest.raises(InputError, match=r"line 42: a header with .* in another order"):
        read(path)

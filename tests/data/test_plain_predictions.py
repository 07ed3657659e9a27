"""Tables of predictions that are read column by column must equal those read row by row."""

import datetime

import pyarrow as pa
import pytest

from gele_ray import InputError
from gele_ray.data.readers import grids, predictions
from gele_ray.task.inputs import as_text

HEAD, ROWS = "Model,example,predicted\n", "a,1,x\nb,2,y\n"


def outcome(source):
    try:
        return predictions.read_predictions(source, ["model", "predicted"], ["example"]).rows()
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    ("content", "is_plain"),
    [
        (HEAD + ROWS, True),
        ("\ufeff" + (HEAD + ROWS).replace("\n", "\r\n").strip(), True),
        ((HEAD + ROWS).replace(",", "\t"), True),
        ((HEAD + ROWS).replace(",", ";"), True),
        (HEAD + 'a,007,NA\n\n,,\n b ,1.0,"[""e\u0301"", ""y""]"\nnull,,""\n', True),
        (HEAD + ROWS + HEAD + ROWS, False),
        (HEAD + ROWS + "predicted,example,model\n" + ROWS, False),
        (HEAD + ROWS + "c,3\n", False),
        (HEAD + ROWS + "c,3,z,spare\n", False),
        (HEAD + ROWS + 'c,3,"z\nz"\nd,,w\n', False),
        (HEAD + ROWS + 'c,3, "z"\n', False),
        (HEAD + ROWS + 'c,3,"z\n', False),
        (HEAD + "'a','1','x'\n'b','2','y'\n", False),
        ("Our results\n" + HEAD + ROWS, False),
        ("Our,own,results\n" + HEAD + ROWS, True),
        ("model,predicted,predicted\n" + ROWS, True),
        (HEAD, True),
        ("", False),
    ],
)
def test_a_file_gives_the_same_rows_places_and_errors(tmp_path, monkeypatch, content, is_plain):
    (path := tmp_path / "p.csv").write_bytes(content.encode())
    assert (grids.plain_table(path) is not None) == is_plain
    found = outcome(path)
    monkeypatch.setattr(predictions, "plain_table", lambda path: None)
    assert found == outcome(path)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([" e\u0301 ", None, "x"]),
        pa.array(["x", None, "x"]).dictionary_encode(),
        pa.array([1.0, float("nan"), 0.5]),
        pa.array([7, None, -1]),
        pa.array([True, False, None]),
        pa.array([None, None, None]),
        pa.array([["x"], [], None]),
        pa.array([datetime.date(2020, 1, 2)] * 3),
    ],
)
def test_a_typed_column_is_spelt_as_its_cells_are(column):
    table = pa.table({"model": ["a"] * 3, "predicted": column})
    cells = enumerate(2 * column.to_pylist(), start=1)
    assert outcome(pa.concat_tables([table, table])) == [
        ("a", as_text(cell), f"row {number}") for number, cell in cells
    ]

"""`predict` on a folder of tables, and on files that a URI names."""

import gzip

import polars as pl
import pytest

from gele_ray import load_model
from gele_ray.cli.main import main
from gele_ray.models import NaiveBayes
from tests.cluster.exports import exported
from tests.tiny import reviews

pytestmark = pytest.mark.xdist_group("folders")

ROWS = reviews(9, 1).select("text", id=pl.int_range(9))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("mnb"), reviews(400, 0), {"m": NaiveBayes()})["m"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/month=2").mkdir(parents=True)
    return tmp_path / "in"


def predict(home, source, out):
    return main(["predict", str(home), str(source), "--out", str(out)])


def test_tables_as_people_save_them_are_read_as_one(home, folder, tmp_path, capsys):
    (folder / "a.csv").write_text(ROWS[:3].write_csv(), encoding="utf-16")
    swapped = (
        ROWS[3:6].select(ID="id", Text="text").write_csv(separator=";", line_terminator="\r\n")
    )
    (folder / "b.csv.gz").write_bytes(gzip.compress(swapped.encode()))
    ROWS[6:].write_ndjson(folder / "month=2/c.jsonl")
    ROWS[:0].write_parquet(folder / "month=2/none.parquet")
    ROWS[:0].write_csv(folder / "only a header.csv")
    for name in ("_SUCCESS", ".a.csv.crc", "README.md", "notes.docx"):
        (folder / name).write_text("x")
    assert predict(home, folder, tmp_path / "out.csv") == 0
    found = pl.read_csv(tmp_path / "out.csv")
    assert found.select(ROWS.columns).equals(ROWS)
    assert found["file"].to_list() == [*["a.csv"] * 3, *["b.csv.gz"] * 3, *["month=2/c.jsonl"] * 3]
    assert found["predicted"].to_list() == load_model(home).predict(ROWS["text"])
    said = capsys.readouterr().err
    assert "no tables: notes.docx." in said and "no rows in month=2/none.parquet" in said


def test_parquet_parts_keep_their_types_and_a_column_named_file(home, folder, tmp_path):
    ROWS[:4].with_columns(file=None).write_parquet(folder / "a.parquet")
    ROWS[4:].with_columns(file=1.5).write_parquet(folder / "b.parquet")
    assert predict(home, folder, tmp_path / "out.parquet") == 0
    found = pl.read_parquet(tmp_path / "out.parquet")
    assert found["file"].to_list() == [None] * 4 + [1.5] * 5
    assert found["source_file"][0] == "a.parquet" and found["id"].dtype == pl.Int64


def test_what_is_ambiguous_is_refused(home, folder, tmp_path, capsys):
    ROWS.write_csv(folder / "a.csv")
    assert predict(home, folder, folder / "out.csv") == 2
    assert "lies in the input folder" in capsys.readouterr().err
    ROWS.rename({"id": "ticket"}).write_csv(folder / "b.csv")
    assert predict(home, folder, tmp_path / "out.csv") == 2
    assert "a.csv has text and id, and b.csv has text and ticket" in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_a_folder_per_class_with_a_stray_table_is_still_its_documents(home, folder, tmp_path):
    for number, text in enumerate(ROWS["text"]):
        (folder / f"month=2/{number}.txt").write_text(text)
    (folder / "about.json").write_text('{"text": "about"}')
    assert predict(home, folder, tmp_path / "out.csv") == 0
    assert pl.read_csv(tmp_path / "out.csv")["text"].equals(ROWS["text"])


def test_uris_give_what_paths_give(home, folder, tmp_path, capsys):
    ROWS.write_csv(folder / "month=2/a.csv")
    assert predict(home, folder, tmp_path / "by_path.csv") == 0
    uris = [path.as_uri() for path in (home, folder, tmp_path / "by_uri.csv")]
    assert predict(*uris) == 0
    assert (tmp_path / "by_uri.csv").read_bytes() == (tmp_path / "by_path.csv").read_bytes()
    assert predict(*uris) == 2 and "is there already" in capsys.readouterr().err
    assert predict(home, (tmp_path / "no.csv").as_uri(), tmp_path / "o.csv") == 2
    assert "no.csv does not exist" in capsys.readouterr().err
    assert predict(home, "nope://key:SECRET@bucket/a.csv", tmp_path / "o.csv") == 2
    assert "SECRET" not in capsys.readouterr().err

"""Users' files, in every format and as people really save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
import unicodedata
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gele_ray import InputError
from gele_ray.data import source as source_module
from gele_ray.data.readers import decoding
from gele_ray.data.readers.frames import to_arrow
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.source import read_source

ROWS = [
    ('She said "no, thanks"; then left', "NA"),
    ("A café, two lines\nand a\ttab", "01"),
    ("it's 5' 10\" | tall", "1"),
    ("null", "NA"),
    ("the usual sort of text", "01"),
    ("one more for luck", "1"),
]
PLAIN = [(f"text number {i} is here", "ab"[i % 2]) for i in range(8)]


def read(path, content=None, **reading):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    rows = read_source(path, Reading(**reading)).rows
    return list(zip(rows["text"].to_pylist(), rows["label"].to_pylist(), strict=True))


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([header, *rows] if header else rows)
    return out.getvalue()


def records(rows=ROWS):
    return [{"text": text, "label": label} for text, label in rows]


def json_lines(rows=ROWS):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records(rows))


def parquet(rows=ROWS):
    out = io.BytesIO()
    pl.DataFrame(records(rows)).write_parquet(out)
    return out.getvalue()


def xlsx(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        page = book.create_sheet(f"page {number}")
        for row in rows:
            page.append(row)
        for cell in (cell for row in page for cell in row if cell.data_type in "fe"):
            cell.data_type = "s"
    book.save(out)
    return out.getvalue()


def zipped(**members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return out.getvalue()


SAVED = {
    "clean.csv": delimited(),
    "no_header.csv": delimited(header=None),
    "other_names.csv": delimited(header=("Satz", "Stimmung")),
    "label_first.csv": delimited([row[::-1] for row in ROWS], ("Class Index", " Review ")),
    "semicolons.csv": delimited(delimiter=";", quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "bars.txt": delimited(delimiter="|", lineterminator="\n"),
    "excel_unicode.txt": delimited(delimiter="\t").encode("utf-16"),
    "no_mark.tsv": delimited(delimiter="\t").encode("utf-16-be"),
    "windows.csv": delimited().encode("cp1252"),
    "mac.csv": unicodedata.normalize("NFD", delimited(lineterminator="\r", quoting=csv.QUOTE_ALL)),
    "hint.csv": "sep=;\r\n" + delimited(delimiter=";"),
    "titled.csv": "Our tickets,\r\nExported,2024-01-02\r\n,\r\n" + delimited() + ",\r\n\r\n",
    "two_headers.csv": "Data,Answers\r\n" + delimited(header=("review", "stars")),
    "with_notes.xlsx": xlsx([["Read me"], ["Made up."]], [("text", "label"), *ROWS]),
    "wide.csv": delimited([(*row, "", "") for row in ROWS], ("text", "label", "", "")),
    "indexed.csv": pd.DataFrame(records()).to_csv(),
    "joined.csv": delimited(ROWS[:3]) + "\N{BYTE ORDER MARK}" + delimited(ROWS[3:]),
    "escaped.csv": delimited(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "single.csv": delimited(quotechar="'", quoting=csv.QUOTE_ALL, delimiter=";"),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "unpacked_by_a_browser.csv.gz": delimited(),
    "packed_but_not_named_so.csv": gzip.compress(delimited().encode()),
    "fast.csv.bz2": bz2.compress(delimited().encode(), 1),
    "best.csv.bz2": bz2.compress(delimited().encode(), 9),
    "packed.csv.xz": lzma.compress(delimited().encode()),
    "packed.zip": zipped(**{"inner.jsonl": json_lines()}),
    "lines.txt": "\n" + json_lines().replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(records(), indent=2),
    "wrapped.json": json.dumps({"version": 1, "rows": records()}),
    "nested.jsonl": "\n".join(json.dumps({"text": t, "m": {"topic": [y]}}) for t, y in ROWS),
    **{
        f"{orient}.json": pd.DataFrame(records()).to_json(orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
    "table.parquet": parquet(),
    "book.xlsx": xlsx([["Our tickets"], [], [None, "text", "label"], *([None, *r] for r in ROWS)]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    assert read(tmp_path / name, SAVED[name]) == ROWS


@pytest.mark.parametrize(
    "line",
    ["__label__{y} {t}\n", "{t} __label__{y}\r\n", "{y}\t{t}\n", "{t} \t{y}\n"],
)
def test_one_example_to_a_line(tmp_path, line):
    assert read(tmp_path / "f.txt", "".join(line.format(t=t, y=y) for t, y in PLAIN)) == PLAIN


@pytest.mark.parametrize("pattern", ["{y}/{i}.txt", "{y}.txt", "reviews.{y}"])
def test_a_folder_or_a_file_per_class(tmp_path, pattern):
    for i, (text, label) in enumerate(PLAIN):
        path = tmp_path / pattern.format(y=label, i=i)
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(text + "\n")
    (tmp_path / ".DS_Store").write_bytes(bytes(99))
    (tmp_path / "README.md").write_text("About")
    assert sorted(read(tmp_path)) == sorted(PLAIN)


def test_frames_and_numbers_as_labels(tmp_path):
    frame = pl.DataFrame(records())
    for table in (frame, frame.lazy(), frame.to_pandas(), frame.to_arrow(), records()):
        assert read(to_arrow(table)) == ROWS
    texts = [text for text, _ in PLAIN[:4]]
    for labels in ([1.0, 2.0, None, 1.0], [1, "2", None, "1"]):
        found = read(to_arrow(pd.DataFrame({"text": texts, "label": labels})))
        assert [label for _, label in found] == ["1", "2", "1"]
    book = xlsx([["text", "label"], *zip(texts, [1, 2.0, "01", 1], strict=True)])
    assert [label for _, label in read(tmp_path / "b.xlsx", book)] == ["1", "2", "01", "1"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Это очень хороший фильм, мне понравилось смотреть фильмы дома"),
        ("cp932", "この映画はとても面白かったです。また見たいと思います。"),
        ("gb18030", "这部电影非常好看，我们全家人都很喜欢，下次还要再来看一遍。"),  # noqa: RUF001
        ("cp1252", "Über die Straße gehen wir später, schön und grün"),
    ],
)
def test_legacy_encodings_are_found_and_named(tmp_path, encoding, text):
    rows = [(f"{text} {i}", label) for i, (_, label) in enumerate(PLAIN)]
    assert read(tmp_path / "f.csv", delimited(rows).encode(encoding)) == rows
    assert "--encoding" in str(read_source(tmp_path / "f.csv", Reading()).notes[0])


def test_stray_quotes_in_a_file_without_quoting(tmp_path):
    rows = [*PLAIN, ('"Unmatched at the start', "a"), *PLAIN[:2], ('and "here" too', "b")]
    assert read(tmp_path / "f.txt", "".join(f"{t}\t{y}\n" for t, y in rows)) == rows
    rows[-1] = ('so this seems to close it"', "b")
    with pytest.raises(InputError, match=r"line 10: this could be a row.*--quote"):
        read(tmp_path / "f.txt", "".join(f"{t}\t{y}\n" for t, y in rows))
    assert read(tmp_path / "f.txt", quote="none") == rows


def test_columns_by_name_or_number_and_joined(tmp_path):
    rows = [
        (i, f"subject line {i}", text, label, "xy"[i // 4]) for i, (text, label) in enumerate(PLAIN)
    ]
    path = tmp_path / "f.csv"
    with pytest.raises(InputError, match=r"plainly the text.*2 'subject'.*3 'body'.*--text A,B"):
        read(path, delimited(rows, ("id", "subject", "body", "queue", "team")))
    with pytest.raises(InputError, match=r"plainly the label.*--label COLUMN"):
        read(path, text=["body"])
    with pytest.raises(InputError, match="no column '0'"):
        read(path, text=["0"])
    joined = [(f"{row[1]} {row[2]}", row[3]) for row in rows]
    assert read(path, text=["Subject,3"], label="queue") == joined
    assert read(path, text=["2", "body"], label="4") == joined


def test_a_label_that_is_also_a_column_name_is_no_header(tmp_path):
    rows = [(text, ["question", "comment"][i % 2]) for i, (text, _) in enumerate(PLAIN)]
    assert read(tmp_path / "f.csv", delimited(rows, header=None)) == rows


def test_rows_without_a_text_or_a_label_are_named(tmp_path):
    (tmp_path / "f.csv").write_text(delimited([*ROWS[:2], ("", "1"), ("x y", " "), *ROWS[2:]]))
    found = read_source(tmp_path / "f.csv", Reading())
    assert list(map(str, found.notes)) == [
        "f.csv: left out 1 row with no text (line 5).",
        "f.csv: left out 1 row with no label (line 6).",
    ]
    assert found.rows["example"].to_pylist() == [0, 1, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", delimited(PLAIN) + "one, two,a\r\n", "line 10: 3 fields where 2.*needs quotes"),
        ("f.csv", delimited(PLAIN) + "alone\r\n", "line 10: 1 fields where 2"),
        ("f.csv", delimited(PLAIN, quoting=csv.QUOTE_ALL)[:-12], "line 9: a quote is left open"),
        ("f.csv", delimited([*PLAIN, ("both", "a, b")]), "line 10: .*--label-separator"),
        ("f.jsonl", json_lines() + '{"text": "cut', "line 7: not JSON"),
        ("f.json", json.dumps({"train": records(), "test": records()}), "several lists"),
        ("f.txt", "Only sentences here.\nWith no labels at all.\n", "no column of labels"),
        ("f.csv", "<!DOCTYPE html>\n<p>Sign in", "HTML or XML page"),
        ("f.csv", " \n", "is empty"),
        ("f.csv", "text,label\n", "no row with both"),
        ("f.csv", bytes(range(256)) * 9 + bytes(500), "not utf-8 text"),
        ("f.csv", delimited(PLAIN).encode() + bytes(500), "not a text file: line 10"),
        ("f.parquet", parquet()[:-9], "cut short"),
        ("f.csv.gz", gzip.compress(delimited().encode())[:-9], "cut short"),
        ("f.csv.bz2", bz2.compress(delimited().encode())[:40] + bytes(200), "damaged"),
        ("f.xlsx", xlsx(PLAIN)[:-50], "cut short"),
        ("f.xlsx", xlsx(PLAIN, PLAIN), "several sheets: page 0, page 1. Give --sheet"),
        ("f.zip", zipped(a="1", b="2"), "several files"),
        ("f.csv", delimited([*PLAIN, ("x" * 1_000_002, "a")]), "line 10: a text is over 1,000,000"),
        ("f.jsonl", json_lines([*PLAIN, ("x" * 1_000_001, "a")]), "line 9: the text is over"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, content)


def test_limits_on_classes_and_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "MAX_CLASSES", 2)
    with pytest.raises(InputError, match="over 2 different labels"):
        read(tmp_path / "f.csv", delimited())
    monkeypatch.setattr(decoding, "ALWAYS_ALLOWED_BYTES", 1000)
    for name, content in (("f.gz", gzip.compress(bytes(10**7))), ("f.zip", zipped(a=bytes(10**7)))):
        with pytest.raises(InputError, match="unpacks to more than"):
            read(tmp_path / name, content)


awkward = st.text("ab ,;|\t\n\"'\\=#é字\x85\u2028", max_size=12).map(lambda text: f"x{text}y")
labels = st.sampled_from(["NA", "01", "1", "a b", "null", "é", '"q"'])
WRITERS = {
    "f.csv": delimited,
    "f.tsv": lambda rows: delimited(rows, delimiter="\t", lineterminator="\n"),
    "semicolons.csv": lambda rows: delimited(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "f.jsonl": json_lines,
    "f.json": lambda rows: json.dumps(records(rows)),
    "f.parquet": parquet,
    "f.xlsx": lambda rows: xlsx([("text", "label"), *rows]),
    "f.csv.gz": lambda rows: gzip.compress(delimited(rows).encode("utf-16")),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=80)
@given(st.lists(st.tuples(awkward, labels), min_size=1, max_size=6))
def test_awkward_text_round_trips(name, rows):
    with tempfile.TemporaryDirectory() as folder:
        try:
            assert read(Path(folder, name), WRITERS[name](rows)) == rows
        except InputError as error:  # a text can hold what looks like a whole row
            assert "this could be a row" in str(error)
            assert read(Path(folder, name), quote="double") == rows


@settings(max_examples=60)
@given(st.lists(awkward.map(lambda text: text.replace("\n", " ")), min_size=1, max_size=6))
def test_awkward_text_round_trips_through_lines(texts):
    rows = [(text, "ab"[i % 2]) for i, text in enumerate(texts)]
    for form, line in (("fasttext", "__label__{y} {t}\n"), ("label-text", "{y} {t}\n")):
        with tempfile.TemporaryDirectory() as folder:
            content = "".join(line.format(t=t, y=y) for t, y in rows)
            assert read(Path(folder, "f.txt"), content, format=form) == rows


@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("trec/TREC.train", 5452, 50),
        ("trec/TREC.test", 500, 42),
        ("sst2/dev.tsv", 6735, [2994, 3741]),
        ("sst2/test.tsv", 872, [428, 444]),
        *(
            (f"uci_sentences/{d}_labelled.txt", 1000, [500, 500])
            for d in ("amazon_cells", "imdb", "yelp")
        ),
        ("10kgnad/test.csv", 1028, 9),
        ("acl_arc_jsonl/train.txt", 1688, 6),
        ("acl_arc_jsonl/dev.txt", 114, 6),
        ("acl_arc_jsonl/test.txt", 139, 6),
        ("amazon_fasttext/train.ft.txt", 6459, [3137, 3322]),
    ],
)
def test_files_from_the_wild(real_data, name, rows, classes):
    counts = Counter(label for _, label in read(real_data / "wild" / name))
    assert counts.total() == rows
    assert (len(counts) if isinstance(classes, int) else sorted(counts.values())) == classes


def test_the_wild_multi_label_file(real_data):
    rows = read(real_data / "wild/cooking_fasttext/cooking.stackexchange.txt")
    assert len(rows) == 15_404 and len({name for _, own in rows for name in own}) == 736

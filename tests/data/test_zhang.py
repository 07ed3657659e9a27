import csv
import io
from dataclasses import replace

import pytest

from gele_ray import InputError
from gele_ray.data import benchmark
from gele_ray.data.catalogue import read_zhang, unescape_ag, unescape_breaks
from gele_ray.data.corpus import load_corpus
from gele_ray.data.dataset import collect
from gele_ray.task.inputs import Inputs

ROWS = [["1", 'A "café"', "one, two; three"], ["2", "NA", "line\x85break"], ["4", "", "last"]]
EXPECTED = [('A "café" one, two; three', "1"), ("NA line\x85break", "2"), ("last", "4")]


def written(rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"quoting": csv.QUOTE_ALL, "lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def read(tmp_path, content, unescape=unescape_breaks):
    (tmp_path / "f.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    inputs, records = Inputs.of_texts("ab"), read_zhang(tmp_path / "f.csv", 4, 2, unescape)
    return [(inputs.joined(values), label) for values, label, _ in records]


@pytest.mark.parametrize(
    "content",
    [
        written(),
        written().encode("utf-8-sig"),
        written(delimiter="\t").encode("utf-16"),
        written(lineterminator="\r\n", quoting=csv.QUOTE_MINIMAL, delimiter=";"),
        written(lineterminator="\r"),
        "Class Index,Title,Description\n" + written(),
        "\n" + written().replace("\n", "\n,,\n"),
        written([[*row, ""] for row in ROWS]).rstrip(),
        written([[f"{row[0]}.0", *row[1:]] for row in ROWS]),
    ],
    ids=["clean", "bom", "utf-16", "excel", "cr", "kaggle", "empty rows", "empty column", "floats"],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (written([*ROWS, ["0", "a", "b"]]), "line 4: the first field must be a class from 1 to 4"),
        (written([*ROWS, ["1", "a"]]), "line 4: expected 3 fields, found 2"),
        (written()[:-4], "line 3.*cut short"),
        (written().encode("cp1252", "replace"), "line 1: not utf-8 text. Save the file as UTF-8"),
        ("<!DOCTYPE html>\n<html>", "line 1: the first field"),
        (b"PK\3\4" + bytes(20), "not a text file"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_line_breaks(tmp_path):
    content = written([["1", r"will\not pay \$5", "a<br />b"]])
    assert read(tmp_path, content, unescape_ag)[0][0] == "will not pay $5 a<br />b"
    assert read(tmp_path, written([["1", r"one\ntwo", "a<br />b"]]))[0][0] == "one two a b"


@pytest.mark.parametrize(("published", "held_out"), [(200, 48), (5000, 20)])
def test_validation_is_as_large_as_test_but_a_tenth_of_a_slice(tmp_path, published, held_out):
    (tmp_path / "ag_news_csv").mkdir()
    for name, count in (("train", 200), ("test", 48)):
        rows = [[str(i % 4 + 1), name, str(i)] for i in range(count)] + [
            ["1", "", ""],
            ["", "a", "b"],
        ]
        (tmp_path / f"ag_news_csv/{name}.csv").write_text(written(rows))
    dataset = replace(benchmark("ag_news"), train_rows=published, test_rows=48)
    corpus = load_corpus(dataset, tmp_path, None, None)
    assert [split.rows for split in corpus.splits.values()] == [200 - held_out, held_out, 48]
    assert "train.csv: left out 1 row with no text (line 201)." in map(str, corpus.notes)
    assert "test.csv: left out 1 row with no label (line 50)." in map(str, corpus.notes)


@pytest.mark.parametrize(
    ("name", "train", "test"),
    [
        ("ag_news", 25_293, 7_600),
        ("yelp_polarity", 6_600, 1_000),
        ("yelp_full", 4_250, 750),
        ("yahoo_answers", 2_458, 500),
        ("amazon_full", 11_100, 1_500),
        ("amazon_polarity", 5_459, 1_000),
        ("dbpedia", 6_600, 1_000),
    ],
)
def test_the_real_slices(real_data, name, train, test):
    splits = load_corpus(benchmark(name), real_data / "benchmarks", None, None).splits
    held_out = round(train / 10)
    assert [split.rows for split in splits.values()] == [train - held_out, held_out, test]
    assert len(splits["train"].labels) == benchmark(name).classes


@pytest.mark.parametrize("name", ["sogou_news", "yahoo_answers", "dbpedia", "yelp_full"])
def test_the_original_bytes(real_data, name):
    dataset = benchmark(name)
    path = real_data / "formats" / f"{dataset.directory.removesuffix('_csv')}.csv"
    records = list(read_zhang(path, dataset.classes, dataset.fields, unescape_breaks))
    assert len(records) == len(path.read_bytes().splitlines())
    texts = collect(records, name, [], Inputs.of_texts("abc"[: dataset.fields]))["text"].to_pylist()
    assert not any("\\n" in text or "<br />" in text for text in texts)

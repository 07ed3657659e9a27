import json
import shutil

import pytest

from gele_ray import InputError
from gele_ray.data import benchmark
from gele_ray.data.corpus import load_corpus
from tests.tiny import write_benchmarks

PROTEST = benchmark("protest_news")


def test_mr_cr_has_the_papers_sizes(real_data):
    notes = []
    splits = benchmark("mr_cr").read(real_data / "benchmarks", notes)
    assert [len(rows) for rows in splits.values()] == [7_974, 1_088, 1_600, 3_771]
    positive = [rows["label"].to_pylist().count("positive") for rows in splits.values()]
    assert positive == [3_987, 544, 800, 2_405]
    assert "left out 4 rows with no text" in str(notes[0])
    text = " ".join(splits["train"]["text"].to_pylist())
    assert "cliché" in text and "\N{HORIZONTAL ELLIPSIS}" in text and "\x85" not in text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_mr_is_read_as_published_or_from_a_copy_in_unicode(tmp_path, encoding):
    text = "a naïve cliché\N{HORIZONTAL ELLIPSIS} ðþ"
    with (write_benchmarks(tmp_path) / "rt-polaritydata/rt-polarity.pos").open("wb") as file:
        file.write("".join(f"{text} {i}\n" for i in range(20)).encode(encoding))
    texts = benchmark("mr_cr").read(tmp_path, [])["train"]["text"].to_pylist()
    assert sum(own.startswith(text) for own in texts) == len(texts) // 2


def with_test_file(folder, rows):
    path = write_benchmarks(folder) / "protest_news/test_filled.json"
    path.write_text("\r\n".join(r if isinstance(r, str) else json.dumps(r) for r in rows))
    return path


def test_protest_rows_without_text_or_label_are_counted(tmp_path):
    rows = [
        {"id": 1, "text": "", "label": 1},
        {"id": 2, "text": "half a pair \ud83d", "label": 1.0},
        {"id": 3, "text": "no label"},
        {"id": 4, "text": None, "label": 0},
        {"id": 5, "text": "calm", "label": "0"},
    ]
    with_test_file(tmp_path, rows)
    notes = []
    test = PROTEST.read(tmp_path, notes)["test"]
    assert (test["example"].to_pylist(), test["label"].to_pylist()) == ([1, 4], ["1", "0"])
    assert list(map(str, notes)) == [
        "test_filled.json: left out 2 rows with no text (line 1, 4).",
        "test_filled.json: left out 1 row with no label (line 3).",
    ]


def test_labels_can_come_from_the_organisers_answers(tmp_path, real_data):
    path = with_test_file(tmp_path, [])
    shutil.copyfile(real_data / "formats/protestnews_test.json", path)
    with pytest.raises(InputError, match=r"No row .* has a label.*test\.solution"):
        load_corpus(PROTEST, tmp_path, None, None)
    path.with_name("test.solution").write_text("90194\t1\n90817\t0\n")
    assert load_corpus(PROTEST, tmp_path, None, None).splits["test"].labels == {"0": 1, "1": 1}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"text": "cut', "line 2: not JSON"),
        ("[1]", "line 2: expected one JSON object"),
        ({"text": "a", "label": "yes"}, "line 2: the label must be 0 or 1"),
        ({"text": ["a"], "label": 1}, "line 2: `text` must be a string"),
    ],
)
def test_a_bad_protest_row_is_refused_by_line(tmp_path, row, message):
    with_test_file(tmp_path, [{"text": "fine", "label": 1}, row])
    with pytest.raises(InputError, match=message):
        PROTEST.read(tmp_path, [])


def test_without_the_files_the_error_says_how_to_obtain_them(tmp_path):
    for folder in (None, tmp_path):
        with pytest.raises(InputError, match=r"not public.*emw\.ku\.edu\.tr.*--data DIR"):
            PROTEST.downloads(folder)

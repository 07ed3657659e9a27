"""A score is about unseen texts and groups, whichever files a user gives."""

import json
import random
from itertools import combinations

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gele_ray import InputError, Study
from gele_ray.cli.main import main
from gele_ray.data import benchmark, hugging_face, labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.models import NaiveBayes
from tests.support import folds_of, sweep_here


def rows(numbers, authors=None):
    return [
        {"text": f"text {i}", "label": "ab"[i % 2], "author": i % authors if authors else i}
        for i in numbers
    ]


def texts(splits):
    return {name: set(table["text"].to_pylist()) for name, table in splits.items()}


def test_coin_flips_that_are_also_in_train_score_as_chance(tmp_path):
    rng = random.Random(0)
    flips = [{"text": f"w{i} v{i}", "label": rng.choice("ab")} for i in range(400)]
    data = labelled_texts(flips, test=flips[:100])
    results = sweep_here(
        Study(datasets=[data], models={"m": NaiveBayes()}, seeds=1), tmp_path
    ).results
    assert 35 < results.score("texts", "m").mean < 65
    assert main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "studies/study/report.html").read_text()
    assert "Took 100 of 400 rows out of train" in page


@settings(max_examples=30)
@given(st.dictionaries(st.sampled_from(["validation", "test", "cross"]), st.integers(0, 240)))
def test_no_text_is_on_both_sides_and_test_sets_stay_whole(starts):
    files = {name: rows(range(start, start + 40)) for name, start in starts.items()}
    found = texts(labelled_texts(rows(range(200)), **files).read(None, []))
    for first, second in combinations(found, 2):
        if (first, second) != ("test", "cross"):
            assert not found[first] & found[second]
    for name in files.keys() - {"validation"}:
        assert found[name] == {row["text"] for row in files[name]}
    assert set.union(*found.values()) >= {row["text"] for row in rows(range(200))}


def test_every_fold_lacks_the_texts_of_cross():
    data = labelled_texts(rows(range(100)), cross=rows(range(80, 120)))
    for fold in map(texts, folds_of(data, 3)):
        assert len(fold["cross"]) == 40
        assert fold["train"] | fold["validation"] | fold["test"] == {f"text {i}" for i in range(80)}


def test_validation_loses_test_texts_and_is_replaced_if_it_is_the_test_set():
    train, test, notes = rows(range(100)), rows(range(200, 240)), []
    data = labelled_texts(train, validation=rows(range(230, 270)), test=test)
    assert texts(data.read(None, notes))["validation"] == {f"text {i}" for i in range(240, 270)}
    assert "Took 10 of 40 rows out of validation" in str(notes[-1])
    found = labelled_texts(train, validation=test, test=test).read(None, notes)
    assert [len(table) for table in found.values()] == [85, 15, 40]
    assert "a part of train takes its place" in str(notes[-1])


@pytest.mark.parametrize("split", ["validation", "test", "cross"])
def test_the_groups_of_a_given_file_leave_train(split):
    train, notes = rows(range(210), authors=21), []
    data = labelled_texts(train, group="author", **{split: rows(range(300, 320), authors=5)})
    for name, table in data.read(None, notes).items():
        assert {int(author) < 5 for author in table["group_name"].to_pylist()} == {name == split}
    assert any(f"50 had a group that is also in {split}" in note for note in map(str, notes))


def test_a_file_without_the_group_column_is_compared_by_its_texts():
    plain = [{"text": row["text"], "label": row["label"]} for row in rows(range(90, 130))]
    data = labelled_texts(
        rows(range(100)), validation=plain, test=rows(range(120, 140)), group="author"
    )
    assert [len(table) for table in data.read(None, []).values()] == [90, 30, 20]


@pytest.mark.parametrize(
    ("test", "group", "message"),
    [
        (rows(range(300, 340), authors=21), "author", "210 had a group .* leaves 0 rows"),
        (rows(range(5, 210)), None, "205 had a text .* leaves 5 rows"),
        (rows([0, *range(1, 210, 2)]), None, "106 had a text .* leaves one class"),
    ],
)
def test_too_little_left_is_refused_with_the_cause(test, group, message):
    with pytest.raises(InputError, match=message):
        labelled_texts(rows(range(210), authors=21), test=test, group=group).read(None, [])


def test_a_split_that_fails_for_the_overlap_names_it():
    data = labelled_texts(rows(range(40), 4), cross=rows(range(50, 60), 2), group="author")
    with pytest.raises(
        InputError, match=r"20 had a group that is also in cross\. .* form 2 groups"
    ):
        data.read(None, [])


def test_saved_and_loaded_hugging_face_splits(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    ranges = {"train": range(60), "validation": range(50, 80), "test": range(75, 95)}
    parts = {name: datasets.Dataset.from_list(rows(numbers)) for name, numbers in ranges.items()}
    datasets.DatasetDict(parts).save_to_disk(tmp_path / "saved")
    for name, part in parts.items():
        part.to_parquet(tmp_path / f"files/{name}.parquet")
    for folder in ("saved", "files"):
        found = hugging_face(str(tmp_path / folder)).read(None, [])
        assert [len(table) for table in found.values()] == [50, 25, 20]


def test_a_benchmark_keeps_its_published_split(tmp_path):
    (home := tmp_path / "protest_news").mkdir()
    for stem in ("train", "dev", "test", "test_china"):
        lines = (json.dumps({"text": f"text {i}", "label": i % 2}) for i in range(20))
        (home / f"{stem}_filled.json").write_text("\n".join(lines))
    corpus = load_corpus(benchmark("protest_news"), tmp_path, None, None)
    assert {split.rows for split in corpus.splits.values()} == {20}
    assert any("The published split is kept" in note for note in map(str, corpus.notes))


def test_files_with_no_overlap_keep_the_splits_of_earlier_releases():
    data = labelled_texts(rows(range(100), 50), test=rows(range(200, 220)), group="author")
    found = load_corpus(data, None, None, None).splits
    assert [split.fingerprint for split in found.values()] == [
        "1a038bf56c9d314223b972b0",
        "5b58fc26f7d6ee26fdfd326a",
        "87661633a3ca91728c44f20c",
    ]

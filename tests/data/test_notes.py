"""Notes are records: they are stored as such, and what comes from a user's files is marked."""

import json

import polars as pl
import pytest

from gele_ray import Study
from gele_ray.common import checksums
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.data.notes import WORDING, Note
from gele_ray.models import NaiveBayes
from gele_ray.store.studies import read_study
from tests.support import sweep_here

INDEX = "studies/study/study.json"


@pytest.fixture
def dataset(tmp_path):
    """Every name and value in it has "secret" in it."""
    labels = ["secret a", "secret b"] * 60 + ["Secret A", "secret c", ""]
    rows = {
        "secret text": [f"secret words {min(i, 110)}" for i in range(len(labels))],
        "secret label": labels,
        "secret form": [f"secret {label[-1:]}" for label in labels],
    }
    pl.DataFrame(rows).write_csv(path := tmp_path / "secret.csv")
    return labelled_texts(path, text="secret text", label="secret label", name="texts")


def test_what_comes_from_the_files_is_private_and_no_text_is_a_fact(dataset):
    corpus = load_corpus(dataset, None, None, None)
    notes = [*corpus.notes, *corpus.shortcuts]
    kinds = {"read", "incomplete_rows", "respelt", "small_class", "lone_labels", "telling_value"}
    assert kinds <= {note.kind for note in notes}
    assert "secret" not in json.dumps([note.facts for note in notes]).lower()
    assert "secret words" not in json.dumps([note.private for note in notes])
    assert load_corpus(dataset, None, None, None) == corpus  # now from the cache


def test_the_index_has_records_and_sentences_and_may_be_a_later_releases(dataset, tmp_path):
    swept = sweep_here(Study(datasets=[dataset], models={"MNB": NaiveBayes()}, seeds=1), tmp_path)
    folder, corpus = swept.results.folder, load_corpus(dataset, None, None, None)
    assert read_study(folder, "study").datasets["texts"].corpus == corpus
    stored = json.loads(folder.read(INDEX))
    entry = stored["datasets"]["texts"]
    assert entry["notes"] == list(map(str, corpus.notes))
    assert entry["shortcuts"] == list(map(str, corpus.shortcuts))

    entry["note_records"][0] = {"kind": "from the future", "facts": {}, "private": {}}
    folder.write(INDEX, checksums.to_json(stored))
    assert list(map(str, read_study(folder, "study").datasets["texts"].notes)) == entry["notes"]


def test_a_note_counts_all_its_rows_and_keeps_only_the_first_places():
    lines = list(range(1, 2001))
    note = Note.of("incomplete_rows", file="{f}", missing="text", rows=len(lines), places=lines)
    assert str(note) == "{f}: left out 2,000 rows with no text (line 1, 2, 3, 4, 5, ...)."
    assert note.private == {"file": "{f}", "places": lines[:6]}


@pytest.mark.parametrize("kind", WORDING)
def test_every_kind_can_be_worded(kind):
    names = ["sentence", "file", "folder", "format", "form", "encoding", "name", "noun", "remark"]
    names += ["missing", "column", "label", "split", "other", "export", "low", "high"]
    counts = ["files", "line", "lines", "rows", "entries", "taken", "texts", "copies", "repeated"]
    counts += ["conflicting", "share", "precision", "has_others", "divides_a_date"]
    counts += ["leaking"]
    note = Note.of(
        kind,
        **dict.fromkeys(names, "x"),
        **dict.fromkeys(counts, 1),
        **{name: ["x"] for name in ("columns", "places", "names", "labels")},
        spellings={"X": "x"},
        types=[{"name": "x", "kind": "category", "values": 2, "empty": 1}],
        causes=[{"rows": 1, "shared": "text", "split": "test"}],
        periods=[["train", "2024-01-01", "2024-02-01"]],
    )
    assert not {"{", "}"} & set(str(note))

"""Folders that Hugging Face's `save_to_disk` wrote."""

import sys

import datasets
import pytest

from gele_ray import InputError
from gele_ray.data import hugging_face, labelled_texts

CLASSES = datasets.ClassLabel(names=["rain", "sun"])


def dataset(labels, feature=CLASSES):
    features = datasets.Features(text=datasets.Value("string"), label=feature)
    texts = [f"day {i}" for i in range(len(labels))]
    return datasets.Dataset.from_dict({"text": texts, "label": labels}, features)


def labels_of(data):
    return {name: own.rows["label"].to_pylist() for name, own in data.read_sources().items()}


def test_shards_are_read_in_order_with_names_and_without_the_extra(tmp_path, monkeypatch):
    dataset([1, 0, -1, 0]).save_to_disk(tmp_path, num_shards=2)
    monkeypatch.setitem(sys.modules, "datasets", None)
    for data in (labelled_texts(tmp_path), hugging_face(str(tmp_path))):
        assert labels_of(data) == {"train": ["sun", "rain", "rain"]}
    shard = max(tmp_path.glob("*.arrow"))
    shard.write_bytes(shard.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short or damaged"):
        labels_of(labelled_texts(tmp_path))


def test_lists_of_classes_get_names_on_disk_and_in_memory(tmp_path):
    lists = dataset([[0, 1], [], [-1], [1]], datasets.Sequence(CLASSES))
    lists.save_to_disk(tmp_path)
    for source in (tmp_path, lists):
        assert labels_of(labelled_texts(source))["train"] == [["rain", "sun"], [], ["sun"]]


def test_its_splits_are_ours_unless_hidden_or_given(tmp_path):
    splits = {"train": [0, 1], "dev": [1], "test": [-1, -1], "extra": [0]}
    datasets.DatasetDict({k: dataset(own) for k, own in splits.items()}).save_to_disk(tmp_path)
    data = labelled_texts(tmp_path)
    assert labels_of(data) == {"train": ["rain", "sun"], "validation": ["sun"]}
    hidden, unread = map(str, data.read_sources()["train"].notes)
    assert "'test' has no labels" in hidden and "not read: 'extra'" in unread
    assert labels_of(labelled_texts(tmp_path, validation=dataset([0])))["validation"] == ["rain"]
    assert labels_of(hugging_face(str(tmp_path), test="extra"))["test"] == ["rain"]
    with pytest.raises(InputError, match="Name the folder of one"):
        labels_of(labelled_texts(tmp_path, test=tmp_path))

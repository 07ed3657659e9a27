"""Reads a folder that Hugging Face's `save_to_disk` wrote, without the `datasets` library."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import some
from gele_ray.data.readers.class_labels import class_names, labels_are_hidden, with_names
from gele_ray.data.readers.frames import BATCH_ROWS, sheet_of_batches
from gele_ray.data.readers.sheet import EmptyFileError, Sheet

_SPLITS, _STATE, _INFO = "dataset_dict.json", "state.json", "dataset_info.json"
_SPLIT_NAMES = {"validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def is_saved_dataset(folder: Path) -> bool:
    return has_splits(folder) or ((folder / _STATE).is_file() and (folder / _INFO).is_file())


def has_splits(folder: Path) -> bool:
    """Whether the folder holds a DatasetDict."""
    return (folder / _SPLITS).is_file()


def split_folders(folder: Path) -> dict[str, Path]:
    with _reading(folder):
        return {
            name: folder / name for name in json.loads((folder / _SPLITS).read_bytes())["splits"]
        }


def own_splits(folder: Path, given: Mapping[str, object], notes: list[str]) -> dict[str, Path]:
    """Returns a DatasetDict's train split, and its validation and test unless they are `given`."""
    left = split_folders(folder)
    if "train" not in left:
        raise unknown("split", "train", left, str(folder))
    found = {"train": left.pop("train")}
    named = [source for source in given.values() if isinstance(source, Path)]
    left = {name: path for name, path in left.items() if path not in named}
    for role, names in _SPLIT_NAMES.items():
        name = next((name for name in names if name in left), None)
        if name and role not in given:
            path = left.pop(name)
            if labels_are_hidden(_tables(path), _class_names(path)):
                notes.append(
                    f"{folder.name}: the split {name!r} has no labels, so it was left out and a "
                    "part of train takes its place."
                )
            else:
                found[role] = path
    if left:
        notes.append(f"{folder.name}: these of its splits were not read: {some(left)}.")
    return found


def read_saved_dataset(folder: Path) -> Sheet:
    if has_splits(folder):
        splits = split_folders(folder)
        raise InputError(
            f"{folder} holds the splits {some(splits)}. Name the folder of one, such as "
            f"{folder / max(splits, key='test'.__eq__, default='test')}."
        )
    first = next(_tables(folder), None)
    name = f"{folder.parent.name}/{folder.name}" if has_splits(folder.parent) else folder.name
    if first is None:
        raise EmptyFileError(name)
    return sheet_of_batches(
        name, "a saved Hugging Face dataset", first.schema, lambda: _tables(folder)
    )


def _class_names(folder: Path) -> dict[str, list[str]]:
    with _reading(folder):
        return class_names(json.loads((folder / _INFO).read_bytes())["features"] or {})


def _tables(folder: Path) -> Iterator[pa.Table]:
    names = _class_names(folder)
    with _reading(folder):
        # Only the listed files, as `map` leaves its own beside them.
        for shard in json.loads((folder / _STATE).read_bytes())["_data_files"]:
            with pa.memory_map(str(folder / shard["filename"])) as file:
                for batch in pa.ipc.open_stream(file):
                    for start in range(0, len(batch), BATCH_ROWS):
                        yield with_names(pa.table(batch.slice(start, BATCH_ROWS)), names)


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{folder} is a saved dataset, but cut short or damaged: {error}"
        ) from None

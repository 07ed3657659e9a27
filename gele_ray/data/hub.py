"""Hugging Face datasets, through the `datasets` extra."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from gele_ray.common import paths
from gele_ray.common.errors import InputError, require_extra, unknown
from gele_ray.data.dataset import Dataset
from gele_ray.data.labelled import labelled_texts
from gele_ray.data.readers.class_labels import class_names, labels_are_hidden, with_names
from gele_ray.data.readers.frames import BATCH_ROWS
from gele_ray.data.readers.saved_dataset import has_splits, is_saved_dataset, split_folders

_ROLES = ("train", "validation", "test", "cross")


def hugging_face(path: str, config: str | None = None, **options: Any) -> Dataset:
    """Loads a dataset by hub name or folder. `options` are those of `labelled_texts`.

    `train`, `validation`, `test` and `cross` may name its splits; the first three are taken by
    those names unless given. A split with hidden labels is left out, and ours takes its place.
    """
    folder = paths.resolve(path)
    if is_saved_dataset(folder):  # what `save_to_disk` wrote, which `load_dataset` refuses
        options |= _named_splits(options, split_folders(folder) if has_splits(folder) else {}, path)
        return labelled_texts(**{"train": folder, "name": folder.name, **options})
    require_extra("datasets", "Loading a Hugging Face dataset")
    import datasets

    try:
        loaded = datasets.load_dataset(str(folder) if folder.is_dir() else path, config)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not load the dataset {path!r}: {error}") from None

    def has_labels(split: Any) -> bool:
        names = class_names(split.features.to_dict())
        tables = split.with_format("arrow").iter(BATCH_ROWS)
        return not labels_are_hidden((with_names(table, names) for table in tables), names)

    options |= _named_splits(options, loaded, path)
    for role in _ROLES:
        if role not in options and role in loaded and has_labels(loaded[role]):
            options[role] = loaded[role]
    if "train" not in options:
        raise unknown("split", "train", loaded, path)
    return labelled_texts(**{"name": PurePath(path).name, **options})


def _named_splits(options: dict[str, Any], splits: Mapping[str, Any], path: str) -> dict[str, Any]:
    named = {role: options[role] for role in _ROLES if isinstance(options.get(role), str)}
    for name in set(named.values()) - splits.keys():
        raise unknown("split", name, splits, path)
    return {role: splits[name] for role, name in named.items()}

"""A table's `label` column, which holds a text for each row or, if multi-label, a list of texts."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

LIST_TYPE = pa.list_(pa.string())
_NUMBER = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)")

_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")

# Inside, a label is always its name. This says what the user gave, and is given back.
LabelType = Literal["text", "integer", "decimal", "boolean"]


def type_of_labels(names: Collection[str]) -> LabelType:
    """The type in which all names are values, and different ones: `01` and `NA` are text."""
    if all(map(_INTEGER.fullmatch, names)):
        return "integer"
    if all(map(_DECIMAL.fullmatch, names)) and len(set(map(float, names))) == len(names):
        return "decimal"
    return "boolean" if sorted(map(str.lower, names)) == ["false", "true"] else "text"


def label_values(names: Iterable[str], label_type: LabelType) -> list[Any]:
    """Returns the labels as the user gave them."""
    if label_type == "boolean":
        return [name.lower() == "true" for name in names]
    return list(map({"text": str, "integer": int, "decimal": float}[label_type], names))


def is_list(labels: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_list(labels.type) or pa.types.is_large_list(labels.type))


def in_class_order(names: Iterable[str]) -> list[str]:
    """Sorts classes alphabetically, but numbers by value: `2 stars` comes before `10 stars`."""

    def key(name: str) -> tuple[list[str | float], str]:
        parts = _NUMBER.split(name)  # words and numbers in turn
        return [float(part) if place % 2 else part for place, part in enumerate(parts)], name

    return sorted(names, key=key)


def label_counts(labels: pa.ChunkedArray) -> dict[str, int]:
    """Counts the rows that have each label, in the classes' order."""
    counted = pc.value_counts(pc.list_flatten(labels) if is_list(labels) else labels)
    counts = {entry["values"]: entry["counts"] for entry in counted.to_pylist()}
    return {name: counts[name] for name in in_class_order(counts)}


def as_one_text(labels: pa.ChunkedArray) -> pa.Array:
    """Returns a text for each row that is equal for rows with the same label or labels."""
    if is_list(labels):
        return pa.array([json.dumps(names) for names in labels.to_pylist()], pa.string())
    return labels.combine_chunks()


def label_numbers(labels: pa.ChunkedArray, names: Sequence[str]) -> NDArray[Any]:
    """Returns each row's position in `names`; for lists of labels, (rows, names) booleans."""
    known = pa.array(names, pa.string())
    if not is_list(labels):
        return np.asarray(pc.index_in(labels, known), dtype=np.int64).copy()
    lists, marks = labels.combine_chunks(), np.zeros((len(labels), len(names)), dtype=bool)
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths().to_numpy())
    marks[rows, pc.index_in(lists.flatten(), known).to_numpy()] = True
    return marks


def label_names(numbers: NDArray[Any], names: Sequence[str]) -> pa.Array:
    """The inverse of `label_numbers`."""
    known = pa.array(names, pa.string())
    if numbers.ndim == 1:
        return known.take(numbers)
    offsets = np.concatenate([[0], np.cumsum(numbers.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, known.take(np.nonzero(numbers)[1]))


def strata(numbers: NDArray[Any]) -> NDArray[np.int64]:
    """Returns one class for each row to sample by: its label, or the rarest of its labels."""
    if numbers.ndim == 1:
        return numbers
    rarest_first = np.argsort(numbers.sum(axis=0), kind="stable")
    rarest = rarest_first[numbers[:, rarest_first].argmax(axis=1)]
    return np.asarray(np.where(numbers.any(axis=1), rarest, numbers.shape[1]))

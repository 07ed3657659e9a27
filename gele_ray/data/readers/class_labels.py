"""Replaces the numbers in a Hugging Face dataset's ClassLabel columns with their names."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """Finds the names for each column of classes or of lists of them, in the features as JSON."""
    found = {}
    for title, feature in features.items():
        inner_feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if (
            isinstance(inner_feature, dict)
            and inner_feature.get("_type") == "ClassLabel"
            and inner_feature.get("names")
        ):
            found[title] = inner_feature["names"]
    return found


def with_names(table: pa.Table, names: Mapping[str, list[str]]) -> pa.Table:
    """Returns the table with names for numbers. A hidden label, -1, becomes a missing one."""
    for place, title in enumerate(table.column_names):
        if title in names:
            spelt = [_named(cell, names[title], title) for cell in table[title].to_pylist()]
            kind = pa.list_(pa.string()) if table[title].type.num_fields else pa.string()
            table = table.set_column(place, title, pa.array(spelt, kind))
    return table.replace_schema_metadata()


def labels_are_hidden(tables: Iterable[pa.Table], names: Mapping[str, list[str]]) -> bool:
    """Whether a split has columns of classes, and no label in any. The tables are `with_names`."""
    return bool(names) and not any(
        any(table[title].to_pylist()) for table in tables for title in names
    )


def _named(number: Any, names: list[str], title: str) -> str | list[Any] | None:
    if isinstance(number, list):
        named = [_named(item, names, title) for item in number]
        return None if None in named else named
    if number is None or number < 0:
        return None
    if number >= len(names):
        raise InputError(f"Column {title!r} holds class {number}, but has {len(names)} names.")
    return names[int(number)]

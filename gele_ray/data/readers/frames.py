"""Reads tables that have types: Parquet, data frames, and Hugging Face datasets.

A folder that `save_to_disk` wrote is read without the `datasets` library.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import some
from gele_ray.data.notes import Note
from gele_ray.data.readers.sheet import EmptyFileError, Sheet, SheetRow
from gele_ray.task.inputs import as_text

BATCH_ROWS = 4096
_SPLITS, _STATE, _INFO = "dataset_dict.json", "state.json", "dataset_info.json"
_SPLIT_NAMES = {"validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def read_parquet(path: Path, name: str) -> Sheet:
    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from pq.ParquetFile(str(path)).iter_batches(BATCH_ROWS)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name} is cut short or damaged: {error}") from None

    first = next(batches(), None)
    if first is None:
        raise EmptyFileError(name)
    return _sheet_of_batches(name, "Parquet", first.schema, batches)


def read_arrow(table: pa.Table, name: str) -> Sheet:
    return _sheet_of_batches(
        name, "a table in memory", table.schema, lambda: table.to_batches(BATCH_ROWS)
    )


def to_arrow(frame: Any) -> pa.Table:
    try:
        if hasattr(frame, "features") and hasattr(frame, "with_format"):
            names = _class_names(frame.features.to_dict())
            return _with_names(frame.with_format("arrow")[:], names)
        if hasattr(frame, "iloc"):  # pandas, whose columns may mix text and numbers
            mixed = [title for title, kind in frame.dtypes.items() if kind == "object"]
            spelt = {title: frame[title].map(_spell_numbers, na_action="ignore") for title in mixed}
            frame = frame.copy()
            for title, column in spelt.items():
                frame[title] = column
            return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        if isinstance(frame, list):  # from_pylist would drop the keys that the first row lacks
            titles = dict.fromkeys(title for row in frame for title in row)
            return pa.table({title: [row.get(title) for row in frame] for title in titles})
        return pa.table(frame.collect() if hasattr(frame, "collect") else frame)
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"Expected a path or a data frame, not this {type(frame).__name__}: {error}"
        ) from None


def ordered_categories(sheet: Sheet, place: int) -> list[str]:
    """The categories of a column that is polars' Enum or pandas' ordered Categorical."""
    if not (sheet.schema and sheet.batches):
        return []
    if not (pa.types.is_dictionary(kind := sheet.schema.types[place]) and kind.ordered):
        return []
    import polars as pl

    first = pa.table(next(iter(sheet.batches())).select([place]))
    if isinstance(enum := pl.DataFrame(first.slice(0, 0)).dtypes[0], pl.Enum):
        return list(map(as_text, enum.categories))  # which Parquet keeps beside its dictionary
    return list(map(as_text, first.column(0).chunk(0).dictionary.to_pylist()))


def _spell_numbers(value: Any) -> Any:
    return as_text(value) if isinstance(value, int | float) else value


def _sheet_of_batches(
    name: str,
    form: str,
    schema: pa.Schema,
    batches: Callable[[], Iterable[pa.RecordBatch | pa.Table]],
) -> Sheet:
    def rows() -> Iterator[SheetRow]:
        number = 0
        for batch in batches():
            try:
                columns = [column.to_pylist() for column in batch.columns]
            except UnicodeError as error:
                raise InputError(
                    f"{name}, rows {number + 1} to {number + len(batch)}: a text is damaged "
                    f"({error}). Export the table again."
                ) from None
            for row in zip(*columns, strict=True):
                yield f"row {(number := number + 1)}", row

    return Sheet(
        name, form, list(schema.names), rows, schema=schema.remove_metadata(), batches=batches
    )


def _class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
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


def _with_names(table: pa.Table, names: Mapping[str, list[str]]) -> pa.Table:
    """Returns the table with names for numbers. A hidden label, -1, becomes a missing one."""
    for place, title in enumerate(table.column_names):
        if title in names:
            spelt = [_named(cell, names[title], title) for cell in table[title].to_pylist()]
            kind = pa.list_(pa.string()) if table[title].type.num_fields else pa.string()
            table = table.set_column(place, title, pa.array(spelt, kind))
    return table.replace_schema_metadata()


def labels_are_hidden(split: Path | Any) -> bool:
    """Whether a split, saved or loaded, has columns of classes and no label in any."""
    if isinstance(split, Path):
        names, tables = _saved_class_names(split), _tables(split)
    else:
        names = _class_names(split.features.to_dict())
        tables = (_with_names(own, names) for own in split.with_format("arrow").iter(BATCH_ROWS))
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


def own_splits(folder: Path, given: Mapping[str, object], notes: list[Note]) -> dict[str, Path]:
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
            if labels_are_hidden(path):
                notes.append(Note.of("hidden_labels", folder=folder.name, name=name))
            else:
                found[role] = path
    if left:
        notes.append(Note.of("unread_splits", folder=folder.name, names=list(left)))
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
    return _sheet_of_batches(
        name, "a saved Hugging Face dataset", first.schema, lambda: _tables(folder)
    )


def _saved_class_names(folder: Path) -> dict[str, list[str]]:
    with _reading(folder):
        return _class_names(json.loads((folder / _INFO).read_bytes())["features"] or {})


def _tables(folder: Path) -> Iterator[pa.Table]:
    names = _saved_class_names(folder)
    with _reading(folder):
        # Only the listed files, as `map` leaves its own beside them.
        for shard in json.loads((folder / _STATE).read_bytes())["_data_files"]:
            with pa.memory_map(str(folder / shard["filename"])) as file:
                for batch in pa.ipc.open_stream(file):
                    for start in range(0, len(batch), BATCH_ROWS):
                        yield _with_names(pa.table(batch.slice(start, BATCH_ROWS)), names)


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

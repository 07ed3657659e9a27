"""Reads Parquet files and tables in memory: polars, pandas, Arrow or a Hugging Face dataset."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gele_ray.common.errors import InputError
from gele_ray.data.readers.class_labels import class_names, with_names
from gele_ray.data.readers.sheet import EmptyFileError, Sheet, SheetRow, as_text

BATCH_ROWS = 4096


def read_parquet(path: Path, name: str) -> Sheet:
    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from pq.ParquetFile(str(path)).iter_batches(BATCH_ROWS)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name} is cut short or damaged: {error}") from None

    first = next(batches(), None)
    if first is None:
        raise EmptyFileError(name)
    return sheet_of_batches(name, "Parquet", first.schema, batches)


def read_arrow(table: pa.Table, name: str) -> Sheet:
    return sheet_of_batches(
        name, "a table in memory", table.schema, lambda: table.to_batches(BATCH_ROWS)
    )


def to_arrow(frame: Any) -> pa.Table:
    try:
        if hasattr(frame, "features") and hasattr(frame, "with_format"):
            return with_names(frame.with_format("arrow")[:], class_names(frame.features.to_dict()))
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


def _spell_numbers(value: Any) -> Any:
    return as_text(value) if isinstance(value, int | float) else value


def sheet_of_batches(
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

    return Sheet(name, form, list(schema.names), rows, schema=schema.remove_metadata())

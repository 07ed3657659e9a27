"""The Parquet and JSON files of a results folder, to bytes and back.

A file that no other holds a checksum for carries its own.
"""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gele_ray.common import checksums
from gele_ray.common.errors import InputError
from gele_ray.store.migrations.files import needs_no_checksum


class DamagedError(InputError):
    """A file of a results folder is missing, cut short or changed."""


def to_parquet(table: pa.Table) -> bytes:
    return parts_to_parquet([table], table.schema)


def parts_to_parquet(parts: Iterable[pa.Table], schema: pa.Schema) -> bytes:
    """Writes tables as one Parquet file, holding one of them in memory at a time."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
        for part in parts:
            writer.write_table(part)
        writer.add_key_value_metadata({checksums.KEY: checksums.BLANK})
    return checksums.filled_in(sink.getvalue())


def from_parquet(content: bytes, columns: list[str] | None = None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    # A group at a time, as reading a column of lists whole takes several times its size.
    groups = [[group] for group in range(file.num_row_groups)] or [[]]
    parts = [file.read_row_groups(group, columns, use_threads=False) for group in groups]
    return pa.concat_tables(parts).replace_schema_metadata()


def checked_parquet(content: bytes | None) -> pa.Table | None:
    """Parses a Parquet file. Returns None if it is missing or damaged."""
    if not content:
        return None
    try:
        table = from_parquet(content)
        is_sound = needs_no_checksum(table.column_names) or checksums.is_intact(content)
    except (pa.ArrowException, OSError, ValueError):
        return None
    return table if is_sound else None


def checked_json(content: bytes | None) -> dict[str, Any] | None:
    """Parses a JSON file. Returns None if it is missing or damaged."""
    if found := checksums.from_json(content or b""):
        return found
    try:
        unchecked = dict(json.loads(content or b""))
    except (ValueError, TypeError):
        return None
    return unchecked if needs_no_checksum(unchecked) else None

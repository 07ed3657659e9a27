"""The unlabelled texts that rows adapt to: a file's, or those of the cross-domain sets."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from gele_ray.data.readers.sheet import Reading
from gele_ray.data.readers.text_columns import open_texts
from gele_ray.data.rows import SCHEMA, Record, collect
from gele_ray.data.source import Source
from gele_ray.task.labels import label_counts

UNLABELLED = "(unlabelled)"  # its name among the splits, and the label of all its rows
MOST_TEXTS = 20_000


def read_unlabelled(
    given: Path | pa.Table, reading: Reading, train: Source, notes: list[str]
) -> pa.Table:
    """Reads the texts as `predict` would. Any labels in the file are passed over."""
    layout = Reading(classes=list(label_counts(train.rows["label"])), encoding=reading.encoding)
    with open_texts(given, layout, train.text_columns) as (sheet, columns):
        records = (Record(columns.text_of(row), UNLABELLED, line) for line, row in sheet.rows())
        used = " + ".join(repr(sheet.columns[place]) for place in columns.text)
        notes += [f"{sheet.name}: {sheet.format}; the unlabelled text is {used}.", *sheet.notes]
        return collect(records, sheet.name, notes)


def without_labels(parts: list[pa.Table], limit: int | None) -> pa.Table:
    """Returns the distinct texts in the order of their hashes, so that neither a label nor the
    order of a sorted file shows in them."""
    rows = pa.concat_tables(p.select(["text", "key"]).replace_schema_metadata() for p in parts)
    first = np.unique(rows["key"].to_numpy(), return_index=True)[1]
    rows = rows.take(first[: min(limit or MOST_TEXTS, MOST_TEXTS)])
    labels = pa.repeat(UNLABELLED, len(rows))
    return pa.table([rows["text"], labels, np.arange(len(rows)), rows["key"]], schema=SCHEMA)

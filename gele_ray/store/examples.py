"""The test examples kept beside a study: their texts, lengths, groups, copies and dates."""

from urllib.parse import quote

import pyarrow as pa

from gele_ray.common.hashing import digest
from gele_ray.store.files import DamagedError, checked_parquet, to_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.migrations import records

LARGE_BYTES = 8 << 20
SCHEMA = pa.schema(
    {
        "split": pa.string(),
        "example": pa.int64(),
        "text": pa.large_string(),
        "group": pa.string(),
        "words": pa.int32(),
        "copy_of": pa.int64(),  # the split's first example with nearly the same text, if another
        "copied": pa.bool_(),  # whether models trained on a near-copy
        "date": pa.timestamp("us"),
    }
)


def write_examples(folder: Folder, study: str, dataset: str, parts: list[pa.Table]) -> None:
    """Stores the rows. A part may lack some columns."""
    rows = pa.concat_tables([SCHEMA.empty_table(), *parts], promote_options="permissive")
    if len(rows):
        folder.write(_file(study, dataset), to_parquet(rows))
    else:
        folder.remove(_file(study, dataset))


def is_large(folder: Folder, study: str, dataset: str) -> bool:
    """Whether the stored file is so large that a sweep should not write it again for nothing."""
    return (folder.size(_file(study, dataset)) or 0) > LARGE_BYTES


def read_examples(folder: Folder, study: str, dataset: str) -> pa.Table | None:
    if (content := folder.read(name := _file(study, dataset))) is None:
        return None
    if (rows := checked_parquet(content)) is None:
        raise DamagedError(
            f"{folder.shown}/{name} is damaged. Delete it, and run the sweep again to rebuild it."
        )
    rows = records.examples(rows)
    return pa.concat_tables([SCHEMA.empty_table(), rows], promote_options="permissive")


def _file(study: str, dataset: str) -> str:
    """A dataset's name is the user's text, so an unusual one is replaced by its hash."""
    is_plain = quote(dataset, safe="") == dataset and len(dataset) < 100
    return f"studies/{study}/examples/{dataset if is_plain else digest(dataset)}.parquet"

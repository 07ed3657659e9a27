"""Which test examples are not independent: those of one group, and copies of one text."""

from dataclasses import replace

import numpy as np
import polars as pl

from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import Numbers

# For each stored example, the number of the first in its split that has the same text.
FIRST_COPY = pl.coalesce(
    "copy_of",
    pl.when(pl.col("text").is_not_null()).then(pl.min("example").over("split", "text")),
    "example",
)


def with_clusters(model: Predictions, examples: Numbers, stored: pl.DataFrame) -> Predictions:
    """Returns the predictions with their examples' groups and copies, where `stored` has any."""
    wanted = pl.DataFrame({"example": examples}, {"example": pl.Int64})
    stored = stored.select("example", "group", text=FIRST_COPY)
    rows = wanted.join(stored, "example", "left", maintain_order="left").with_columns(
        pl.coalesce("text", "example")
    )
    if rows["text"].n_unique() < len(rows):
        model = replace(model, texts=_numbered(rows["text"]))
    if rows["group"].has_nulls():
        return model
    # Copies count with the first one's group. Joining their groups would let "Thanks" link all.
    groups = rows.select(pl.first("group").over("text")).to_series()
    return replace(model, groups=_numbered(groups))


def _numbered(values: pl.Series) -> Numbers:
    return np.asarray(values.rank("dense").to_numpy().astype(np.int64) - 1)

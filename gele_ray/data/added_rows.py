"""Adds the rows of `--also` to a train split, apart from all that is held out."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.data.dataset import ALSO, Splits, inputs_of, with_inputs
from gele_ray.data.near_copies import copy_sets_among
from gele_ray.data.notes import Note
from gele_ray.data.overlap import has_group_of


def without_also(given: Splits) -> tuple[Splits, list[pa.Table]]:
    """Parts the sets that are split or tested from those that are only trained on."""
    also = [rows for name, rows in given.items() if name.startswith(ALSO)]
    return {name: rows for name, rows in given.items() if not name.startswith(ALSO)}, also


def with_also(splits: Splits, also: Sequence[pa.Table], notes: list[Note]) -> pa.Table:
    """Returns the train split with those rows. Left out are the copies of a held-out text, the rows
    of its group, and rows that are later than it. So are rows that train has already, by their
    text, as the newer label is the one to learn."""
    train = splits["train"]
    if not also:
        return train
    added = pa.concat_tables([_like(train, rows) for rows in also])
    held_out = [rows for name, rows in splits.items() if name != "train"]
    own, *theirs, _ = copy_sets_among([added, *held_out])
    leaks = np.isin(own, np.concatenate(theirs))
    for rows in held_out:
        leaks |= has_group_of(added, rows)
    dated = [splits[name] for name in ("validation", "test") if "date" in splits[name].column_names]
    if dated and "date" in added.column_names:
        dates = pa.chunked_array([part for rows in dated for part in rows["date"].chunks])
        leaks |= pc.greater(added["date"], pc.min(dates)).fill_null(False).to_numpy()
    is_repeated = np.isin(added["key"].to_numpy(), train["key"].to_numpy()) & ~leaks
    kept = added.filter(~(leaks | is_repeated))
    counts = {"rows": len(kept), "leaking": int(leaks.sum()), "repeated": int(is_repeated.sum())}
    notes.append(Note.of("also_added", **counts))
    first = max(pc.max(splits[name]["example"]).as_py() for name in splits) + 1
    kept = kept.set_column(
        kept.column_names.index("example"), "example", [first + np.arange(len(kept))]
    )
    return with_inputs(pa.concat_tables([train, kept]), inputs_of(train))


def _like(train: pa.Table, rows: pa.Table) -> pa.Table:
    """Gives the rows train's columns. One without a group is a group by itself."""
    defaults = {"near_key": rows["key"], "group": rows["key"]}
    defaults["group_name"] = pa.array([f"#{key:x}" for key in rows["key"].to_pylist()])
    columns = [
        rows[name] if name in rows.column_names else defaults.get(name, pa.nulls(len(rows), kind))
        for name, kind in zip(train.column_names, train.schema.types, strict=True)
    ]
    return pa.table(columns, schema=train.schema)

"""Splits by date: the latest rows are the test set, and those before them validation."""

import numpy as np
import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, plural
from gele_ray.data.splits import held_out_size


def split_by_date(rows: pa.Table, held_out: list[str], notes: list[str]) -> dict[str, pa.Table]:
    """Takes the `held_out` splits, in their order, from the end. Rows of one date stay together."""
    dates, date_of, counts = np.unique(
        rows["date"].to_numpy(), return_inverse=True, return_counts=True
    )
    if len(dates) <= len(held_out):
        raise InputError(
            f"The rows have {plural(len(dates), 'different date')}, and splitting by date needs "
            f"{len(held_out) + 1} or more. Is that the right --date column?"
        )
    before, bounds = np.r_[0, np.cumsum(counts)], [len(dates)]
    for earlier_splits in range(len(held_out), 0, -1):
        starts = np.arange(earlier_splits, bounds[0])  # each earlier split needs a date
        misses = np.abs(before[bounds[0]] - before[starts] - held_out_size(len(rows)))
        bounds.insert(0, int(starts[misses.argmin()]))
    spans = dict(zip(["train", *held_out], zip([0, *bounds], bounds, strict=False), strict=True))
    days = np.datetime_as_string(dates, "D")
    periods = (
        f"{name} from {days[first]} to {days[end - 1]}" for name, (first, end) in spans.items()
    )
    notes.append(f"Split by date: {listed(periods)}.")
    return {
        name: rows.filter((first <= date_of) & (date_of < end))
        for name, (first, end) in spans.items()
    }

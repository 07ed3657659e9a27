"""Splits by date: the latest rows are the test set, and those before them validation."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.data.dataset import Splits
from gele_ray.data.notes import Note
from gele_ray.data.splits import copy_keys, held_out_size, kept_together, scramble

WHOLE_DATE_TOLERANCE = 1 / 3  # a split's size may be off by this share, so as to divide no date
LONGEST_PERIOD, PERIODS = 0.6, 16  # the share of the rows in a held-out period; how many are tried
LEAST_KEPT = 0.9  # the shortest period is taken that keeps this share of what the best one does
ROWS_BEFORE = 4  # where groups cost many rows, so many still stand before each held-out one
_DATE_SALT = 0

Marks = NDArray[np.bool_]
Numbers = NDArray[Any]


def split_by_date(rows: pa.Table, held_out: list[str], notes: list[Note]) -> Splits:
    """Takes the `held_out` splits, in their order, from the end; what remains is `train`.

    No group and no near-copy stands in two of them, so some rows may be in none.
    """
    if missing := rows["date"].null_count:
        notes.append(Note.of("undated", rows=missing))
    rows = rows.filter(rows["date"].is_valid())
    if (dates := len(rows["date"].unique())) <= len(held_out):
        raise InputError(
            f"The rows have {plural(dates, 'different date')}, and splitting by date needs "
            f"{len(held_out) + 1} or more. Is that the right --date column?"
        )
    splits = {"train": rows}
    for name in reversed(held_out):
        splits["train"], splits[name] = _latest(splits["train"], held_out_size(len(rows)), name)
    splits = {name: splits[name] for name in ("train", *held_out)}
    notes.append(_periods(splits))
    if left_out := len(rows) - sum(map(len, splits.values())):
        shared = "group" if "group" in rows.column_names else "text"
        notes.append(Note.of("periods_apart", taken=left_out, rows=len(rows), noun=shared))
    return splits


def _periods(splits: Splits) -> Note:
    dates = {name: np.unique(rows["date"].to_numpy()) for name, rows in splits.items()}
    days = [
        [name, *np.datetime_as_string(own[[0, -1]], "D").tolist()] for name, own in dates.items()
    ]
    is_divided = any(earlier[-1] >= later[0] for earlier, later in pairwise(dates.values()))
    return Note.of("periods", periods=days, divides_a_date=is_divided)


def _latest(rows: pa.Table, size: int, name: str) -> tuple[pa.Table, pa.Table]:
    """Returns the earlier rows and the held-out ones.

    A group that spans the cut loses its earlier rows if it is held out, and else its later ones.
    So where groups last long, a longer period with only some of them held out keeps more rows.
    """
    ranks = scramble(kept_together(rows, size)[0], _DATE_SALT)
    group_of = np.unique(ranks, return_inverse=True)[1]
    order = np.lexsort((group_of, dates := rows["date"].to_numpy()))
    new_dates = np.flatnonzero(dates[order][1:] != dates[order][:-1]) + 1
    text_of = np.unique(copy_keys(rows), return_inverse=True)[1]
    place_of, options = np.argsort(order), []
    for period in np.geomspace(size, max(size, LONGEST_PERIOD * len(rows)), PERIODS):
        is_late = place_of >= _cut(len(rows) - round(period), new_dates, size)
        earlier, later = _apart(is_late, group_of, text_of, size)
        if earlier.any() and later.any():
            options.append((earlier.sum() + min(later.sum(), size), earlier, later))
        if options and options[0][0] >= LEAST_KEPT * len(rows):
            break
    if not options:
        raise InputError(
            f"The latest rows cannot be a {name} set: every earlier row has a group or a text in "
            "common with them. Name a finer --group, or leave out --date."
        )
    most = max(kept for kept, _, _ in options)
    _, earlier, later = next(option for option in options if option[0] >= LEAST_KEPT * most)
    return rows.filter(earlier), rows.filter(later)


def _cut(wanted: int, new_dates: Numbers, size: int) -> int:
    """The nearest place at which a date begins, if that is near enough."""
    misses = np.abs(new_dates - wanted)
    if len(misses) and misses.min() <= WHOLE_DATE_TOLERANCE * size:
        return int(new_dates[misses.argmin()])
    return wanted


def _apart(is_late: Marks, group_of: Numbers, text_of: Numbers, size: int) -> tuple[Marks, Marks]:
    """Returns early and late rows that share no group and no text. It holds out one group after
    another, first those that cost the fewest early rows for their late ones, until enough are."""
    groups = group_of.max() + 1
    early, late = (np.bincount(group_of[side], minlength=groups) for side in (~is_late, is_late))
    order = np.argsort(np.where(late, early / late.clip(1), np.inf), kind="stable")
    turn = np.argsort(order)[group_of]  # for each row, when its group is held out
    text_turn = np.full(text_of.max() + 1, groups)
    np.minimum.at(text_turn, text_of[is_late], turn[is_late])
    lost_at = np.minimum(turn, text_turn[text_of])
    left = early.sum() - np.bincount(lost_at[~is_late], minlength=groups).cumsum()
    enough = np.minimum(min(size, late.sum()), left / ROWS_BEFORE)
    last = max(np.argmax(late[order].cumsum() >= enough), np.count_nonzero(early == 0) - 1)
    return ~is_late & (lost_at > last), is_late & (turn <= last)

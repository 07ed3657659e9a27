"""Stratified cross-validation folds. Like the splits, they follow from the texts' hashes."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.data.balancing import balanced
from gele_ray.data.groups import copy_keys, kept_together
from gele_ray.data.splits import Groups, held_out_size, hold_out
from gele_ray.task.labels import is_list

_FOLD_SALT = 3


def fold_splits(rows: pa.Table, count: int, notes: list[str]) -> list[dict[str, pa.Table]]:
    """Returns each fold's train, validation and test rows. Every row is in one fold's test."""
    together, crossing = kept_together(rows, len(rows) // count)
    fold_of, keys = _fold_numbers(rows, together, count), copy_keys(rows)
    folds, own_notes = [], list[str]()
    for fold in range(count):
        test = rows.filter(fold_of == fold)
        rest = rows.filter((fold_of != fold) & ~np.isin(keys, copy_keys(test)))
        # Each fold validates on other rows, so that no one sample steers all the searches.
        sizes, salt = {"validation": held_out_size(len(rest))}, _FOLD_SALT + 1 + fold
        folds.append({**hold_out(rest, sizes, own_notes if fold else notes, salt), "test": test})
    if crossing:
        left_out = max(len(rows) - sum(map(len, splits.values())) for splits in folds)
        notes.append(
            "A text that stands in several groups is never trained on where it is tested, so a "
            f"fold leaves out up to {plural(left_out, 'row')}."
        )
    return folds


def _fold_numbers(rows: pa.Table, together: NDArray[Any], count: int) -> NDArray[np.int64]:
    groups = Groups.of(rows, together, _FOLD_SALT)
    if len(groups.ranks) < max(count, 3):
        kind = "group" if "group" in rows.column_names else "distinct text"
        raise InputError(
            f"The rows form {plural(len(groups.ranks), kind)}: too few for {count} folds."
        )
    shares = np.full(count, 1 / count)
    if is_list(rows["label"]):
        fold_of = groups.iterative_parts(shares, _FOLD_SALT)
    else:
        fold_of = _dealt(groups, count)
    targets = np.outer(shares, groups.counts.sum(axis=0))
    return np.asarray(balanced(fold_of, groups.counts, targets, groups.ranks)[groups.group_of])


def _dealt(groups: Groups, count: int) -> NDArray[np.int64]:
    """Deals out the groups, largest first, each to the fold that has least of its classes."""
    members, sizes = groups.counts[:, :-1], groups.sizes
    totals, filled = members.sum(axis=0), np.zeros(count)
    held, fold_of = np.zeros((count, len(totals))), np.zeros(len(sizes), dtype=np.int64)
    for group in np.lexsort((groups.ranks, -sizes)).tolist():
        span = slice(*members.indptr[group : group + 2])
        its_classes, counts = members.indices[span], members.data[span]
        crowding = (held[:, its_classes] @ (counts / totals[its_classes])).round(9)
        fold = fold_of[group] = np.lexsort((filled, crowding))[0]
        held[fold, its_classes] += counts
        filled[fold] += sizes[group]
    return fold_of

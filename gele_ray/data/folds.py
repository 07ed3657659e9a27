"""Stratified cross-validation folds. Like the splits, they follow from the texts' hashes."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.data.groups import copy_keys, kept_together
from gele_ray.data.splits import class_numbers, held_out_size, hold_out, iterative_parts, scramble
from gele_ray.task.labels import is_multi_label

_FOLD_SALT = 3


def fold_splits(rows: pa.Table, count: int, notes: list[str]) -> list[dict[str, pa.Table]]:
    """Returns each fold's train, validation and test rows. Every row is in one fold's test."""
    together, crossing = kept_together(rows, len(rows) // count)
    fold_of, keys = _fold_numbers(rows, together, count), copy_keys(rows)
    if crossing:
        notes.append("A text that stands in several groups is never trained on where it is tested.")
    folds, own_notes = [], list[str]()
    for fold in range(count):
        test = rows.filter(fold_of == fold)
        rest = rows.filter((fold_of != fold) & ~np.isin(keys, copy_keys(test)))
        # Each fold validates on other rows, so that no one sample steers all the searches.
        sizes, salt = {"validation": held_out_size(len(rest))}, _FOLD_SALT + 1 + fold
        folds.append({**hold_out(rest, sizes, own_notes if fold else notes, salt), "test": test})
    return folds


def _fold_numbers(rows: pa.Table, together: NDArray[Any], count: int) -> NDArray[np.int64]:
    """Deals out the groups, largest first, each to the fold that has least of its classes."""
    from scipy.sparse import csr_array

    keys, group_of, sizes = np.unique(together, return_inverse=True, return_counts=True)
    if len(keys) < max(count, 3):
        kind = "group" if "group" in rows.column_names else "distinct text"
        raise InputError(f"The rows form {plural(len(keys), kind)}: too few for {count} folds.")
    if is_multi_label(rows["label"]):
        return iterative_parts(rows, together, np.full(count, 1 / count), _FOLD_SALT)
    names, classes = class_numbers(rows)
    members = csr_array((np.ones(len(rows)), (group_of, classes)), shape=(len(keys), len(names)))
    totals, held, filled = members.sum(axis=0), np.zeros((count, len(names))), np.zeros(count)
    fold_of = np.zeros(len(keys), dtype=np.int64)
    for group in np.lexsort((scramble(keys, _FOLD_SALT), -sizes)).tolist():
        span = slice(*members.indptr[group : group + 2])
        its_classes, counts = members.indices[span], members.data[span]
        crowding = (held[:, its_classes] @ (counts / totals[its_classes])).round(9)
        fold = fold_of[group] = np.lexsort((filled, crowding))[0]
        held[fold, its_classes] += counts
        filled[fold] += sizes[group]
    return np.asarray(fold_of[group_of])

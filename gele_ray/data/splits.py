"""Stratified splits and samples. They follow from the texts' hashes, so no seed can move them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_names, plural
from gele_ray.data.groups import kept_together, linking_texts, without_shared_texts
from gele_ray.task.labels import is_multi_label, label_counts, label_numbers, strata

HELD_OUT_SHARE, HELD_OUT_MOST = 0.15, 20_000  # for each split that we make
_SPLIT_SALT, _SAMPLE_SALT = 1, 2


def held_out_size(rows: int) -> int:
    return min(max(round(HELD_OUT_SHARE * rows), 1), HELD_OUT_MOST)


def hold_out(
    rows: pa.Table, sizes: dict[str, int], notes: list[str], salt: int = _SPLIT_SALT
) -> dict[str, pa.Table]:
    """Takes splits of these sizes out of `rows`; what remains is `train`.

    Copies of a text stay on one side, and so do the rows of one `group` where that column is there.
    A class with too few distinct texts to give every split one stays in train whole.
    """
    together, crossing = kept_together(rows, min(sizes.values()))
    linking = linking_texts(rows) if "group" in rows.column_names else []
    if not linking:
        return _hold_out(rows, together, sizes, notes, salt)
    found = f"{plural(len(linking), 'text')} in more than one group ({place_names(linking)})."
    if not crossing:
        notes.append(f"{found} Groups that share a text stay in one split.")
        return _hold_out(rows, together, sizes, notes, salt)
    splits = without_shared_texts(_hold_out(rows, together, sizes, notes, salt))
    left_out = plural(len(rows) - sum(map(len, splits.values())), "row")
    notes.append(
        f"{found} The groups are split as they are, and such a text stays only in the first of "
        f"{', '.join(splits)} that has it, which leaves out {left_out}."
    )
    return splits


def _hold_out(
    rows: pa.Table, together: NDArray[np.uint64], sizes: dict[str, int], notes: list[str], salt: int
) -> dict[str, pa.Table]:
    """Makes the stratified splits. Rows with the same key in `together` stay in one split."""
    if is_multi_label(rows["label"]):
        shares = np.array([len(rows) - sum(sizes.values()), *sizes.values()]) / len(rows)
        side = iterative_parts(rows, together, shares, salt)
        return {name: rows.filter(side == n) for n, name in enumerate(["train", *sizes])}
    names, classes = class_numbers(rows)
    groups, first, group_of, weights = np.unique(
        together, return_index=True, return_inverse=True, return_counts=True
    )
    ranks = scramble(groups, salt)
    members = _members(classes[first], ranks, len(names))
    too_small = [
        number for number, class_rows in enumerate(members) if len(class_rows) <= len(sizes)
    ]
    if too_small and "group" in rows.column_names:  # a group may span classes
        if len(groups) <= len(sizes):
            raise InputError(
                f"The rows form {plural(len(groups), 'group')}, and splitting them needs "
                f"{len(sizes) + 1} or more. Name a finer --group."
            )
        notes.append("There are too few groups to keep the classes in proportion in each split.")
        members, too_small = [np.argsort(ranks)], []
    if len(too_small) == len(names) and len(groups) < len(rows):
        raise InputError(
            f"The {len(rows):,} rows hold only {plural(len(groups), 'distinct text')}. Identical "
            f"texts stay in one split, so each class needs {len(sizes) + 1} different ones. Is "
            "that the right --text column?"
        )
    if len(too_small) == len(names):
        raise InputError(f"{len(rows)} rows are too few to split: each class needs more texts.")
    for number in too_small:
        notes.append(f"Class {names[number]!r} is too small to split; it stays in train.")
    members = [class_rows for class_rows in members if len(class_rows) > len(sizes)]

    side = np.zeros(len(groups), dtype=np.int64)
    counts = np.array([weights[class_rows].sum() for class_rows in members])
    for number, size in enumerate(sizes.values(), start=1):
        for class_rows, quota in zip(members, _quotas(counts, size), strict=True):
            free = class_rows[side[class_rows] == 0]
            free = free[: len(free) - (len(sizes) - number + 1)]  # one for train and each to come
            side[free[_fill(weights[free], quota)]] = number
    parts = ["train", *sizes]
    if len(np.unique(side)) < len(parts):
        raise InputError(f"{len(rows)} rows are too few to split: each class needs more texts.")
    return {name: rows.filter(side[group_of] == number) for number, name in enumerate(parts)}


def iterative_parts(
    rows: pa.Table, together: NDArray[Any], shares: NDArray[Any], salt: int
) -> NDArray[np.int64]:
    """Divides multi-label rows into parts of these shares, by iterative stratification (Sechidis
    et al. 2011). Rows with the same key in `together` count as one, with all their labels."""
    from iterstrat.ml_stratifiers import IterativeStratification

    ranks, group_of = np.unique(scramble(together, salt), return_inverse=True)
    marks = label_numbers(rows["label"], sorted(label_counts(rows["label"])))
    merged, (members, labels) = np.zeros((len(ranks), marks.shape[1]), bool), np.nonzero(marks)
    merged[group_of[members], labels] = True
    parts = IterativeStratification(merged, shares, np.random.RandomState(salt))
    if len(np.unique(parts)) < len(shares):
        kind = "group" if "group" in rows.column_names else "distinct text"
        raise InputError(f"The rows form {plural(len(ranks), kind)}: too few to split.")
    return np.asarray(parts[group_of])


def sample(rows: pa.Table, size: int | None) -> pa.Table:
    """Samples at most `size` rows, with classes in proportion and, where they fit, all present."""
    if size is None or size >= len(rows):
        return rows
    names, classes = class_numbers(rows)
    members = _members(classes, scramble(rows["key"].to_numpy(), _SAMPLE_SALT), len(names))
    quotas = _quotas(np.array([len(class_rows) for class_rows in members]), size)
    kept = np.zeros(len(rows), dtype=bool)
    for class_rows, quota in zip(members, quotas, strict=True):
        kept[class_rows[:quota]] = True
    return rows.filter(kept)


def class_numbers(rows: pa.Table) -> tuple[list[str], NDArray[Any]]:
    """Returns the classes to stratify by, and each row's. With lists, one stands for no label."""
    names = sorted(label_counts(rows["label"]))  # ties are broken alphabetically, for any labels
    classes = strata(label_numbers(rows["label"], names))
    if is_multi_label(rows["label"]):
        used, classes = np.unique(classes, return_inverse=True)
        names = [[*names, ""][number] for number in used]
    return names, classes


def scramble(keys: NDArray[np.uint64], salt: int) -> NDArray[np.uint64]:
    """Hashes the keys with SplitMix64, so that a sample's order is unrelated to the split's."""
    mixed = keys + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)), dtype=np.uint64)


def _members(classes: NDArray[Any], ranks: NDArray[Any], count: int) -> list[NDArray[np.int64]]:
    """Returns each class's items, in order of rank."""
    order = np.lexsort((ranks, classes))
    return np.split(order, np.searchsorted(classes[order], np.arange(1, count)))


def _quotas(counts: NDArray[Any], size: int) -> NDArray[np.int64]:
    """Divides `size` by largest remainder, then moves one from the largest to each empty quota."""
    quotas, remainders = np.divmod(counts * size, counts.sum())
    quotas[np.argsort(-remainders, kind="stable")[: size - quotas.sum()]] += 1
    for empty in np.flatnonzero(quotas == 0):
        if quotas.max() > 1:
            quotas[quotas.argmax()] -= 1
            quotas[empty] = 1
    return np.asarray(quotas, dtype=np.int64)


def _fill(weights: NDArray[Any], quota: int) -> list[int]:
    """Picks the earliest groups that fit in the quota; the first alone if none does."""
    taken = list(range(np.searchsorted(np.cumsum(weights), quota, side="right")))
    room = quota - weights[: len(taken)].sum()
    for group in range(len(taken), len(weights)):
        if not room:
            break
        if weights[group] <= room:
            taken.append(group)
            room -= weights[group]
    return taken or ([0] if quota and len(weights) else [])

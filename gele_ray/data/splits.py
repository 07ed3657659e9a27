"""Stratified splits and samples. They follow from the texts' hashes, so no seed can move them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.errors import InputError

_SPLIT_SALT, _SAMPLE_SALT = 1, 2


def carve(rows: pa.Table, sizes: dict[str, int], notes: list[str]) -> dict[str, pa.Table]:
    """Takes splits of these sizes out of `rows`; what remains is `train`.

    Identical texts stay on one side, and so do the rows of one `group` where that column is there.
    A class with too few distinct texts to give every split one stays in train whole.
    """
    names, classes = _class_numbers(rows)
    groups, first, group_of, weights = np.unique(
        _group_keys(rows), return_index=True, return_inverse=True, return_counts=True
    )
    ranks = _scramble(groups, _SPLIT_SALT)
    members = _members(classes[first], ranks, len(names))
    too_small = [number for number, own in enumerate(members) if len(own) <= len(sizes)]
    if too_small and "group" in rows.column_names:  # a group may span classes
        if len(groups) <= len(sizes):
            raise InputError(f"{len(groups)} groups are too few to split. Name a finer --group.")
        notes.append("There are too few groups to keep the classes in proportion in each split.")
        members, too_small = [np.argsort(ranks)], []
    if len(too_small) == len(names):
        raise InputError(f"{len(rows)} rows are too few to split: each class needs more texts.")
    for number in too_small:
        notes.append(f"Class {names[number]!r} is too small to split; it stays in train.")
    members = [own for own in members if len(own) > len(sizes)]

    side = np.zeros(len(groups), dtype=np.int64)
    counts = np.array([weights[own].sum() for own in members])
    for number, size in enumerate(sizes.values(), start=1):
        for own, quota in zip(members, _quotas(counts, size), strict=True):
            free = own[side[own] == 0]
            free = free[: len(free) - (len(sizes) - number + 1)]  # one for train and each to come
            side[free[_fill(weights[free], quota)]] = number
    parts = ["train", *sizes]
    return {name: rows.filter(side[group_of] == number) for number, name in enumerate(parts)}


def sample(rows: pa.Table, size: int | None) -> pa.Table:
    """At most `size` rows, with the classes in proportion and, where they fit, all present."""
    if size is None or size >= len(rows):
        return rows
    names, classes = _class_numbers(rows)
    members = _members(classes, _scramble(rows["key"].to_numpy(), _SAMPLE_SALT), len(names))
    quotas = _quotas(np.array([len(own) for own in members]), size)
    kept = np.zeros(len(rows), dtype=bool)
    for own, quota in zip(members, quotas, strict=True):
        kept[own[:quota]] = True
    return rows.filter(kept)


def _group_keys(rows: pa.Table) -> NDArray[np.uint64]:
    """Equal for rows that share a text or a group, directly or through other rows."""
    texts: NDArray[np.uint64] = rows["key"].to_numpy()
    if "group" not in rows.column_names:
        return texts
    from scipy.sparse import coo_array, csgraph

    distinct, text_of = np.unique(texts, return_inverse=True)
    group_of = len(distinct) + np.unique(rows["group"].to_numpy(), return_inverse=True)[1]
    links = coo_array((np.ones(len(texts)), (text_of, group_of)), shape=(group_of.max() + 1,) * 2)
    component = csgraph.connected_components(links, directed=False)[1][: len(distinct)]
    lowest = distinct[np.unique(component, return_index=True)[1]]
    return np.asarray(lowest[component[text_of]])


def _class_numbers(rows: pa.Table) -> tuple[list[str], NDArray[Any]]:
    coded = rows["label"].combine_chunks().dictionary_encode()
    names = coded.dictionary.to_pylist()
    rank = np.argsort(np.argsort(np.array(names, dtype=object)))
    return sorted(names), rank[coded.indices.to_numpy()]


def _scramble(keys: NDArray[np.uint64], salt: int) -> NDArray[np.uint64]:
    """SplitMix64, so that a sample's order is unrelated to the split's."""
    mixed = keys + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)), dtype=np.uint64)


def _members(classes: NDArray[Any], ranks: NDArray[Any], count: int) -> list[NDArray[np.int64]]:
    """Each class's items, in order of rank."""
    order = np.lexsort((ranks, classes))
    return np.split(order, np.searchsorted(classes[order], np.arange(1, count)))


def _quotas(counts: NDArray[Any], size: int) -> NDArray[np.int64]:
    """Shares `size` out by largest remainder; then the largest give to those left with none."""
    quotas, remainders = np.divmod(counts * size, counts.sum())
    quotas[np.argsort(-remainders, kind="stable")[: size - quotas.sum()]] += 1
    for empty in np.flatnonzero(quotas == 0):
        if quotas.max() > 1:
            quotas[quotas.argmax()] -= 1
            quotas[empty] = 1
    return np.asarray(quotas, dtype=np.int64)


def _fill(weights: NDArray[Any], quota: int) -> list[int]:
    """The earliest groups that fit in the quota; the first alone if none does."""
    taken = list(range(np.searchsorted(np.cumsum(weights), quota, side="right")))
    room = quota - weights[: len(taken)].sum()
    for group in range(len(taken), len(weights)):
        if not room:
            break
        if weights[group] <= room:
            taken.append(group)
            room -= weights[group]
    return taken or ([0] if quota and len(weights) else [])

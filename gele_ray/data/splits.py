"""Stratified splits, folds and samples. They follow from the texts' hashes, not from a seed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.data.balancing import balanced
from gele_ray.data.dataset import Splits
from gele_ray.data.notes import Note
from gele_ray.task.labels import is_list, label_counts, label_numbers, strata

HELD_OUT_SHARE, HELD_OUT_MOST = 0.15, 20_000  # for each split that we make
_SPLIT_SALT, _SAMPLE_SALT, _FOLD_SALT = 1, 2, 3


def held_out_size(rows: int) -> int:
    return min(max(round(HELD_OUT_SHARE * rows), 1), HELD_OUT_MOST)


def hold_out(
    rows: pa.Table, sizes: dict[str, int], notes: list[Note], salt: int = _SPLIT_SALT
) -> Splits:
    """Takes splits of these sizes out of `rows`; what remains is `train`.

    Copies of a text stay on one side, and so do the rows of one `group` where that column is there.
    A class with too few distinct texts to give every split one stays in train whole.
    """
    together, crossing = kept_together(rows, min(sizes.values()))
    linking = _linking_texts(rows) if "group" in rows.column_names else []
    if not crossing:
        if linking:
            notes.append(Note.of("groups_joined", texts=len(linking), places=linking))
        return _hold_out(rows, together, sizes, notes, salt)
    splits = _without_shared_texts(_hold_out(rows, together, sizes, notes, salt))
    left_out = len(rows) - sum(map(len, splits.values()))
    notes.append(Note.of("groups_apart", texts=len(linking), places=linking, rows=left_out))
    return splits


def _hold_out(
    rows: pa.Table,
    together: NDArray[np.uint64],
    sizes: dict[str, int],
    notes: list[Note],
    salt: int,
) -> Splits:
    """Makes the stratified splits. Rows with the same key in `together` stay in one split."""
    groups, parts = Groups.of(rows, together, salt), ["train", *sizes]
    can_split = (groups.counts > 0).sum(axis=0)[:-1] >= len(parts)
    _require_enough(rows, len(groups.ranks), len(parts), bool(can_split.any()))
    small = [name for name, can in zip(groups.classes, can_split, strict=True) if not can]
    if len(small) == 1:
        notes.append(Note.of("small_class", label=small[0]))
    elif small:
        notes.append(Note.of("small_classes", labels=small))
    if is_list(rows["label"]):
        shares = np.array([len(rows) - sum(sizes.values()), *sizes.values()]) / len(rows)
        part_of = groups.iterative_parts(shares, salt)
    else:
        part_of = _dealt(groups, class_numbers(rows)[1], list(sizes.values()))
    targets = _targets(groups.counts.sum(axis=0), can_split, list(sizes.values()))
    part_of = balanced(part_of, groups.counts, targets, groups.ranks)[groups.group_of]
    return {name: rows.filter(part_of == number) for number, name in enumerate(parts)}


@dataclass(frozen=True)
class Groups:
    """The sets of rows that stay together: a text's copies, or the rows of a user's group."""

    group_of: NDArray[Any]  # for each row
    ranks: NDArray[np.uint64]  # an order that follows from their keys
    classes: list[str]
    counts: Any  # sparse, (groups, classes + 1): the rows of each class, and last all rows

    @classmethod
    def of(cls, rows: pa.Table, together: NDArray[np.uint64], salt: int) -> Self:
        from scipy import sparse

        keys, group_of, sizes = np.unique(together, return_inverse=True, return_counts=True)
        classes = sorted(label_counts(rows["label"]))
        numbers = label_numbers(rows["label"], classes)
        members, labels = np.nonzero(numbers) if numbers.ndim == 2 else (slice(None), numbers)
        places = group_of[members], labels
        counts = sparse.coo_array((np.ones(len(labels)), places), (len(keys), len(classes)))
        with_sizes = sparse.hstack([counts, sparse.coo_array(sizes[:, None])], format="csr")
        return cls(group_of, scramble(keys, salt), classes, with_sizes)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.group_of)

    def iterative_parts(self, shares: NDArray[Any], salt: int) -> NDArray[np.int64]:
        """Deals the groups into parts of these shares by iterative stratification (Sechidis et al.
        2011), in which each counts as one row with all its labels."""
        from iterstrat.ml_stratifiers import IterativeStratification

        order = np.argsort(self.ranks)
        marks = (self.counts[order][:, :-1] > 0).toarray()
        parts = IterativeStratification(marks, shares, np.random.RandomState(salt))
        return np.asarray(parts[np.argsort(order)])


def _require_enough(rows: pa.Table, groups: int, parts: int, can_split_a_class: bool) -> None:
    if "group" in rows.column_names and groups < parts:
        raise InputError(
            f"The rows form {plural(groups, 'group')}, and splitting them needs {parts} or more. "
            "Name a finer --group."
        )
    if can_split_a_class:
        return
    if "group" in rows.column_names:
        raise InputError(
            f"No class has rows in {parts} groups or more, so none could be both trained and "
            "tested on. Name a finer --group."
        )
    if groups < len(rows):
        raise InputError(
            f"The {len(rows):,} rows hold only {plural(groups, 'distinct text')}. Identical texts "
            f"and near-copies stay in one split, so each class needs {parts} different ones. Is "
            "that the right --text column?"
        )
    raise InputError(f"{len(rows)} rows are too few to split: each class needs more texts.")


def _dealt(groups: Groups, classes: NDArray[Any], sizes: list[int]) -> NDArray[np.int64]:
    """Fills each held-out split class by class. A group counts for the class of its first row."""
    first, weights = np.unique(groups.group_of, return_index=True)[1], groups.sizes
    members = _members(classes[first], groups.ranks, len(groups.classes))
    members = [class_groups for class_groups in members if len(class_groups) > len(sizes)]
    part_of = np.zeros(len(first), dtype=np.int64)
    counts = np.array([weights[class_groups].sum() for class_groups in members])
    for number, size in enumerate(sizes if members else [], start=1):
        for class_groups, quota in zip(members, _quotas(counts, size), strict=True):
            free = class_groups[part_of[class_groups] == 0]
            free = free[: len(free) - (len(sizes) - number + 1)]  # one for train and each to come
            part_of[free[_fill(weights[free], quota)]] = number
    return part_of


def _targets(totals: NDArray[Any], can_split: NDArray[np.bool_], sizes: list[int]) -> NDArray[Any]:
    """(parts, classes + 1): the rows of each class that each part should have, and all its rows."""
    labels, rows = totals[:-1].astype(np.int64), totals[-1]
    targets = np.zeros((len(sizes) + 1, len(totals)))
    for part, size in enumerate(sizes, start=1):
        quotas = _quotas(labels[can_split], round(size * labels.sum() / rows))
        targets[part, np.flatnonzero(can_split)], targets[part, -1] = quotas, size
    targets[0] = totals - targets.sum(axis=0)
    return targets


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
    if is_list(rows["label"]):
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


def fold_splits(rows: pa.Table, count: int, notes: list[Note]) -> list[Splits]:
    """Returns each fold's train, validation and test rows. Every row is in one fold's test."""
    together, crossing = kept_together(rows, len(rows) // count)
    fold_of, keys = fold_numbers(rows, together, count), copy_keys(rows)
    folds, own_notes = [], list[Note]()
    for fold in range(count):
        test = rows.filter(fold_of == fold)
        rest = rows.filter((fold_of != fold) & ~np.isin(keys, copy_keys(test)))
        # Each fold validates on other rows, so that no one sample steers all the searches.
        sizes, salt = {"validation": held_out_size(len(rest))}, _FOLD_SALT + 1 + fold
        folds.append({**hold_out(rest, sizes, own_notes if fold else notes, salt), "test": test})
    if crossing:
        left_out = max(len(rows) - sum(map(len, splits.values())) for splits in folds)
        notes.append(Note.of("folds_apart", rows=left_out))
    return folds


def fold_numbers(rows: pa.Table, together: NDArray[Any], count: int) -> NDArray[np.int64]:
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
        fold_of = _dealt_to_folds(groups, count)
    targets = np.outer(shares, groups.counts.sum(axis=0))
    return np.asarray(balanced(fold_of, groups.counts, targets, groups.ranks)[groups.group_of])


def _dealt_to_folds(groups: Groups, count: int) -> NDArray[np.int64]:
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


def copy_keys(rows: pa.Table) -> NDArray[np.uint64]:
    """Returns keys that are equal for copies of a text, and for near-copies if they are known."""
    return np.asarray(rows["near_key" if "near_key" in rows.column_names else "key"].to_numpy())


def kept_together(rows: pa.Table, largest: int) -> tuple[NDArray[np.uint64], bool]:
    """Returns keys that are equal for rows that must stay in one split, and whether any text
    still crosses them. Groups that share a text are joined, unless that exceeds `largest` rows."""
    if "group" not in rows.column_names:
        return copy_keys(rows), False
    chains = pa.table({"chain": _chained_groups(rows), "group": rows["group"]})
    sizes = chains.group_by("chain").aggregate([("group", "count_distinct"), ([], "count_all")])
    joined = sizes["count_all"].to_numpy()[sizes["group_count_distinct"].to_numpy() > 1]
    crossing = bool(joined.max(initial=0) > largest)
    return chains["group" if crossing else "chain"].to_numpy(), crossing


def _linking_texts(rows: pa.Table) -> list[int | str]:
    """Lists the first place of each text that is in several groups, the most widespread first."""
    rows = pa.table({"key": copy_keys(rows), "group": rows["group"], "place": rows["place"]})
    spread = rows.group_by("key").aggregate([("group", "count_distinct")])
    shared = spread.filter(spread["group_count_distinct"].to_numpy() > 1)
    keys = shared.sort_by([("group_count_distinct", "descending"), ("key", "ascending")])["key"]
    places = pc.index_in(keys, rows["key"].combine_chunks())
    return list(rows["place"].take(places).to_pylist())


def _without_shared_texts(splits: Splits) -> Splits:
    """Keeps a text that stands in several splits in one of them, so that all shrink alike.

    `train` is the first split, and keeps any text that is common.
    """
    sizes = np.array([len(rows) for rows in splits.values()])
    part_of = np.repeat(np.arange(len(sizes)), sizes)
    keys = np.concatenate([copy_keys(rows) for rows in splits.values()])
    _, text_of = np.unique(keys, return_inverse=True)
    counts = np.zeros((text_of.max() + 1, len(sizes)), dtype=np.int64)  # (texts, splits)
    np.add.at(counts, (text_of, part_of), 1)
    home = (counts > 0).argmax(axis=1)
    is_open = ((counts > 0).sum(axis=1) > 1) & (counts[:, 0] <= len(keys) ** 0.5)
    filled = np.bincount(part_of[(home[text_of] == part_of) & ~is_open[text_of]], None, len(sizes))
    for text in np.flatnonzero(is_open).tolist():
        home[text] = part = np.where(counts[text], filled / sizes, np.inf).argmin()
        filled[part] += counts[text, part]
    kept = {}
    masks = np.split(home[text_of] == part_of, sizes.cumsum()[:-1])
    for (name, rows), is_kept in zip(splits.items(), masks, strict=True):
        if not is_kept.any():
            raise InputError(
                f"Every text of the groups in {name} also stands in another split, so none is left "
                "there. The groups need texts of their own."
            )
        kept[name] = rows.filter(is_kept)
    return kept


def _chained_groups(rows: pa.Table) -> NDArray[np.uint64]:
    """Returns keys that are equal for rows linked by a text or a group, even through other rows."""
    from scipy.sparse import coo_array, csgraph

    texts = copy_keys(rows)
    distinct, text_of = np.unique(texts, return_inverse=True)
    group_of = len(distinct) + np.unique(rows["group"].to_numpy(), return_inverse=True)[1]
    links = coo_array((np.ones(len(texts)), (text_of, group_of)), shape=(group_of.max() + 1,) * 2)
    component = csgraph.connected_components(links, directed=False)[1][: len(distinct)]
    lowest = distinct[np.unique(component, return_index=True)[1]]
    return np.asarray(lowest[component[text_of]])

"""Finds the rows that must stay in one split: those of one group, and copies of one text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common.errors import InputError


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


def linking_texts(rows: pa.Table) -> list[int | str]:
    """Lists the first place of each text that is in several groups, the most widespread first."""
    rows = pa.table({"key": copy_keys(rows), "group": rows["group"], "place": rows["place"]})
    spread = rows.group_by("key").aggregate([("group", "count_distinct")])
    shared = spread.filter(spread["group_count_distinct"].to_numpy() > 1)
    keys = shared.sort_by([("group_count_distinct", "descending"), ("key", "ascending")])["key"]
    places = pc.index_in(keys, rows["key"].combine_chunks())
    return list(rows["place"].take(places).to_pylist())


def without_shared_texts(splits: dict[str, pa.Table]) -> dict[str, pa.Table]:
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

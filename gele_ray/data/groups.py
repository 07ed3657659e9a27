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
    kept, seen = {}, np.empty(0, dtype=np.uint64)
    for name, rows in splits.items():
        keys = copy_keys(rows)
        kept[name], seen = rows.filter(~np.isin(keys, seen)), np.concatenate([seen, keys])
        if not len(kept[name]):
            raise InputError(
                f"Every text of the groups in {name} also stands in another split, so none is left "
                "to score on. The groups need texts of their own."
            )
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

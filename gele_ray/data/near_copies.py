"""Finds texts that are copies of each other but for case, punctuation, numbers or a few words.

MinHash proposes pairs and their edit distance decides, so the cost is linear in the rows.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.hashing import text_keys
from gele_ray.common.units import plural
from gele_ray.data.inspection import UNSPACED
from gele_ray.task.labels import is_multi_label

# Two texts that share 80% of their words meet in some band with probability 0.998.
BANDS, BAND_HASHES = 12, 4
LEAST_SHARED_HASHES = 0.5
LEAST_SIMILARITY = 0.85  # the share of two texts' characters that stand in both, in order
COMPARED_CHARACTERS = 5000  # from a text's start
# Texts that fill so much of the data or of a class follow a template. No split could hold them.
TEMPLATE_SHARE, TEMPLATE_CLASS_SHARE = 0.1, 0.5
_CHUNK_TEXTS = 4096
_PUNCTUATION = r"[^\pL\pM\pN\p{So}\s]+"

Numbers = NDArray[Any]


def with_near_keys(rows: pa.Table, notes: list[str] | None = None) -> pa.Table:
    """Adds `near_key`: the lowest `key` among a text and its near-copies."""
    classes = None
    if not is_multi_label(rows["label"]):
        classes = rows["label"].combine_chunks().dictionary_encode().indices.to_numpy()
    near_keys = _near_keys(rows, classes)
    copies = len(np.unique(rows["key"].to_numpy()[near_keys != rows["key"].to_numpy()]))
    if copies and notes is not None:
        notes.append(
            f"Near-copies that stay in one split with their original: {plural(copies, 'text')}."
        )
    return rows.append_column("near_key", pa.array(near_keys))


def with_copies_marked(
    tested: Sequence[pa.Table], trained_on: Sequence[pa.Table]
) -> list[pa.Table]:
    """Adds `copied`: whether a text has a near-copy among those that models train on."""
    if not tested:
        return []
    tables = [
        rows.select(["text", "key"]).replace_schema_metadata() for rows in (*tested, *trained_on)
    ]
    ends = np.cumsum([len(rows) for rows in tested])
    *parts, seen = np.split(_near_keys(pa.concat_tables(tables), None), ends)
    return [
        rows.append_column("copied", pa.array(np.isin(near_keys, seen)))
        for rows, near_keys in zip(tested, parts, strict=True)
    ]


def spelling_keys(texts: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Hashes each text without its case, punctuation and spaces. Exports store these."""
    return _equal(texts, np.arange(len(texts)), numbers=True)


def _near_keys(rows: pa.Table, classes: Numbers | None) -> NDArray[np.uint64]:
    """A set that turns out to be a template is divided again, by a stricter likeness."""
    keys, first, text_of = np.unique(rows["key"].to_numpy(), return_index=True, return_inverse=True)
    largest = np.full(len(keys), TEMPLATE_SHARE * len(keys))
    if classes is not None:
        class_sizes = np.bincount(classes[first])[classes[first]]
        largest = np.minimum(largest, TEMPLATE_CLASS_SHARE * class_sizes)
    found, left = keys.copy(), np.arange(len(keys))
    for sets_of in (_similar, partial(_equal, numbers=False), partial(_equal, numbers=True)):
        sets = sets_of(rows["text"], first[left])
        _, lowest, set_of, sizes = np.unique(
            sets, return_index=True, return_inverse=True, return_counts=True
        )
        fits = (sizes <= np.maximum(largest[left[lowest]], 1))[set_of]
        found[left[fits]] = keys[left[lowest]][set_of[fits]]
        if not len(left := left[~fits]):
            break
    return np.asarray(found[text_of])


def _plain(texts: pa.ChunkedArray, numbers: bool) -> Any:
    """The texts' words in lower case, as a polars series. A text without any stays as it is."""
    import polars as pl

    given = pl.Series(texts)
    plain = given.str.to_lowercase().str.replace_all(_PUNCTUATION, " ")
    if not numbers:
        plain = plain.str.replace_all(r"\b\d+\b", " ")
    plain = plain.str.replace_all(f"[{UNSPACED}]", " $0 ").str.strip_chars()
    return plain.zip_with(plain != "", given)


def _letter_keys(plain: Any) -> NDArray[np.uint64]:
    return text_keys(plain.str.replace_all(r"\s+", "").to_list())


def _chunks(texts: pa.ChunkedArray, places: Numbers) -> Iterator[tuple[Numbers, pa.ChunkedArray]]:
    """Yields the texts at these places in parts, each with its positions in `places`."""
    order, start = np.argsort(places, kind="stable"), 0
    for chunk in texts.chunks:  # `take` on them all would first copy them into one array
        first, end = np.searchsorted(places, [start, start + len(chunk)], sorter=order)
        for part in range(first, end, _CHUNK_TEXTS):
            positions = order[part : min(part + _CHUNK_TEXTS, end)]
            yield positions, chunk.take(places[positions] - start)
        start += len(chunk)


def _equal(texts: pa.ChunkedArray, places: Numbers, numbers: bool) -> Numbers:
    found = np.empty(len(places), dtype=np.uint64)
    for positions, part in _chunks(texts, places):
        found[positions] = _letter_keys(_plain(part, numbers))
    return found


def _similar(texts: pa.ChunkedArray, places: Numbers) -> Numbers:
    """Numbers the sets of texts that are linked by equal letters or by a few edits."""
    from rensa import RMinHash
    from scipy.sparse import coo_array, csgraph

    letters = np.empty(len(places), dtype=np.uint64)
    hashes = np.empty((len(places), BANDS * BAND_HASHES), dtype=np.uint8)  # the lowest byte of each
    for positions, part in _chunks(texts, places):
        letters[positions] = _letter_keys(plain := _plain(part, numbers=False))
        words = map(str.split, plain.str.head(COMPARED_CHARACTERS).to_list())
        matrix = RMinHash.digest_matrix_from_token_sets(words, hashes.shape[1], 0)
        hashes[positions] = np.array(matrix.to_rows(), dtype=np.uint32).astype(np.uint8)
    pairs = _proposed_pairs(hashes)
    pairs = pairs[letters[pairs[:, 0]] != letters[pairs[:, 1]]]
    links = np.concatenate([_neighbours(letters), pairs[_are_alike(texts, places[pairs])]])
    graph = coo_array((np.ones(len(links), dtype=bool), tuple(links.T)), shape=(len(places),) * 2)
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def _neighbours(values: Numbers) -> Numbers:
    """(pairs, 2): each place with the next that has its value. All pairs would not be linear."""
    order = np.argsort(values, kind="stable")
    is_equal = values[order[1:]] == values[order[:-1]]
    return np.stack([order[:-1][is_equal], order[1:][is_equal]], axis=1)


def _proposed_pairs(hashes: NDArray[np.uint8]) -> Numbers:
    found = []
    for band in hashes.view(np.uint32).T:
        pairs = _neighbours(np.ascontiguousarray(band))
        for part in np.array_split(pairs, 1 + len(pairs) // (16 * _CHUNK_TEXTS)):
            shared = np.count_nonzero(hashes[part[:, 0]] == hashes[part[:, 1]], axis=1)
            found.append(part[shared >= LEAST_SHARED_HASHES * hashes.shape[1]] @ [len(hashes), 1])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), len(hashes)), axis=1)


def _are_alike(texts: pa.ChunkedArray, pairs: Numbers) -> NDArray[np.bool_]:
    from rapidfuzz.distance.Indel import normalized_similarity
    from rapidfuzz.process import cpdist

    places, position_of = np.unique(pairs, return_inverse=True)
    plain = np.empty(len(places), dtype=object)
    for positions, part in _chunks(texts, places):
        starts = _plain(part, numbers=False).str.head(COMPARED_CHARACTERS)
        plain[positions] = starts.str.replace_all(r"\s{2,}", " ").to_list()
    sides = plain[position_of.reshape(-1, 2)].T
    return np.asarray(
        cpdist(*sides, scorer=normalized_similarity, score_cutoff=LEAST_SIMILARITY) > 0
    )

"""Finds near-copies: texts that are nearly the same in what few other texts have.

Passages that many texts share, such as a footer or a template, are set aside. MinHash proposes
pairs by the words that are left, and their edit distance decides, so the cost is linear.

Two pairs are copies if both their sides are, in either order. With columns, a text that is short
or common is a copy only where the columns' values are the same too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.data.dataset import inputs_of, joined
from gele_ray.data.notes import Note
from gele_ray.data.splits import class_numbers
from gele_ray.data.text_hashes import SCHEMA, SECOND, VALUES, is_number, text_hashes

LEAST_COMMON = 10  # what up to so many texts share is rare in a file of any size
COMMON_CLASS_SHARE = 1 / 3  # with more, the class could not be divided among three splits
COUNTED_TEXTS = 20_000  # what is common shows in a sample
LEAST_SIMILARITY = 0.8  # the share of two texts' own words that stand in both, in order
LEAST_SIMILARITY_INSIDE = 0.6  # the same, where one's all stand in the other
# Own words are counted twice if they are rare. With under `SURE_WORDS`, the whole texts must be
# alike too. With under `FEW_WORDS`, a text is known by its rare words and numbers.
SURE_WORDS, FEW_WORDS = 6, 3
# Two texts that share two thirds of their words meet in some band with probability 0.996.
BANDS, BAND_HASHES = 16, 3
LEAST_SHARED_HASHES = 0.35
LONG_WORDS = 10  # such a text tells which example it is, whatever stands beside it
LONG_SIDE_WORDS = 20  # in a shorter side of a pair, one word such as "not" makes another example
NO_CLASS = -1
_CHUNK_TEXTS, _CHUNK_PAIRS = 2048, 65_536

Numbers = NDArray[Any]
Marks = NDArray[np.bool_]


def with_near_keys(rows: pa.Table, notes: list[Note]) -> pa.Table:
    """Adds `near_key`: the lowest `key` among a text and its near-copies."""
    rows = _with_near_keys(rows, copy_sets_among([rows])[0])
    keys = rows["key"].to_numpy()
    if copies := len(np.unique(keys[rows["near_key"].to_numpy() != keys])):
        notes.append(Note.of("near_copies", texts=copies))
    return rows


def with_copies_marked(
    tested: Sequence[pa.Table], trained_on: Sequence[pa.Table]
) -> list[pa.Table]:
    """Adds `near_key`, and `copied`: whether models train on a near-copy of the text."""
    if not tested:
        return []
    sets = copy_sets_among([*tested, *trained_on])
    seen = np.concatenate(sets[len(tested) :])
    return [
        _with_near_keys(rows, its_sets).append_column("copied", pa.array(np.isin(its_sets, seen)))
        for rows, its_sets in zip(tested, sets, strict=False)
    ]


def copy_sets_among(
    tables: Sequence[pa.Table], others: pa.Table | None = None, with_edits: bool = True
) -> list[Numbers]:
    """Numbers the rows of each table, and last those of `others`, so that near-copies share one.

    The tables have texts and labels, and `others` only `text_hashes`. Without `with_edits`, copies
    differ at most in case, punctuation and spaces.
    """
    rows = joined(tables, ["text", "label"])
    hashes = text_hashes(rows["text"], inputs_of(rows))
    hashes = hashes if others is None else pa.concat_tables([hashes, others.cast(hashes.schema)])
    classes = np.r_[class_numbers(rows)[1], np.full(len(hashes) - len(rows), NO_CLASS)]
    sides = [names for names in (SCHEMA.names, SECOND) if names[0] in hashes.column_names]
    texts = pa.concat_tables(hashes.select(names).rename_columns(SCHEMA.names) for names in sides)
    spellings, lengths = (
        texts["spelling"].to_numpy(),
        pc.list_value_length(texts["words"]).to_numpy(),
    )
    sets = _copy_sets(texts, np.tile(classes, len(sides))) if with_edits else _numbered(spellings)
    if len(sides) > 1:
        sets = np.where(lengths < LONG_SIDE_WORDS, -1 - _numbered(spellings), sets)
        sets = _numbered(*np.sort(sets.reshape(len(sides), -1), axis=0))
    if VALUES in hashes.column_names:
        words = lengths.reshape(len(sides), -1).sum(axis=0)
        sets = _apart_by_columns(sets, _numbered(hashes[VALUES].to_numpy()), words)
    return np.split(sets, np.cumsum([len(table) for table in tables]))


def _numbered(*keys: Numbers) -> Numbers:
    """Numbers the rows so that those which agree in all the keys share one."""
    return np.unique(np.stack(keys), axis=1, return_inverse=True)[1].ravel()


def _apart_by_columns(sets: Numbers, values: Numbers, words: Numbers) -> Numbers:
    different = np.unique(_numbered(sets, values), return_index=True)[1]
    is_common = np.bincount(sets[different]) > max(len(different) ** 0.5, LEAST_COMMON)
    return _numbered(sets, np.where(is_common[sets] | (words < LONG_WORDS), values, -1))


def _with_near_keys(rows: pa.Table, sets: Numbers) -> pa.Table:
    lowest = np.full(sets.max() + 1, np.iinfo(np.uint64).max, dtype=np.uint64)
    np.minimum.at(lowest, sets, rows["key"].to_numpy())
    return rows.append_column("near_key", pa.array(lowest[sets]))


def _copy_sets(hashes: pa.Table, classes: Numbers) -> Numbers:
    """Texts that differ only in case, punctuation and spaces are always in one set."""
    spellings = hashes["spelling"].to_numpy()
    _, first, text_of = np.unique(spellings, return_index=True, return_inverse=True)
    texts = hashes["words"].take(first).combine_chunks()  # in the order of their hashes
    most = max(len(texts) ** 0.5, LEAST_COMMON)
    sample = _Words.of(texts[:COUNTED_TEXTS])
    common = _Common.among(sample, classes[first], most * sample.texts / len(texts))
    pairs = _alike_pairs(texts, common)
    return np.asarray(_sets_of_pairs(len(texts), pairs, most)[text_of])


@dataclass(frozen=True)
class _Words:
    """The words of several texts, one text after another."""

    hashes: NDArray[np.uint32]
    text_of: Numbers
    texts: int

    @classmethod
    def of(cls, lists: pa.Array) -> Self:
        text_of = np.repeat(np.arange(len(lists)), lists.value_lengths().to_numpy())
        return cls(lists.flatten().to_numpy(), text_of, len(lists))

    def only(self, kept: Marks) -> "_Words":
        return _Words(self.hashes[kept], self.text_of[kept], self.texts)

    def lengths(self) -> Numbers:
        return np.bincount(self.text_of, minlength=self.texts)

    def beside(self, values: Numbers) -> tuple[Numbers, Numbers]:
        """For each word, the value of the word before it and after it; 0 at a text's ends."""
        before, after = np.zeros_like(values), np.zeros_like(values)
        goes_on = self.text_of[1:] == self.text_of[:-1]
        before[1:], after[:-1] = values[:-1] * goes_on, values[1:] * goes_on
        return before, after

    def passages(self) -> NDArray[np.uint64]:
        """Hashes each word with its two neighbours."""
        before, after = self.beside(words := self.hashes.astype(np.uint64))
        return np.asarray((before << np.uint64(32) | after) + words * np.uint64(0x9E3779B97F4A7C15))

    def min_hashes(self) -> NDArray[np.uint8]:
        """(texts, hashes): one byte of each. A text without words has zeros."""
        found = np.zeros((self.texts, BANDS * BAND_HASHES), dtype=np.uint8)
        filled, starts = np.unique(self.text_of, return_index=True)
        for column in range(found.shape[1]):
            factor = np.uint32(pow(0x9E3779B1, column + 1, 2**32))
            lowest = np.minimum.reduceat(self.hashes * factor, starts)
            found[filled, column] = lowest * factor >> 24  # its own high bits are mostly 0
        return found

    def as_strings(self) -> list[str]:
        """Spells each word as one character, which is what rapidfuzz compares fastest."""
        characters = (self.hashes % 55_001).astype("<u2").tobytes().decode("utf-16-le")
        return [characters[start:end] for start, end in pairwise([0, *self.lengths().cumsum()])]


@dataclass(frozen=True)
class _Common:
    """What many texts share. Passages leave out rare numbers, which are a template's gaps."""

    words: Numbers
    passages: Numbers

    @classmethod
    def among(cls, words: _Words, classes: Numbers, most: float) -> Self:
        classes = classes[: words.texts]
        common = _widespread(words.hashes, words.text_of, classes, most)
        wording = words.only(_is_in(words.hashes, common) | ~is_number(words.hashes))
        return cls(common, _widespread(wording.passages(), wording.text_of, classes, most))

    def divide(self, words: _Words) -> tuple[_Words, _Words, Numbers]:
        """Returns the texts' own words, their whole wording, and how much each has of its own.

        A changed number makes no new text, unless the text has little else of its own.
        """
        is_rare = ~_is_in(words.hashes, self.words)
        is_wording = ~(is_rare & is_number(words.hashes))
        wording, is_own = words.only(is_wording), np.zeros_like(is_wording)
        in_passage = _is_in(wording.passages(), self.passages)
        is_own[is_wording] = ~(in_passage | np.logical_or(*wording.beside(in_passage)))
        is_own &= ~is_number(words.hashes)
        evidence = words.only(is_own).lengths() + words.only(is_own & is_rare).lengths()
        is_own = np.where(
            evidence[words.text_of] < FEW_WORDS, is_rare & (is_own | ~is_wording), is_own
        )
        return words.only(is_own), wording, evidence


def _is_in(values: Numbers, known: Numbers) -> Marks:
    return np.asarray(pc.is_in(values, pa.array(known)))  # it hashes, where numpy would sort


def _widespread(values: Numbers, text_of: Numbers, classes: Numbers, most: float) -> Numbers:
    """The values that stand in more than `most` texts, or in much of one class."""
    import polars as pl

    class_limits = np.maximum(COMMON_CLASS_SHARE * np.bincount(classes - NO_CLASS), LEAST_COMMON)
    columns = {"value": values, "text": text_of, "class": classes[text_of] - NO_CLASS}
    distinct, times = np.unique(values, return_counts=True)
    repeated = pl.DataFrame(columns).filter(
        _is_in(values, distinct[times > min(most, LEAST_COMMON)])
    )
    counts = repeated.unique().group_by("value", "class").len()
    fills_class = pl.col("len") > class_limits[counts["class"].to_numpy()]
    found = counts.filter(fills_class | (pl.sum("len").over("value") > most))
    return np.asarray(found["value"].unique().to_numpy())


def _alike_pairs(texts: pa.Array, common: _Common) -> Numbers:
    """(pairs, 2): the texts that are near-copies of each other, the most alike first."""
    own, whole = np.empty((2, len(texts)), dtype=object)
    evidence = np.empty(len(texts), dtype=np.int64)
    min_hashes = np.empty((len(texts), BANDS * BAND_HASHES), dtype=np.uint8)
    for start in range(0, len(texts), _CHUNK_TEXTS):
        chunk = slice(start, start + _CHUNK_TEXTS)
        own_words, wording, evidence[chunk] = common.divide(_Words.of(texts[chunk]))
        own[chunk], whole[chunk] = own_words.as_strings(), wording.as_strings()
        min_hashes[chunk] = own_words.min_hashes()
    filled = np.flatnonzero(own != "")
    pairs = filled[_proposed_pairs(min_hashes[filled])]
    similarity = _similarity(own, pairs)
    is_unsure = (similarity > 0) & (evidence[pairs].min(axis=1) < SURE_WORDS)
    similarity[is_unsure] *= _similarity(whole, pairs[is_unsure])
    return np.asarray(pairs[np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]])


def _similarity(texts: Numbers, pairs: Numbers) -> Numbers:
    """The share of each pair's words that stand in both, in order; 0 if that is too little."""
    from rapidfuzz.distance import LCSseq
    from rapidfuzz.process import cpdist

    lengths = np.fromiter(map(len, texts), np.int64)[pairs]
    shared = cpdist(*texts[pairs].T, scorer=LCSseq.similarity)
    similarity = shared / lengths.mean(axis=1).clip(1)
    least = np.where(shared == lengths.min(axis=1), LEAST_SIMILARITY_INSIDE, LEAST_SIMILARITY)
    return np.where(similarity >= least, similarity, 0)


def _proposed_pairs(hashes: NDArray[np.uint8]) -> Numbers:
    """Pairs each text with the next that has its band. All pairs would not be linear."""
    count, columns = hashes.shape
    found = []
    for start in range(0, columns, BAND_HASHES):
        # The hashes after the band bring the most alike texts next to each other.
        window = np.ascontiguousarray(hashes[:, np.arange(start, start + 8) % columns])
        # Ties get other neighbours in each band: two replies may each be like their original alone.
        keys, shuffled = window.view(">u8").ravel(), np.random.RandomState(start).permutation(count)
        order = shuffled[np.argsort(keys[shuffled], kind="stable")]
        bands = keys[order] >> np.uint64(8 * (8 - BAND_HASHES))
        pairs = np.sort(np.c_[order[:-1], order[1:]][bands[:-1] == bands[1:]], axis=1)
        for part in np.array_split(pairs, 1 + len(pairs) // _CHUNK_PAIRS):
            shared = (hashes[part[:, 0]] == hashes[part[:, 1]]).mean(axis=1)
            found.append(part[shared >= LEAST_SHARED_HASHES] @ [count, 1])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), max(count, 1)), axis=1)


def _sets_of_pairs(count: int, pairs: Numbers, most: float) -> Numbers:
    """Joins the pairs, in order, into sets of up to `most`: what more texts share is not rare."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = np.unique(pairs).tolist()
    sets, set_of = DisjointSet(linked), np.arange(count)
    for first, second in pairs.tolist():
        if sets.subset_size(first) + sets.subset_size(second) <= most:
            sets.merge(first, second)
    set_of[linked] = [sets[text] for text in linked]
    return set_of

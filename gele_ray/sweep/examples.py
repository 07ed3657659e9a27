"""Stores a study's test examples: their texts, lengths, groups, copies, dates and slices."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.data.corpus import Corpus, Split
from gele_ray.data.dataset import SLICE
from gele_ray.data.inspection import word_counts
from gele_ray.results.pooling import FIRST_COPY
from gele_ray.store.examples import is_large, read_examples, write_examples
from gele_ray.store.folder import Folder
from gele_ray.store.index import StudyIndex
from gele_ray.store.migrations import records
from gele_ray.store.sweeps import SweepFiles, sweeps_in
from gele_ray.store.text_hashes import remove_text_hashes, write_text_hashes

LEAST_QUOTED = 20  # distinct texts or groups, from which a slice's value is no secret of one


def record_examples(
    folder: Folder,
    study: str,
    corpora: Mapping[str, Corpus],
    index: StudyIndex | None,
    with_texts: bool,
) -> None:
    """`index` is the study as an earlier command stored it."""
    earlier = index.datasets if index and index.has_texts == with_texts else {}
    for name, corpus in corpora.items():
        unchanged = name in earlier and earlier[name].splits == corpus.splits
        if not (unchanged and is_large(folder, study, name)):
            tested = [split for split in corpus.splits if split not in ("train", "validation")]
            parts = [_rows(split, corpus.splits[split]) for split in tested]
            write_examples(folder, study, name, parts if with_texts else _without_texts(parts))
    if with_texts:
        for corpus in corpora.values():
            if corpus.labelled:  # a benchmark's are many, and are written by an export
                seen = [corpus.splits[name] for name in ("train", "validation")]
                seen += [corpus.splits["test"]] if corpus.folds else []
                seen += [corpus.unlabelled.texts] if corpus.unlabelled else []
                write_text_hashes(folder, study, seen)
    else:
        remove_text_hashes(folder, study)  # a hash confirms a guess at a text
        _remove_earlier_texts(folder, study, index.datasets.keys() - corpora if index else ())


def _rows(name: str, split: Split) -> pa.Table:
    rows = split.examples().drop_columns("label")
    rows = rows.append_column("split", pa.repeat(name, split.rows))
    rows = rows.append_column("words", pa.array(word_counts(split.inputs.words(rows["text"]))))
    marks = cache.read_table(split.marks_file) if split.marks_file else pa.table({})
    for mark in (mark for mark in marks.column_names if mark != "near_key"):
        rows = rows.append_column(mark, marks[mark])
    keys = marks["near_key"].to_numpy() if "near_key" in marks.column_names else split.text_keys()
    return rows.append_column("copy_of", _copy_of(rows["example"].to_numpy(), keys))


def _copy_of(examples: NDArray[np.int64], text_keys: NDArray[np.uint64]) -> pa.Array:
    """For each example, the lowest-numbered one with the same key; null where that is itself."""
    rows = pl.DataFrame({"example": examples, "key": text_keys})
    first = pl.min("example").over("key")
    return rows.select(pl.when(first != pl.col("example")).then(first)).to_series().to_arrow()


def _without_texts(parts: list[pa.Table]) -> list[pa.Table]:
    """Drops the texts and the slices' rare values, and numbers the groups in order: a group may be
    named by a text, as the paraphrases of one sentence are."""
    rows = pa.concat_tables([p.drop_columns("text") for p in parts], promote_options="permissive")
    source = pl.col("group") if "group" in rows.column_names else pl.coalesce("copy_of", "example")
    for place, name in enumerate(rows.column_names):
        if name.startswith(SLICE):
            is_common = source.n_unique().over("split", pl.nth(place)) >= LEAST_QUOTED
            values = pl.DataFrame(rows).select(pl.when(is_common).then(pl.nth(place))).to_series()
            rows = rows.set_column(place, name, values.to_arrow().cast(pa.string()))
    if "group" not in rows.column_names:
        return [rows]
    names = rows["group"].drop_null().unique().sort()
    numbers = pc.utf8_lpad(pc.index_in(rows["group"], names).cast(pa.string()), 8, "0")
    return [rows.drop_columns("group").append_column("group", numbers)]


def _remove_earlier_texts(folder: Folder, study: str, unread: Iterable[str]) -> None:
    """Removes the texts of the datasets that this command did not read, and those in old logs."""
    for name in unread:
        if (rows := read_examples(folder, study, name)) is not None:
            marked = pl.DataFrame(rows).with_columns(copy_of=FIRST_COPY)
            write_examples(folder, study, name, _without_texts([marked.to_arrow()]))
    for sweep in sweeps_in(folder):
        if sweep.study == study:
            files = SweepFiles(folder, sweep.id)
            lines = files.log()
            if (cleaned := list(map(records.without_texts, lines))) != lines:
                files.write_log(cleaned)

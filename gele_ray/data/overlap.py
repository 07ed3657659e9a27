"""Keeps what is tested apart from what was seen, by the study's models or by an export."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest, digest_numbers
from gele_ray.common.units import plural
from gele_ray.data.dataset import Splits, inputs_of, with_inputs
from gele_ray.data.near_copies import copy_sets_among
from gele_ray.data.notes import Note, overlap_in_words
from gele_ray.data.splits import held_out_size
from gele_ray.task.inputs import Inputs
from gele_ray.task.labels import label_counts

LEAST_SHARE_LEFT = 0.1  # of train's distinct texts; with less, the files are one set given twice

Cause = dict[str, Any]  # see `overlap_in_words`


@contextmanager
def without_overlap(given: Splits, notes: list[Note]) -> Iterator[Splits]:
    """Gives the files with the test and cross sets whole, their texts and groups out of validation,
    and those of all three out of train. An error in splitting what is left names that cause."""
    kept = dict(given)
    if "validation" in given:
        kept["validation"], causes = _unshared("validation", kept)
        whole, left = len(given["validation"]), len(kept["validation"])
        if left < min(whole / 2, held_out_size(len(given["train"]))):
            del kept["validation"]
            notes.append(Note.of("validation_replaced", rows=whole, causes=causes))
        elif causes:
            notes.append(_taken_out("validation", whole, left, causes))
    kept["train"], causes = _unshared("train", kept)
    if not causes:
        yield kept
        return
    whole, left = len(given["train"]), len(kept["train"])
    try:
        _require_enough(given["train"], kept["train"])
        notes.append(_taken_out("train", whole, left, causes))
        yield kept
    except InputError as error:
        raise InputError(
            f"A score must be about unseen data, but of train's {plural(whole, 'row')}, "
            f"{overlap_in_words(causes)}. {error} Give files with texts and groups of their own, "
            "or give all rows as one file (for doccano, its zip), which is then split."
        ) from None


def _unshared(name: str, splits: Splits) -> tuple[pa.Table, list[Cause]]:
    """Returns a split without the rows that share a text or a group with a held-out split, and
    says how many went for each cause."""
    rows, causes = splits[name], []
    shared = np.zeros(len(rows), dtype=bool)
    for kind, find in {"text": _has_text_of, "group": has_group_of}.items():
        for other in (other for other in splits if other not in (name, "train")):
            found = find(rows, splits[other]) & ~shared
            if count := int(found.sum()):
                causes.append({"rows": count, "shared": kind, "split": other})
            shared |= found
    return (rows.filter(~shared) if causes else rows), causes


def _has_text_of(rows: pa.Table, held_out: pa.Table) -> NDArray[np.bool_]:
    """A pair's mirror counts, and so does a long text with other columns. Where most rows have
    such a text, the texts come from a stock, and the report scores with and without them."""
    if not (inputs := inputs_of(rows)).is_one_text and len(rows):
        own, theirs, _ = copy_sets_among([rows, held_out], with_edits=False)
        if (found := np.isin(own, theirs)).mean() <= 0.5 or not inputs.columns:
            return found
    return np.isin(rows["key"].to_numpy(), held_out["key"].to_numpy())


def has_group_of(rows: pa.Table, held_out: pa.Table) -> NDArray[np.bool_]:
    if "group" not in rows.column_names or "group" not in held_out.column_names:
        return np.zeros(len(rows), dtype=bool)
    return np.isin(rows["group"].to_numpy(), held_out["group"].to_numpy())


def _taken_out(name: str, whole: int, left: int, causes: list[Cause]) -> Note:
    return Note.of("overlap_removed", split=name, taken=whole - left, rows=whole, causes=causes)


def _require_enough(whole: pa.Table, left: pa.Table) -> None:
    if len(left["key"].unique()) < LEAST_SHARE_LEFT * len(whole["key"].unique()):
        raise InputError(f"That leaves {plural(len(left), 'row')} to train on, which is too few.")
    if len(label_counts(left["label"])) < 2 <= len(label_counts(whole["label"])):
        raise InputError("That leaves one class to train on.")


@dataclass(frozen=True)
class SeenTexts:
    """The texts that the study's exports were trained, chosen or adapted on."""

    by: str  # the exports' names
    hashes: dict[Inputs, pa.Table]  # their `text_hashes`, by the fields that they read

    @property
    def key(self) -> str:
        columns = (column for hashes in self.hashes.values() for column in hashes.columns)
        flat = (pc.list_flatten(column) if column.type.num_fields else column for column in columns)
        return digest(self.by, digest_numbers(*(column.to_numpy() for column in flat)))

    def left_out(self, labelled: pa.Table, folds: list[Splits], notes: list[Note]) -> list[Splits]:
        """Returns the folds of the `labelled` rows without these texts where they are tested."""
        lengths = (pc.list_value_length(hashes["words"]) for hashes in self.hashes.values())
        if not all(words.to_numpy().all() for words in lengths):
            notes.append(Note.of("hashes_without_words", export=self.by))
        is_seen = np.zeros(len(labelled), dtype=bool)
        for inputs, hashes in self.hashes.items():
            as_read = map(
                inputs_of(labelled).as_read_by(inputs, self.by), labelled["text"].to_pylist()
            )
            rows = pa.table(
                {"text": pa.array(as_read, pa.large_string()), "label": labelled["label"]}
            )
            sets, seen_sets = copy_sets_among([with_inputs(rows, inputs)], hashes)
            is_seen |= np.isin(sets, seen_sets)
        seen = labelled["key"].to_numpy()[is_seen]
        kept = [dict(fold) for fold in folds]
        for name in (name for name in folds[0] if name not in ("train", "validation")):
            for fold in kept:
                fold[name] = fold[name].filter(~_is_known(fold[name], seen))
                if not len(fold[name]):
                    raise InputError(
                        f"{self.by} was trained on every text of the {name} split, or on a "
                        "near-copy of it, so nothing is left to test it on. Give a file with texts "
                        "that were labelled since."
                    )
            counted = slice(None) if name == "test" else slice(1)  # folds share any other split
            whole, left = (sum(len(f[name]) for f in side[counted]) for side in (folds, kept))
            if taken := whole - left:
                facts = {"split": name, "taken": taken, "rows": whole, "export": self.by}
                notes.append(Note.of("seen_by_export", **facts))
        return kept


def _is_known(rows: pa.Table, seen: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """A seen text gives away its group, as it would to a fresh model."""
    is_seen = np.isin(rows["key"].to_numpy(), seen)
    if "group" not in rows.column_names:
        return is_seen
    groups = rows["group"].to_numpy()
    return np.isin(groups, groups[is_seen])

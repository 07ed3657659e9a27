"""Checks data before training: lengths, duplicates, overlap between splits, and odd labels."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.units import some
from gele_ray.data.dataset import inputs_of
from gele_ray.data.notes import Note
from gele_ray.data.spellings import look_alikes
from gele_ray.task.labels import as_one_text, label_counts

LENGTH_SAMPLE, COUNTED_CHARACTERS = 20_000, 20_000
CUT_WORTH_A_WARNING = 0.05
# A word, a punctuation mark, or one character of a script without spaces.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = rf"[^\pP\pS\pZ\s{UNSPACED}]+|[^\pZ\s]"


def lengths(rows: pa.Table) -> NDArray[np.int32]:
    """Counts each text's words and punctuation marks. A large split is sampled, and a very long
    text is judged by its start."""
    some = rows["text"].filter(np.arange(len(rows)) % (1 + len(rows) // LENGTH_SAMPLE) == 0)
    some = inputs_of(rows).words(some)
    starts = pc.utf8_slice_codeunits(some, 0, COUNTED_CHARACTERS)
    whole, counted = (pc.binary_length(texts).to_numpy().clip(1) for texts in (some, starts))
    return np.asarray(word_counts(starts) * (whole / counted), dtype=np.int32)


def word_counts(texts: pa.ChunkedArray) -> NDArray[np.int32]:
    return np.asarray(pc.count_substring_regex(texts, _TOKEN), dtype=np.int32)


def percentiles(lengths: NDArray[np.int32]) -> list[int]:
    """Returns the 0th to the 100th percentile."""
    found: list[int] = np.percentile(lengths, range(101), method="nearest").tolist()
    return found


def cut_note(percentiles: Sequence[int], setting: str, limit: int) -> str | None:
    share = float(np.mean(np.array(percentiles[1:]) > limit))
    if share < CUT_WORTH_A_WARNING:
        return None
    return f"About {share:.0%} of the training texts are cut off at a {setting} of {limit}."


def repeated_rows(rows: pa.Table) -> tuple[int, int]:
    """Counts the rows that repeat an earlier text, and the texts whose rows disagree."""
    pairs = pa.table({"key": rows["key"], "label": as_one_text(rows["label"])})
    labels = pairs.group_by("key").aggregate([("label", "count_distinct")])
    return len(rows) - len(labels), int((labels["label_count_distinct"].to_numpy() > 1).sum())


def shared_rows(splits: Mapping[str, pa.Table]) -> dict[tuple[str, str], int]:
    """Counts, for each pair of splits, the rows of the second whose text is in the first."""
    keys = {name: rows["key"].to_numpy() for name, rows in splits.items()}
    return {(a, b): int(np.isin(keys[b], keys[a]).sum()) for a, b in combinations(keys, 2)}


def shared_sides(folds: Sequence[Mapping[str, pa.Table]]) -> list[Note]:
    """Says how many pairs of each test split have a side that models train on."""
    if not (inputs := inputs_of(folds[0]["train"])).is_pair:
        return []
    known: dict[str, list[bool]] = {}
    for splits in folds:
        sides = {
            name: [inputs.parts(text).texts for text in rows["text"].to_pylist()]
            for name, rows in splits.items()
            if name in ("train", "test") or (name != "validation" and name not in known)
        }
        trained = {side for pair in sides.pop("train") for side in pair if side}
        for name, pairs in sides.items():
            known.setdefault(name, []).extend(not trained.isdisjoint(pair) for pair in pairs)
    return [
        Note.of("shared_sides", split=name, texts=sum(marks), rows=len(marks))
        for name, marks in known.items()
    ]


def unseen_labels(splits: Mapping[str, pa.Table]) -> dict[str, list[str]]:
    labels = {name: set(label_counts(rows["label"])) for name, rows in splits.items()}
    return {
        name: sorted(known - labels["train"]) for name, known in labels.items() if name != "train"
    }


def require_shared_labels(splits: Mapping[str, pa.Table]) -> None:
    """Refuses a split on which every possible prediction would be wrong."""
    known = list(label_counts(splits["train"]["label"]))
    for name, unseen in unseen_labels(splits).items():
        if len(unseen) == len(label_counts(splits[name]["label"])):
            raise InputError(
                f"No label of the {name} split is in train, so every model would score 0: {name} "
                f"has {some(unseen)}, and train has {some(known)}. Spell the labels alike, or "
                "leave out a file whose labels are hidden."
            )


def warnings(splits: Mapping[str, pa.Table]) -> list[Note]:
    """Lists what is odd about the splits."""
    found = []
    for name, rows in splits.items():
        repeated, conflicting = repeated_rows(rows)
        facts = {"split": name, "repeated": repeated, "rows": len(rows), "conflicting": conflicting}
        if repeated:
            found.append(
                Note.of("conflicting_duplicates" if conflicting else "duplicates", **facts)
            )
    for (first, second), count in shared_rows(splits).items():
        if count:  # with train only in a benchmark: a user's own files have lost such rows by now
            kind = "shared_with_train" if first == "train" else "shared_texts"
            found.append(Note.of(kind, split=second, rows=count, other=first))
    for name, labels in unseen_labels(splits).items():
        if labels:
            found.append(Note.of("unseen_labels", split=name, labels=labels))
    if lone := [name for name, rows in label_counts(splits["train"]["label"]).items() if rows == 1]:
        found.append(Note.of("lone_labels", labels=lone))
    classes = {label for rows in splits.values() for label in label_counts(rows["label"])}
    if alike := [label for labels in look_alikes(classes) for label in labels]:
        found.append(Note.of("alike_labels", labels=alike))
    return found

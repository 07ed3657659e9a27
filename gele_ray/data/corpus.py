"""A dataset once it is read: its splits in the cache, with their fingerprints and statistics."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gele_ray import cache
from gele_ray.data.dataset import Dataset
from gele_ray.data.splits import sample
from gele_ray.errors import InputError
from gele_ray.hashing import digest, digest_numbers, text_keys

REVISION = 1  # of the cached files; raise it when reading or splitting changes
_WORD_OR_MARK = r"[\pL\pN]+|[^\pL\pN\s]"


@dataclass(frozen=True)
class Split:
    rows: int
    source_rows: int  # before any reduction of scale
    labels: dict[str, int]
    mean_words: float  # words and punctuation marks
    fingerprint: str  # of the texts and labels, in order
    numbering: str  # of the rows' numbers in their source

    @property
    def texts_file(self) -> str:
        return f"splits/{self.fingerprint}.texts.arrow"

    @property
    def labels_file(self) -> str:
        """Apart from the texts, which workers do not need."""
        return f"splits/{self.fingerprint}-{self.numbering}.labels.arrow"


@dataclass(frozen=True)
class Corpus:
    splits: dict[str, Split]
    notes: list[str]

    @classmethod
    def from_json(cls, about: dict[str, Any]) -> "Corpus":
        splits = {name: Split(**split) for name, split in about["splits"].items()}
        return cls(splits, about["notes"])

    @property
    def cached(self) -> bool:
        files = [name for s in self.splits.values() for name in (s.texts_file, s.labels_file)]
        return all((cache.root() / name).exists() for name in files)


def load_corpus(
    dataset: Dataset, folder: Path | None, max_train: int | None, max_test: int | None
) -> Corpus:
    key = digest(REVISION, dataset.signature(folder), max_train, max_test)
    memo = cache.root() / "splits" / f"{key}.json"
    if memo.exists() and (corpus := Corpus.from_json(json.loads(memo.read_text()))).cached:
        return corpus

    notes: list[str] = []
    whole = dataset.read(folder, notes)
    classes = len(whole["train"]["label"].unique())
    if classes < 2:
        raise InputError(
            f"The train split of {dataset.name!r} has one class; it needs two or more."
        )
    if max_train is not None and max_train < classes:
        raise InputError(
            f"--max-train {max_train} is below the {classes} classes of {dataset.name!r}."
        )
    splits = {
        name: _save(sample(rows, max_train if name == "train" else max_test), len(rows))
        for name, rows in whole.items()
    }
    for name, split in splits.items():
        if unseen := sorted(split.labels.keys() - splits["train"].labels.keys()):
            shown = ", ".join(map(repr, unseen[:5]))
            notes.append(f"Labels in {name} but not in train always count as errors: {shown}.")
    corpus = Corpus(splits, notes)
    with cache.writing(memo) as scratch:
        scratch.write_text(json.dumps(asdict(corpus)))
    return corpus


def _save(rows: pa.Table, source_rows: int) -> Split:
    labels = rows["label"].combine_chunks().dictionary_encode()
    names, numbers = labels.dictionary.to_pylist(), labels.indices.to_numpy()
    some = rows["text"].filter(np.arange(len(rows)) % (1 + len(rows) // 20_000) == 0)
    split = Split(
        rows=len(rows),
        source_rows=source_rows,
        labels=dict(sorted(zip(names, np.bincount(numbers).tolist(), strict=True))),
        mean_words=round(pc.mean(pc.count_substring_regex(some, _WORD_OR_MARK)).as_py(), 1),
        fingerprint=digest_numbers(rows["key"].to_numpy(), text_keys(names)[numbers]),
        numbering=digest_numbers(rows["example"].to_numpy()),
    )
    cache.write_table(split.texts_file, rows.select(["text", "key"]))
    cache.write_table(split.labels_file, rows.select(["label", "example"]))
    return split

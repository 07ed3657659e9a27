"""Matches a file of predictions that were made elsewhere to a dataset's examples."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import pyarrow as pa

from gele_ray.common import cache
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import place_names, plural, some
from gele_ray.data.corpus import Corpus
from gele_ray.data.readers.label_forms import list_in
from gele_ray.data.readers.predictions import read_predictions, with_joined_inputs
from gele_ray.data.spellings import label_key, wording
from gele_ray.task.inputs import ONE_TEXT, Inputs, as_text

Answer = dict[str, str]  # the columns that the file has, `split`, `seed` and `place`


@dataclass(frozen=True)
class Answers:
    name: str
    key: str  # the column that says which example a row is about: `example` or `text`
    rows: list[Answer]

    @cached_property
    def seeds(self) -> list[str]:
        return list(dict.fromkeys(row["seed"] for row in self.rows))

    @cached_property
    def splits(self) -> list[str]:
        """The splits that the file names; [""] if it has no such column."""
        return list(dict.fromkeys(row["split"] for row in self.rows))

    def check(self, corpus: Corpus) -> None:
        """Refuses answers that are missing, repeated, or made for other data."""
        if self.key not in self.rows[0]:
            raise InputError(f"{self.name} needs a column `example` or `text` beside `predicted`.")
        for row in (row for row in self.rows if not row[self.key]):
            raise InputError(f"{self.name}, {row['place']}: the `{self.key}` is empty.")
        for split in set(self.splits) - {"", *corpus.splits}:
            raise unknown("split", split, corpus.splits, self.name)
        for seed in self.seeds:
            for split in corpus.splits.keys() - {"train"}:
                self.matched(seed, split, corpus.splits[split].examples())
            for split in self.splits:
                self._refuse_repeats(seed, split, corpus)

    def matched(self, seed: str, split: str, examples: pa.Table) -> list[Answer] | None:
        """Returns an answer for each of the examples, or None if the file is not about them."""
        is_needed = split in self.splits or split == "test"
        if not is_needed and self.key == "example":
            return None  # each file numbers its own examples, so a bare number means one of test
        found, keys = self._by_key(seed, split), self._keys_of(examples)
        where = f"the {split} split under seed {seed}" if seed else f"the {split} split"
        numbers = map(str, examples["example"].to_pylist())
        if missing := [n for n, key in zip(numbers, keys, strict=True) if key not in found]:
            if not is_needed:
                return None
            raise InputError(
                f"{self.name} lacks {plural(len(missing), 'example')} of {where}: {some(missing)}. "
                "`gele-ray data split` writes the examples that need an answer, with these numbers."
            )
        seen, matched = Counter[str](), []
        for key in keys:  # the copies of a repeated text take its rows in turn
            matched.append(found[key][min(seen[key], len(found[key]) - 1)])
            seen[key] += 1
        self._refuse_other_data(matched, examples, where)
        return matched

    def _keys_of(self, examples: pa.Table) -> list[str]:
        return [_plain(str(value)) for value in examples[self.key].to_pylist()]

    def _by_key(self, seed: str, split: str) -> dict[str, list[Answer]]:
        found: dict[str, list[Answer]] = {}
        for row in self.rows:
            if row["seed"] == seed and row["split"] in (split, ""):
                found.setdefault(_plain(row[self.key]), []).append(row)
        return found

    def _refuse_repeats(self, seed: str, split: str, corpus: Corpus) -> None:
        """A text may have as many rows as the data has copies of it, and an example one."""
        parts = [corpus.splits[split]] if split else corpus.splits.values()
        copies = Counter(key for part in parts for key in self._keys_of(part.examples()))
        most, found = copies if self.key == "text" else Counter[str](), self._by_key(seed, split)
        if repeated := [key for key, rows in found.items() if len(rows) > max(most[key], 1)]:
            places = place_names([found[key][-1]["place"] for key in repeated])
            raise InputError(
                f"{self.name} repeats {plural(len(repeated), self.key)}: "
                f"{places if self.key == 'text' else some(repeated)}. Give "
                "each run its own `seed`, and each split's rows their `split`."
            )

    def _refuse_other_data(self, rows: list[Answer], examples: pa.Table, where: str) -> None:
        pairs = list(zip(rows, examples.to_pylist(), strict=True))
        places = [
            row["place"]
            for row, example in pairs
            if row.get("text") and wording(_plain(row["text"])) != wording(_plain(example["text"]))
        ]
        if places:
            raise InputError(
                f"{self.name}: in {plural(len(places), 'row')}, the `text` is not that of the "
                f"`example` with that number in {where} ({place_names(places)}). Were the rows "
                "numbered in another order? Delete the column `example` to match them by text, or "
                "the column `text` if the numbers are right."
            )
        for row, example in pairs:
            if row.get("label") and not _is_label(row["label"], example["label"]):
                raise InputError(
                    f"{self.name}, {row['place']}: the `label` is not {example['label']!r}, which "
                    f"that example has in {where}. Was it made from other data?"
                )


def read_answers(file: str, inputs: Inputs = ONE_TEXT) -> Answers:
    return _read(Path(file), cache.file_digest(Path(file)), inputs)


def labels_in(answer: str) -> list[str]:
    """Returns the labels in an answer about multi-label data."""
    listed = list_in(answer)
    return list(filter(None, map(str.strip, answer.split(",") if listed is None else listed)))


@lru_cache(maxsize=8)
def _read(path: Path, digest: str, inputs: Inputs) -> Answers:
    """`digest` is of the file's content, so that a changed file is read again."""
    optional = [
        "example",
        "text",
        "label",
        "split",
        "seed",
        *map(str.casefold, inputs.part_names()),
    ]
    frame = read_predictions(path, ["predicted"], list(dict.fromkeys(optional)))
    frame = frame if inputs.is_one_text else with_joined_inputs(frame, inputs, path.name)
    key = "example" if "example" in frame else "text"
    if key == "example":  # pandas writes 7.0 in a column with a gap
        frame = frame.with_columns(frame[key].str.strip_suffix(".0"))
    return Answers(path.name, key, [{"split": "", "seed": "", **row} for row in frame.to_dicts()])


def _plain(key: str) -> str:
    """Drops what a trip through a spreadsheet changes: line ends, and a leading apostrophe."""
    return " ".join(as_text(key).lstrip("'").split())


def _is_label(given: str, label: str | list[str]) -> bool:
    if isinstance(label, str):
        return label_key(given.lstrip("'")) == label_key(label.lstrip("'"))
    return set(map(label_key, labels_in(given))) == set(map(label_key, label)) or [given] == label

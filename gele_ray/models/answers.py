"""Reads a file of predictions that were made elsewhere, and matches them to a split's examples."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural, some
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.label_lists import list_in
from gele_ray.data.readers.sheet import Reading, as_text
from gele_ray.data.rows import place_name, place_names
from gele_ray.data.spellings import class_finder, wording

NO_CLASS = "(no class)"  # what is stored for an answer that is none of the classes
_COLUMNS = ("predicted", "example", "text", "label", "split", "seed")

Row = dict[str, Any]  # the columns that the file has, and `line`


@dataclass(frozen=True)
class Answers:
    name: str
    key: str  # the column that says which example a row is about: `example` or `text`
    rows: list[Row]

    @cached_property
    def seeds(self) -> list[str]:
        return list(dict.fromkeys(row["seed"] for row in self.rows))

    @cached_property
    def splits(self) -> list[str]:
        """The splits that the file names; [""] if it has no such column."""
        return list(dict.fromkeys(row["split"] for row in self.rows))

    def respell_any(self, classes: list[str]) -> bool:
        """Whether some answer gives one of the classes in another spelling."""
        answers = {row["predicted"] for row in self.rows}
        answers |= {label for answer in answers for label in labels_in(answer)}
        find = class_finder(classes)
        spelt = {answer.removeprefix("'") for answer in answers}
        return any(find(answer) for answer in spelt.difference(classes))

    def keys_of(self, examples: pa.Table) -> list[str]:
        return [self.plain(as_text(value)) for value in examples[self.key].to_pylist()]

    def plain(self, key: str) -> str:
        """Drops what a trip through a spreadsheet changes: line ends, and a leading apostrophe."""
        return " ".join(key.lstrip("'").split())

    def by_key(self, seed: str, split: str) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in self.rows:
            if row["seed"] == seed and row["split"] in (split, ""):
                found.setdefault(self.plain(row[self.key]), []).append(row)
        return found

    def matched(self, seed: str, split: str, examples: pa.Table, needed: bool) -> list[Row] | None:
        """Returns a row for each of the examples. None if some are missing and not `needed`."""
        found, keys = self.by_key(seed, split), self.keys_of(examples)
        where = f"the {split} split" + f" under seed {seed}" * bool(seed)
        numbers = map(str, examples["example"].to_pylist())
        if missing := [n for n, key in zip(numbers, keys, strict=True) if key not in found]:
            if not needed:
                return None
            raise InputError(
                f"{self.name} lacks {plural(len(missing), 'example')} of {where}: {some(missing)}. "
                "`gele-ray data split` writes the examples that need an answer, with these numbers."
            )
        seen, matched = Counter[str](), []
        for key in keys:  # the copies of a repeated text take its rows in turn
            matched.append(found[key][min(seen[key], len(found[key]) - 1)])
            seen[key] += 1
        self._refuse_other_texts(matched, examples, where)
        return matched

    def _refuse_other_texts(self, rows: list[Row], examples: pa.Table, where: str) -> None:
        """Refuses rows whose `example` and `text` are about different examples."""
        lines = [
            row["line"]
            for row, text in zip(rows, examples["text"].to_pylist(), strict=True)
            if row.get("text") and wording(self.plain(row["text"])) != wording(self.plain(text))
        ]
        if lines:
            raise InputError(
                f"{self.name}: in {plural(len(lines), 'row')}, the `text` is not that of the "
                f"`example` with that number in {where} ({place_names(lines)}). Were the rows "
                "numbered in another order? Delete the column `example` to match them by text, or "
                "the column `text` if the numbers are right."
            )


def labels_in(answer: str) -> list[str]:
    """Returns the labels in an answer about multi-label data."""
    listed = list_in(answer)
    return list(filter(None, map(str.strip, answer.split(",") if listed is None else listed)))


@lru_cache(maxsize=8)
def read_answers(path: Path, digest: str) -> Answers:
    """`digest` is of the file's content, so that a changed file is read again."""
    with open_sheet(path, Reading(header=True, classes=())) as sheet:
        titles = [title.strip().casefold() for title in sheet.columns]
        places = {name: titles.index(name) for name in _COLUMNS if name in titles}
        key = next((name for name in ("example", "text") if name in places), None)
        if "predicted" not in places or key is None or any(titles.count(n) > 1 for n in places):
            raise InputError(
                f"{path.name} needs one column `predicted`, and one `example` or `text`; `split` "
                f"and `seed` are optional. It has {some(sheet.columns, 20)}."
            )
        rows = []
        for where, values in sheet.rows():
            if any(map(as_text, values)):
                row = {
                    "split": "",
                    "seed": "",
                    "line": where,
                    **{n: as_text(values[i]) for n, i in places.items()},
                }
                if key == "example":  # pandas writes 7.0 in a column with a gap
                    row[key] = as_text(row[key]).removesuffix(".0")
                rows.append(row)
                if not row[key]:
                    raise InputError(f"{path.name}, {place_name(where)}: the `{key}` is empty.")
    if not rows:
        raise InputError(f"{path.name} holds no predictions.")
    return Answers(path.name, key, rows)

"""An input: its named, typed fields, and the text that a model reads of them.

Readers hand over a row's cells, one for each field. Studies, `predict` and `serve` all make their
texts here, so a model is never asked about a text that it would have been trained on otherwise.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, place_name

MAX_TEXT_CHARACTERS = 1_000_000
PAIR_MARK, COLUMN_MARK = "\N{DOUBLE VERTICAL LINE}", "\N{BROKEN BAR}"
MAX_DEPTH = 12  # of the lists and objects in a cell
_BESIDE_PARTS = ("example", "label", "group", "predicted", "split", "seed", "place")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell these, but UTF-8 cannot

ColumnKind = Literal["number", "category", "date"]


class NestedTextError(InputError):
    """A text that holds objects. It is given the value."""

    def __str__(self) -> str:
        return (
            f"{as_text(self.args[0])[:60]} holds objects, and is no text. Give the words alone, or "
            "name their field, as in --text comments.body."
        )


@dataclass(frozen=True)
class TextField:
    """A field of words, in any script."""

    name: str

    def value(self, cell: Any) -> str:
        return as_text(cell) if isinstance(cell, str) else words_of(cell)


@dataclass(frozen=True)
class ColumnField:
    """A number, a category or a date, which models may read beside the text.

    Its value has one spelling: `as_text` of a float, an ISO date with any time of day, and ""
    for an empty cell. Its `habits` say how the train file wrote values, such as with a decimal
    comma. They settle what a later file leaves open, and no model depends on them.
    """

    name: str
    kind: ColumnKind
    habits: Mapping[str, str] = field(default_factory=dict, compare=False)

    def value(self, cell: Any) -> str:
        return as_text(cell)


class Parts(NamedTuple):
    """An input, taken apart again."""

    texts: list[str]  # one, or the two of a pair
    columns: list[str]  # the value of each


@dataclass(frozen=True)
class Inputs:
    """The fields that each input of a dataset or a model has, in order: texts, then columns.

    An input is hashed, cached, stored and shown as one string, such as
    `A dog runs. ‖ An animal moves. ¦ amount: 512.5 ¦ country: DE`. The `texts` are the two of a
    pair, or else are joined into one.
    """

    texts: tuple[TextField, ...]
    is_pair: bool = False
    columns: tuple[ColumnField, ...] = ()

    @classmethod
    def of_texts(cls, names: Iterable[str]) -> Self:
        return cls(tuple(map(TextField, names)))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        if stored is None:
            return cls.of_texts(["text"])
        columns = tuple(ColumnField(**column) for column in stored["columns"])
        return cls(tuple(map(TextField, stored["texts"])), stored["is_pair"], columns)

    def to_json(self, with_habits: bool = False) -> dict[str, Any] | None:
        """None for one text, about which nothing need be stored."""
        if self.is_one_text:
            return None
        keys = ("name", "kind", "habits") if with_habits else ("name", "kind")
        columns = [{key: getattr(column, key) for key in keys} for column in self.columns]
        return {"texts": self.text_names, "is_pair": self.is_pair, "columns": columns}

    def __str__(self) -> str:
        """Such as `the text 'body', with 'amount' (number)`."""
        texts = (" and " if self.is_pair else " + ").join(map(repr, self.text_names))
        columns = listed(f"{column.name!r} ({column.kind})" for column in self.columns)
        return f"the {'pair' if self.is_pair else 'text'} {texts}{columns and ', with '}{columns}"

    @property
    def is_one_text(self) -> bool:
        return not (self.is_pair or self.columns)

    @property
    def text_names(self) -> list[str]:
        return [text.name for text in self.texts]

    @property
    def fields(self) -> tuple[TextField | ColumnField, ...]:
        return (*self.texts, *self.columns)

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def part_names(self) -> list[str]:
        """Titles for an input's `parts`, in a table of examples or of predictions."""
        names = self.text_names if self.is_pair or len(self.texts) == 1 else ["text"]
        titles: list[str] = []
        for name in (*names, *(column.name for column in self.columns)):
            while name.casefold() in (*_BESIDE_PARTS, *map(str.casefold, titles)):
                name += "_input"
            titles.append(name)
        return titles

    def example(self) -> dict[str, Any]:
        """A made-up row, for a model's documentation."""
        texts = zip_longest(self.text_names, ["a text"], fillvalue="another")
        values = {"number": 12.5, "category": "a category", "date": "2024-03-31"}
        return dict(texts) | {column.name: values[column.kind] for column in self.columns}

    def values(self, cells: Iterable[Any]) -> list[str]:
        """Reads each field's cell, as its type says."""
        return [field.value(cell) for field, cell in zip(self.fields, cells, strict=True)]

    def joined(self, values: Sequence[str]) -> str:
        """Returns the fields as one string. Run ids hash it, so this must never change."""
        assert len(values) == len(self.fields)
        if self.is_one_text:
            return " ".join(filter(None, values))
        texts, columns = values[: len(self.texts)], values[len(self.texts) :]
        texts = texts if self.is_pair else [" ".join(filter(None, texts))]
        return self.of_parts(Parts(list(texts), list(columns))) if any(values) else ""

    def of_parts(self, parts: Parts) -> str:
        """The inverse of `parts`. With no columns among them, it gives the texts alone."""
        values = zip(self.columns, parts.columns, strict=False)
        named = [f"{as_text(column.name)}: {value}" for column, value in values]
        texts = f" {PAIR_MARK} ".join(map(_unmarked, parts.texts))
        return f" {COLUMN_MARK} ".join([texts, *map(_unmarked, named)]).strip()

    def parts(self, text: str) -> Parts:
        """Takes apart what `joined` gave. An empty string is an input of empty fields."""
        if self.is_one_text:
            return Parts([text], [])
        words, *named = text.split(COLUMN_MARK)
        first, _, second = words.partition(PAIR_MARK)
        columns = [
            cell.strip()[len(_unmarked(f"{as_text(field.name)}:")) :].strip()
            for field, cell in zip_longest(self.columns, named, fillvalue="")
            if isinstance(field, ColumnField)
        ]
        return Parts([first.strip(), second.strip()] if self.is_pair else [first.strip()], columns)

    def words(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """Returns the inputs' texts alone, with no mark and no column."""
        marks = f"(?s){PAIR_MARK} ?| ?{COLUMN_MARK}.*"
        return texts if self.is_one_text else pc.replace_substring_regex(texts, marks, "")

    def as_read_by(self, model: "Inputs", name: str) -> Callable[[str], str]:
        """Returns what makes one of these an input of another study's model, named `name`."""
        places = {(c.name.casefold(), c.kind): place for place, c in enumerate(self.columns)}
        wanted = [(column.name.casefold(), column.kind) for column in model.columns]
        if model.is_pair > self.is_pair or not places.keys() >= set(wanted):
            raise InputError(
                f"{name} reads {model}, which this study does not. Give the same --pair and "
                "--columns as its study had."
            )

        def converted(text: str) -> str:
            sides, values = self.parts(text)
            sides = sides if model.is_pair else [" ".join(filter(None, sides))]
            parts = Parts(sides, [values[places[column]] for column in wanted])
            return sides[0] if model.is_one_text else model.of_parts(parts)

        return converted

    def text(self, values: Sequence[str], source: str, place: int | str) -> str:
        """Returns the text as a model gets it. `source` and `place` are for the error."""
        if len(text := self.joined(values)) > MAX_TEXT_CHARACTERS:
            raise InputError(
                f"{source}, {place_name(place)}: the text is over {MAX_TEXT_CHARACTERS:,} "
                "characters, the limit. Cut it or leave it out."
            )
        return text if text.isascii() else _HALF_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)


def _unmarked(value: str) -> str:
    return value.replace(PAIR_MARK, "||").replace(COLUMN_MARK, "|")


ONE_TEXT = Inputs.of_texts(["text"])


def as_text(value: Any) -> str:
    """Spells a value as trimmed text in NFC. Text is never read as a number or as missing."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(map(as_text, cells))


def words_of(value: Any, depth: int = 0) -> str:
    """Spells a value as a text. The words or sentences in a list are joined."""
    if not isinstance(value, list | dict):
        return as_text(value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return as_text(" ".join(value))
    if depth > MAX_DEPTH or isinstance(as_object(value), dict):
        raise NestedTextError(value)
    if all(isinstance(item, int | float) for item in value):
        return as_text(value)
    return " ".join(filter(None, (words_of(item, depth + 1) for item in value)))


def is_nested(value: Any) -> bool:
    try:
        words_of(value)
    except NestedTextError:
        return True
    return False


def as_object(value: Any) -> Any:
    """Parquet's maps are objects too, and so is a list such as ["a text", 5], by its places."""
    if not isinstance(value, list) or not value:
        return value
    if all(isinstance(item, tuple) and len(item) == 2 for item in value):
        return {as_text(key): inner for key, inner in value}
    has_words = any(isinstance(item, str) for item in value)
    if has_words and any(isinstance(item, int | float) for item in value):
        return {str(place): item for place, item in enumerate(value, start=1)}
    return value

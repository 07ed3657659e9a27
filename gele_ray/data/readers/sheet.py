"""The types that all readers of users' files share: `Reading` goes in, a `Sheet` comes out."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, get_args

import pyarrow as pa

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import place_name
from gele_ray.data.notes import Note
from gele_ray.task.inputs import ColumnKind, is_blank
from gele_ray.task.order import as_given

FORMATS = ("delimited", "json", "fasttext", "label-text", "lines")
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
DECIMAL_MARKS = {"point": ".", "comma": ","}
SAMPLE_ROWS = 2000

SheetRow = tuple[int | str, Sequence[Any]]  # where it is, for messages; its values


class EmptyFileError(InputError):
    """A file without rows. It is given the file's name."""

    def __str__(self) -> str:
        return f"{self.args[0]} is empty."


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The user's options for reading a file. Whatever is None is worked out from the file."""

    text: Sequence[str] = ()
    pair: Sequence[str] = ()  # two texts that are kept apart; they are then `text` too
    columns: Sequence[str] = ()  # beside the text, each as NAME or NAME:TYPE
    decimal: str | None = None  # where 1.234 leaves it open
    label: str | None = None
    label_separator: str | None = None  # between a cell's labels; "none" keeps every cell whole
    exact_labels: bool = False  # `Positive` and `positive` are two classes
    ordered: bool | Sequence[str] = False  # the classes from the lowest, or whether they tell it
    group: str | None = None
    slice: Sequence[str] = ()  # the columns by whose values the scores are shown
    date: str | None = None
    date_order: str | None = None  # where a date is three numbers: dmy, mdy or ymd
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    header: bool | None = None
    sheet: str | None = None
    classes: Collection[str] | None = None  # when predicting: the file need not have labels

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", self.text or self.pair)
        if self.decimal and self.decimal not in DECIMAL_MARKS.values():
            if self.decimal not in DECIMAL_MARKS:
                raise unknown("decimal mark", self.decimal, DECIMAL_MARKS)
            object.__setattr__(self, "decimal", DECIMAL_MARKS[self.decimal])
        if self.format not in (None, *FORMATS):
            raise unknown("format", self.format, FORMATS)
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(
                f"The separator must be one character or 'tab', not {self.separator!r}."
            )
        if self.label_separator in ("space", "tab"):
            object.__setattr__(
                self, "label_separator", " " if self.label_separator == "space" else "\t"
            )
        if self.label_separator == "":
            raise InputError("The label separator is empty. Give one such as , or | or space.")
        object.__setattr__(self, "ordered", as_given(self.ordered))
        if self.date_order not in (None, *DATE_ORDERS):
            raise unknown("date order", self.date_order, DATE_ORDERS)
        if self.quote not in (None, "double", "single", "none"):
            raise unknown("quote", self.quote, ("double", "single", "none"))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"Unknown encoding {self.encoding!r}. Try utf-8 or cp1252.") from None

    @property
    def column_names(self) -> list[str]:
        return [name_and_kind(part)[0] for given in self.columns for part in given.split(",")]


def name_and_kind(given: str) -> tuple[str, ColumnKind | None]:
    """Takes apart a column such as `zip:category`."""
    name, _, ending = given.rpartition(":")
    kinds = [kind for kind in get_args(ColumnKind) if name and kind == ending.strip()]
    return (name, kinds[0]) if kinds else (given, None)


@dataclass
class Sheet:
    """A table as it stands in a user's file, before its text and label columns are chosen."""

    name: str
    format: str  # in words
    columns: list[str]
    rows: Callable[[], Iterator[SheetRow]]
    notes: list[Note] = field(default_factory=list)
    schema: pa.Schema | None = None  # where the source has types
    batches: Callable[[], Iterable[pa.RecordBatch | pa.Table]] | None = None  # the same rows
    separator: str | None = None  # where a text without quotes can spill into the next columns
    text_among: Sequence[int] = ()  # where the format says which columns can be the text
    label: int | None = None  # where the reader has worked out the labels
    of_members: bool = False  # its rows are from the files of several labellers
    of_examples: bool = False  # each list of examples became rows, which share its other values

    @property
    def is_spreadsheet(self) -> bool:
        return "spreadsheet, sheet" in self.format

    def sample(self) -> list[Sequence[Any]]:
        filled = (values for _, values in self.rows() if not is_blank(values))
        return list(islice(filled, SAMPLE_ROWS))

    def places(self) -> dict[str, int]:
        """Maps the columns' names, in lower case, to their places."""
        return {title.strip().lower(): place for place, title in enumerate(self.columns)}

    def has_column(self, given: str) -> bool:
        """Whether a column has this name, in any case, or this number."""
        named = any(title.strip().casefold() == given.strip().casefold() for title in self.columns)
        return named or (given.isdecimal() and 1 <= int(given) <= len(self.columns))

    def error(self, where: int | str, problem: str) -> InputError:
        return InputError(f"{self.name}, {place_name(where)}: {problem}")

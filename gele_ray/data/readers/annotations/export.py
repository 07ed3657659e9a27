"""The types that the readers of annotation tools share: an `Export` yields a `Vote` per answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_name
from gele_ray.data.readers.columns import Columns
from gele_ray.data.readers.sheet import Sheet

Choice = frozenset[str]  # the labels that were chosen, out of all
Answers = dict[str, bool]  # yes or no, for only those labels that were asked about


class Skipped(NamedTuple):
    """An entry that gives no label."""

    reason: str  # follows a count of entries, as in "2 annotations marked as cancelled"
    noun: str = "annotation"


class Vote(NamedTuple):
    """What one labeller said of one text."""

    where: int | str
    said: Choice | Answers | Skipped
    about: str | None = None  # equal in the rows of one text; None where each text has one row
    labeller: str = ""  # where it is known, a later vote replaces this labeller's earlier one
    time: float = 0  # of votes with the same time, the one further down is the later


@dataclass(frozen=True)
class Export:
    """A sheet that was recognised as a tool's export."""

    tool: str
    # From the columns of the text, gives the name of the question and the votes on it.
    votes: Callable[[Columns], tuple[str, Iterator[Vote]]]
    text_among: Sequence[int] = ()


def places(sheet: Sheet) -> dict[str, int]:
    """Maps the columns' names, in lower case, to their places."""
    return {title.strip().lower(): place for place, title in enumerate(sheet.columns)}


def row_error(sheet: Sheet, where: int | str, problem: str) -> InputError:
    return InputError(f"{sheet.name}, {place_name(where)}: {problem}")


def objects(value: Any) -> list[dict[str, Any]]:
    """Returns the objects in a list, and none for any other value."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

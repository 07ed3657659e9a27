"""Finds how a sheet gives its labels: one to a row, or several in one of the usual forms."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from gele_ray.data.readers.columns import Columns
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.data.spellings import label_key
from gele_ray.task.inputs import as_text
from gele_ray.task.tasks import Task

_SEPARATORS = ",;|#"
YES, NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n", ""}
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}\\u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|.)")


class SeveralLabelsError(Exception):
    """A sheet that was being read as single-label has a row with several."""


@dataclass(frozen=True)
class LabelForm:
    described: str  # how a row holds several labels; empty if it holds one
    read: Callable[[Sequence[Any]], str | list[str]]  # from a row's values; see `Record.label`


def expects_one_label(reading: Reading, task: Task | None) -> bool:
    """Whether a row has one label, unless the sheet shows otherwise. `task` is train's."""
    return reading.label_separator in (None, "none") and (task is None or task.classes_compete)


def label_form(sheet: Sheet, columns: Columns, reading: Reading, task: Task | None) -> LabelForm:
    """Returns the form that the user's options and train's task lead one to expect."""
    place, separator = columns.label, reading.label_separator
    assert place is not None
    if columns.indicators:
        return _indicator_columns(sheet, columns.indicators)
    if expects_one_label(reading, task):
        return _one_label(place, keep_whole=separator == "none")
    if separator and separator != "none":
        return _several(
            f"{separator!r} between them", lambda row: _separated(row[place], separator)
        )
    return form_of_lists(sheet, place)


def form_of_lists(sheet: Sheet, place: int) -> LabelForm:
    """For a column whose cells list the labels, or have a 0 or a 1 for each."""
    lists = []
    with suppress(ValueError):  # raised again when the row is read, where its line is known
        lists = [items for row in sheet.sample() if (items := list_in(row[place])) is not None]
    if lists and are_indicators(lists):
        names = list(map(str, range(len(lists[0]))))
        return _several(
            "0/1 vectors, whose places are the labels",
            lambda row: marked(marks, names) if (marks := list_in(row[place])) else None,
        )
    return _several("lists", lambda row: _listed(row[place]))


def _indicator_columns(sheet: Sheet, places: Sequence[int]) -> LabelForm:
    names = [sheet.columns[place] for place in places]
    sample = sheet.sample()
    # In a column that writes its zeros, a blank is a missing answer and not a no.
    explicit = [p for p in places if {as_text(row[p]).lower() for row in sample} & NO - {""}]

    def read(row: Sequence[Any]) -> list[str] | None:
        labels = marked([row[place] for place in places], names)
        return labels if all(as_text(row[place]) for place in explicit) else None

    return _several("0/1 columns", read)


def _several(form: str, read: Callable[[Sequence[Any]], list[str] | None]) -> LabelForm:
    def cleaned(row: Sequence[Any]) -> str | list[str]:
        labels = read(row)
        return "" if labels is None else sorted(set(filter(None, map(_spelt, labels))))

    return LabelForm(f"several to a text, with {form}", cleaned)


def _one_label(place: int, keep_whole: bool) -> LabelForm:
    def label(cell: Any) -> str:
        if (isinstance(cell, list) or not keep_whole) and len(list_in(cell) or ()) > 1:
            raise SeveralLabelsError
        return _spelt(next(iter(cell), None) if isinstance(cell, list) else cell)

    known = cache(label)  # most files repeat a few strings
    return LabelForm("", lambda row: (known if isinstance(row[place], str) else label)(row[place]))


def _separated(value: Any, separator: str) -> list[str] | None:
    if value is None:
        return None
    listed = list_in(value)
    return as_text(value).split(separator) if listed is None else listed


def _listed(value: Any) -> list[str] | None:
    if (listed := list_in(value)) is not None:
        return listed
    return [text] if (text := as_text(value)) else None


def _spelt(label: Any) -> str:
    return as_text(label).encode(errors="replace").decode()


def refuse_joined_labels(sheet: Sheet, first_seen: Mapping[str, int | str], exact: bool) -> None:
    """Refuses a label such as "a, b" where "a" and "b" are labels too: it may be one or two."""
    key: Callable[[str], str] = str if exact else label_key
    known = set(map(key, first_seen))
    for label, where in first_seen.items():
        parts = [key(part.strip()) for part in re.split(f"[{_SEPARATORS}]", label)]
        if len(parts) > 1 and all(part and part in known for part in parts):
            mark = next(mark for mark in _SEPARATORS if mark in label)
            raise sheet.error(
                where,
                f"{label[:80]!r} looks like several labels. For multi-label data give "
                f"--label-separator '{mark}'; to keep it as one label, give "
                "--label-separator none.",
            )


def list_in(value: Any) -> list[str] | None:
    """Returns the items of a list, or of a text that spells one as JSON, Python or numpy would."""
    if isinstance(value, list):
        if any(isinstance(item, list | dict) for item in value):
            raise ValueError(
                f"{as_text(value)[:40]} is not a list of labels. Labels on spans are not read"
            )
        return list(map(as_text, value))
    text = as_text(value)
    if text[:1] + text[-1:] not in ("[]", "{}", "()") or (text[0] != "[" and text[1] not in "'\""):
        return None
    if not re.sub(_QUOTED, "", inner := text[1:-1]).strip(", \n"):
        return [as_text(_unescaped(a or b)) for a, b in re.findall(_QUOTED, inner)]
    is_numpy = re.fullmatch(r"[\d.\s]+", inner)
    return [item.strip() for item in (inner.split() if is_numpy else inner.split(","))]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2:
            return escape[0][1]
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return _ESCAPE.sub(character, text)


def are_indicators(lists: Sequence[list[str]]) -> bool:
    """Whether these are vectors such as [0, 1, 1], and not lists of the labels "0" and "1"."""
    values = {item.lower().rstrip(".") for items in lists for item in items}
    same_length = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
    return same_length and values <= {"0", "1", "0.0", "1.0", "true", "false"}


def marked(values: Sequence[Any], names: Sequence[str]) -> list[str]:
    """Returns the names whose value says yes. Raises ValueError for one that says neither."""
    said = [as_text(value).lower().rstrip(".") for value in values]
    if len(said) != len(names):
        raise ValueError(f"it has {len(said)} marks where {len(names)} were expected")
    for name, word in zip(names, said, strict=True):
        if word not in YES | NO:
            raise ValueError(f"label {name!r} is marked {word[:30]!r}, which is neither 0 nor 1")
    return [name for name, word in zip(names, said, strict=True) if word in YES]

"""Reads doccano's exports: a list of labels in JSON, or labels joined by `#` in CSV.

Its download has a file for each member of the project. Their rows are votes on the same texts.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from gele_ray.common.units import place_name
from gele_ray.data.readers.annotations.export import Export, Skipped, Vote, places, row_error
from gele_ray.data.readers.columns import Columns
from gele_ray.data.readers.label_lists import list_in
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow, as_text
from gele_ray.data.spellings import wording

MEMBER_SUFFIXES = {".csv", ".json", ".jsonl"}
_LAYOUTS = ({"id", "text", "label", "comments"}, {"id", "data", "label"})  # newer, and older
_WITHOUT_COMMENTS = {"id", "text", "label"}  # between those two, and also many a plain table


def joined_members(name: str, files: Iterable[Sheet]) -> Sheet | None:
    """Returns one sheet with the rows of every member's file, or None for any other files."""
    members = []
    for file in files:
        if not _has_layout(file) and not places(file).keys() >= _WITHOUT_COMMENTS:
            return None
        members.append(file)
    if not members:
        return None
    if not all(map(_has_layout, members)):
        first, *others = (set(_examples(member)) for member in members)
        if not others or any(examples != first for examples in others):
            return None
    titles: dict[str, str] = {}
    for member in members:
        for key, place in places(member).items():
            titles.setdefault(key, member.columns[place])

    def rows() -> Iterator[SheetRow]:
        for member in members:
            order = list(map(places(member).get, titles))
            for where, values in member.rows():
                row = [None if place is None else values[place] for place in order]
                yield f"{member.name} {place_name(where)}", row

    form = f"a file for each member: {members[0].format}"
    notes = [note for member in members for note in member.notes]
    return Sheet(name, form, list(titles.values()), rows, notes, of_members=True)


def recognise(sheet: Sheet, reading: Reading) -> Export | None:
    place = places(sheet)
    if not (sheet.of_members or _has_layout(sheet)):
        return None
    label, separator = place["label"], reading.label_separator
    if reading.label and reading.label.strip().lower() not in ("label", str(label + 1)):
        return None
    cells = {as_text(row[label]) for _, row in sheet.rows() if not isinstance(row[label], list)}
    joined = {cell for cell in cells if "#" in cell[1:-1]}
    is_joined = bool(joined) and all(map(_is_joined, joined))
    is_plain = reading.label or separator or not (is_joined or _has_lists(sheet))
    if is_plain and not (sheet.of_members or _repeats_examples(sheet)):
        return None

    def votes(columns: Columns) -> Iterator[Vote]:
        for where, row in sheet.rows():
            try:
                labels = _labels(row[label], separator, is_joined)
            except ValueError as error:
                raise row_error(sheet, where, f"{error}.") from None
            if labels or columns.text_of(row):
                # An export holds the texts that nobody has seen yet, and they look the same.
                said = frozenset(labels) or Skipped("with an empty 'label'", "row")
                yield Vote(where, said, _example(row[place["id"]], columns.text_of(row)))

    return Export("doccano's export", lambda columns: ("label", votes(columns)), [_text(sheet)])


def _has_layout(sheet: Sheet) -> bool:
    return any(layout <= places(sheet).keys() for layout in _LAYOUTS)


def _text(sheet: Sheet) -> int:
    place = places(sheet)
    return place["text" if "text" in place else "data"]


def _example(number: Any, text: str) -> str:
    """Returns a text that is equal in all members' rows on one example. Two projects share ids."""
    return f"{as_text(number).removesuffix('.0')} {wording(text)}"


def _examples(sheet: Sheet) -> list[int]:
    """Returns a hash of each row's id and text."""
    number, text = places(sheet)["id"], _text(sheet)
    pairs = ((as_text(row[number]), as_text(row[text])) for _, row in sheet.rows())
    return [hash(_example(*pair)) for pair in pairs if all(pair)]


def _repeats_examples(sheet: Sheet) -> bool:
    """Whether this is several members' files, which somebody has joined into one."""
    examples = _examples(sheet) if "Comments" in sheet.columns else []
    return len(set(examples)) < len(examples)


def _has_lists(sheet: Sheet) -> bool:
    """A list of comments under this very name is all that tells it from any other JSON."""
    place, sample = places(sheet), sheet.sample()
    has_labels = any(isinstance(row[place["label"]], list) for row in sample)
    return (
        has_labels
        and "Comments" in sheet.columns
        and isinstance(sample[0][place["comments"]], list)
    )


def _is_joined(cell: str) -> bool:
    """Whether a cell is as doccano joins labels: sorted, and with no space beside a `#`."""
    parts = list(filter(None, cell.split("#")))
    return parts == sorted(map(str.strip, parts))


def _labels(value: Any, separator: str | None, is_joined: bool) -> list[str]:
    if isinstance(value, list):
        return list_in(value) or []
    cell = as_text(value)
    if separator in (None, "#") and is_joined and "#" in cell[1:-1]:  # "C#" is one label
        if "" in cell.split("#"):
            raise ValueError(f"a # in {cell[:40]!r} may be part of a label. Export JSONL instead")
        return cell.split("#")
    parts = [cell] if separator in (None, "none") else cell.split(separator)
    return list(filter(None, map(str.strip, parts)))

"""Tells the titles above a table from rows that stand above its header."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from gele_ray.common.errors import InputError
from gele_ray.data.readers.columns import repeats

Cells = tuple[int, list[str]]  # a line's number, and its cells


def count_titles(name: str, above: Sequence[Cells], body: Sequence[Cells], start: int) -> int:
    """Counts the titles among the lines `above` the table that starts on line `start`.

    The titles end at a line that is built like the rows of the `body` and has one of their labels.
    A line that has only one of these two marks could be either, and is refused.
    """
    if not above:
        return 0
    below, everywhere = _columns(body or above), _columns([*above, *body])
    kinds = [set(map(_kind, column)) for column in below]
    are_short = not any("sentence" in own for own in kinds)
    labels = [
        {*own, *(value for value, rows in Counter(column).items() if rows > 2)}
        if repeats(column)
        else set()
        for own, column in zip(below, everywhere, strict=False)
    ]
    for place, (line, cells) in enumerate(above):
        filled = {i: cell.strip() for i, cell in enumerate(cells[: len(below)]) if cell.strip()}
        if len(filled) < 2:
            continue
        is_alike = all(_kind(cell) in kinds[i] for i, cell in filled.items())
        if is_alike and any(cell in labels[i] for i, cell in filled.items()):
            return place
        has_label = any(cell in own for cell in filled.values() for own in labels)
        has_text = "sentence" in map(_kind, filled.values())
        is_whole = len(filled) == len(below)
        if (is_alike and (has_text or are_short)) or (has_label and (has_text or is_whole)):
            raise InputError(
                f"{name}, line {line}: {', '.join(filled.values())[:60]!r} could be a title, or a "
                f"row of the table that starts on line {start}. Delete it, or put the header first."
            )
    return len(above)


def _columns(rows: Sequence[Cells]) -> list[list[str]]:
    columns = zip_longest(*(cells for _, cells in rows), fillvalue="")
    return [list(filter(None, map(str.strip, column))) for column in columns]


def _kind(cell: str) -> str:
    if not any(map(str.isalpha, cell)):
        return "number"  # or a date
    without_spaces = sum(character > "\u0e00" for character in cell[:100])
    return "sentence" if len(cell.split()) > 2 or without_spaces > 6 else "name"

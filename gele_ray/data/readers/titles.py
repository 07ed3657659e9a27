"""Tells the titles above a table from rows that stand above its header."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest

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
    labels = [_labels(*column) for column in zip(below, everywhere, strict=False)]
    kinds = [{_kind(cell, bool(labels[i])) for cell in own} for i, own in enumerate(below)]
    are_short = not any(map(_is_sentence, chain(*below)))
    for place, (line, cells) in enumerate(above):
        filled = {i: cell.strip() for i, cell in enumerate(cells[: len(below)]) if cell.strip()}
        if len(filled) < 2 or cells[0].startswith("# "):
            continue
        in_place = {i for i, cell in filled.items() if cell.lower() in labels[i]}
        is_alike = all(
            i in in_place or _kind(cell, bool(labels[i])) in kinds[i] for i, cell in filled.items()
        )
        if is_alike and in_place:
            return place
        has_label = any(cell.lower() in own for cell in filled.values() for own in labels)
        has_text, is_whole = any(map(_is_sentence, filled.values())), len(filled) == len(below)
        if (is_alike and (has_text or are_short)) or (has_label and (has_text or is_whole)):
            raise InputError(
                f"{name}, line {line}: {', '.join(filled.values())[:60]!r} could be a title, or a "
                f"row of the table that starts on line {start}. Delete it, or put the header first."
            )
    return len(above)


def _columns(rows: Sequence[Cells]) -> list[list[str]]:
    columns = zip_longest(*(cells for _, cells in rows), fillvalue="")
    return [list(filter(None, map(str.strip, column))) for column in columns]


def _labels(below: list[str], everywhere: list[str]) -> set[str]:
    """Returns a column's values if they repeat. Sorting may have put a whole class above."""
    common = [value for value, rows in Counter(everywhere).items() if rows > 2]
    return {value.lower() for value in (*below, *common)} if repeats(everywhere) else set()


def _kind(cell: str, is_label: bool) -> str:
    if not any(map(str.isalpha, cell)):
        return "number"  # or a date
    kind = "sentence" if _is_sentence(cell) else "name"
    return f"capitalised {kind}" if is_label and cell[0].isupper() else kind


def _is_sentence(cell: str) -> bool:
    without_spaces = sum(character > "\u0e00" for character in cell[:100])
    return len(cell.split()) > 2 or without_spaces > 6

"""Finds the header, if any, in a grid of cells that may have titles above it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from gele_ray.common.errors import InputError
from gele_ray.data.readers.columns import LABEL_NAMES, TEXT_NAMES, plain_name, repeats
from gele_ray.data.readers.sheet import SAMPLE_ROWS, EmptyFileError, Reading, Sheet
from gele_ray.data.readers.titles import Cells, count_titles

HEADER_WITHIN_ROWS = 30
_SPELLINGS = (str, str.strip, str.lower, str.upper, str.capitalize, str.title)


def sheet_of_grid(
    name: str, form: str, grid: Callable[[], Iterator[Cells]], reading: Reading, separator: str
) -> Sheet:
    """Makes a sheet of the rows without titles and headers, and refuses one that does not fit."""
    sample = list(islice(((n, cells) for n, cells in grid() if _filled(cells)), SAMPLE_ROWS))
    if not sample:
        raise EmptyFileError(name)
    start, has_header = _find_start(sample, reading)
    start_line, first = sample[start]
    top = count_titles(name, sample[:start], sample[start + has_header :], start_line)
    first_line, body = sample[top][0], [cells for _, cells in sample[top:]]
    usual = Counter(map(len, body)).most_common(1)[0][0]
    most = len(first) if has_header else usual
    width = min(max(map(_used, body)), most)
    if width < most:  # spreadsheets add empty columns on the right, but a later row may use them
        width = min(max(_used(cells) for line, cells in grid() if line >= first_line), most)
    titles = [cell.strip() if has_header else "" for cell in first[:width]] + [""] * width
    columns = [title or f"column_{i}" for i, title in enumerate(titles[:width], start=1)]
    header = _names(first) if has_header else []
    spellings = _SPELLINGS if width > 1 else [str]  # alone, "Text" may be a text
    openings = {spelt(title) for title in first for spelt in spellings} if has_header else set()

    def rows() -> Iterator[Cells]:
        for line, cells in grid():
            if line < first_line:
                continue
            if cells and cells[0] in openings:  # files joined by `cat` repeat their header
                if _names(cells) == header:
                    continue
                if sorted(_names(cells)) == sorted(header):
                    raise InputError(
                        f"{name}, line {line}: a header with the columns of line {start_line} in "
                        "another order. Give all rows one order."
                    )
            if not "".join(cells).strip():
                if len(cells) > 1 or width == 1:
                    yield line, [""] * width
            elif len(cells) < width or "".join(cells[width:]).strip():
                spare = (
                    "; a text with the separator in it needs quotes" if len(cells) > width else ""
                )
                raise InputError(
                    f"{name}, line {line}: {max(_used(cells), min(len(cells), width - 1))} fields "
                    f"where {width} were expected{spare}."
                )
            else:
                yield line, cells[:width]

    notes = [f"{name}: skipped what stands above line {first_line} as a title."] if top else []
    if top < start:
        notes.append(f"{name}: its header is on line {start_line}. Rows above it were read too.")
    form += ", with a header" if has_header else ", no header"
    return Sheet(name, form, columns, rows, notes, separator=separator)


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells[: _used(cells)]]


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell and not cell.isspace())


def _used(cells: Sequence[str]) -> int:
    used = len(cells)
    while used and not cells[used - 1].strip():
        used -= 1
    return used


def _find_start(sample: list[Cells], reading: Reading) -> tuple[int, bool]:
    """Returns the place in the sample of the header or the first row, and which it is."""
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    named = (*reading.text, reading.label, *(reading.label or "").split(","))
    given = [name for name in named if name and not name.isdigit()]
    known = {*TEXT_NAMES, *LABEL_NAMES, *map(plain_name, given)}

    def names_in(place: int) -> int:
        """Counts known column names. A label such as "question" recurs below; a name does not."""
        below = [row for row in rows[place + 1 :] if row != rows[place]]
        return sum(
            plain_name(cell) in known and not any(row[i : i + 1] == [cell] for row in below)
            for i, cell in enumerate(rows[place])
        )

    top = range(min(len(rows), HEADER_WITHIN_ROWS))
    if reading.header is not False:
        for place in top:
            if names_in(place) >= 2:
                return place, True
        if len(rows[0]) == 1 and plain_name(rows[0][0]) in TEXT_NAMES:
            return 0, True
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    full = next(
        (place for place in top if len(rows[place]) >= usual and _filled(rows[place]) > 1), 0
    )
    if reading.header or (reading.header is None and _heads(rows[full:], names_in(full))):
        # Of a header in two rows, the second names the columns.
        second = full + 1 < len(rows) and names_in(full + 1) and _heads(rows[full + 1 :], 1)
        return full + bool(second), True
    for place in range(len(top), len(rows)) if reading.header is None else ():
        # Sorting or shuffling a file moves its header among the rows.
        is_short = all(len(cell) <= 40 for cell in rows[place])
        if is_short and sum(plain_name(cell) in known for cell in rows[place]) >= 2:
            if names_in(place) >= 2 and _heads([rows[place], *rows[:place]], 1):
                return place, True
            break
    return next((place for place in top if len(rows[place]) >= usual), 0), False


def _heads(rows: list[list[str]], known_names: int) -> bool:
    """Whether the first row is short names that do not belong among the values below them."""
    first, below = rows[0], [row for row in rows[1:] if len(row) >= len(rows[0]) and row != rows[0]]
    columns = list(zip(*below, strict=False))
    if any(len(cell) > 40 or len(cell.split()) > 4 or _is_number(cell) for cell in first):
        return False
    pairs = [(cell, column) for cell, column in zip(first, columns, strict=False) if cell]
    if any(cell in column for cell, column in pairs):
        return False
    if any(cell[0] not in "[{" and all(map(_is_list_or_object, c)) for cell, c in pairs):
        return True
    return known_names > 0 or any(repeats(c) or all(map(_is_number, c)) for _, c in pairs)


def _is_list_or_object(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def _is_number(cell: str) -> bool:
    return cell.lstrip("-").replace(".", "", 1).isdigit()

"""Reads grids of cells: CSV, TSV and their kin, and spreadsheets, with any titles and header.

Python's `csv` parses them, because messages name a row's line and a title may have any number of
fields; Arrow, polars and DuckDB give no line numbers. The sniffers of clevercsv and DuckDB are not
used, because they fit a dialect to a damaged file where we must refuse it.
"""

import codecs
import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from gele_ray.common.errors import InputError, unknown
from gele_ray.data.notes import Note
from gele_ray.data.readers.columns import LABEL_NAMES, TEXT_NAMES, plain_name, repeats
from gele_ray.data.readers.decoding import numbered_lines
from gele_ray.data.readers.sheet import SAMPLE_ROWS, EmptyFileError, Reading, Sheet
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS

# On a tie the earlier wins, as it is less often part of a text.
SEPARATORS = {"\t": "tab", "|": "bar", ";": "semicolon", ",": "comma"}
_QUOTINGS: dict[str, dict[str, Any]] = {
    "double": {"quotechar": '"'},
    "backslash-escaped double": {"quotechar": '"', "escapechar": "\\", "doublequote": False},
    "single": {"quotechar": "'"},
    "none": {"quoting": csv.QUOTE_NONE},
}
HEADER_WITHIN_ROWS = 30
_SPELLINGS = (str, str.strip, str.lower, str.upper, str.capitalize, str.title)
Cells = tuple[int, list[str]]  # a line's number, and its cells


def csv_rows(lines: Iterable[str], name: str, separator: str, quoting: str) -> Iterator[Cells]:
    """Yields the cells of each row, with the number of the line on which it starts."""
    csv.field_size_limit(MAX_TEXT_CHARACTERS + 1)
    options = {"skipinitialspace": True, "strict": True, **_QUOTINGS[quoting]}
    reader, line = csv.reader(lines, delimiter=separator, **options), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f"a quote is left open or is not doubled ({error}). Is the file cut short?"
        if "limit" in str(error):
            problem = f"a text is over {MAX_TEXT_CHARACTERS:,} characters, or a quote is open."
        raise InputError(f"{name}, line {line}: {problem}") from None


def find_separator(sample: list[str]) -> tuple[str | None, float]:
    """Returns the separator that cuts most rows into equally many fields, and those rows' share."""
    csv.field_size_limit(MAX_TEXT_CHARACTERS + 1)
    if sample[0].startswith("sep=") and sample[0][4:5] in SEPARATORS:  # Excel's hint
        return sample[0][4], 1.0
    best, best_share = None, 0.0
    for separator, quoting in product(SEPARATORS, _QUOTINGS.values()):
        rows = []
        with suppress(csv.Error):
            for row in csv.reader(sample, delimiter=separator, skipinitialspace=True, **quoting):
                rows.append(row)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        total = widths.total()
        del widths[1]
        if widths and (share := max(widths.values()) / total) > best_share:
            best, best_share = separator, share
    return best, best_share


def read_delimited(
    path: Path, name: str, encoding: str, separator: str, sample: list[str], reading: Reading
) -> Sheet:
    """Reads the file with the first quoting under which all of it is regular."""

    def attempt(quoting: str) -> tuple[Sheet, int]:
        """Returns the sheet, and the line of the first row that goes on over several, or 0."""

        def grid() -> Iterator[Cells]:
            lines = (line for _, line in numbered_lines(path, encoding))
            rows = csv_rows(lines, name, separator, quoting)
            return islice(rows, sample[0].startswith("sep="), None)

        form = f"{SEPARATORS.get(separator, repr(separator))}-separated, quotes: {quoting}"
        sheet, long_row = _sheet_of_grid(name, form, grid, reading, separator), 0
        for line, values in sheet.rows():
            if not long_row and ("\n" in (row := "".join(values)) or "\r" in row):
                long_row = int(line)
        return sheet, long_row

    errors = []
    quotings = [reading.quote] if reading.quote else _plausible_quotings(sample, separator)
    for quoting in quotings:
        try:
            sheet, long_row = attempt(quoting)
            break
        except InputError as error:
            errors.append(error)
    else:
        raise errors[0]
    # Two stray quotes in a file without quoting would swallow the rows between them.
    if not long_row or "none" not in quotings or len(sheet.columns) == 1:
        return sheet
    try:
        attempt("none")
    except InputError:
        return sheet
    raise InputError(
        f"{name}, line {long_row + 1}: this could be a row, or part of a quoted text above it. "
        "Say which with --quote none or --quote double."
    )


def plain_table(path: Path) -> pa.Table | None:
    """Reads a file at Arrow's speed, if it is UTF-8 with a header and then one row to each line.

    The cells are text. It is None for any other file, which `read_delimited` reads or refuses.
    """
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return None
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if b"\0" in content or codecs.BOM_UTF8 in content:
        return None
    sample = [line.decode(errors="replace") for line in islice(BytesIO(content), SAMPLE_ROWS)]
    separator = find_separator(sample)[0] if sample else None
    if not separator or _plausible_quotings(sample, separator)[0] != "double":
        return None
    # Arrow reads on past a stray quote, and past a line's end within quotes.
    cell = rf'([^"\r\n{separator}]*|"([^"\r\n]|"")*")'
    regular = rf"\A({cell}([{separator}]|\r?\n))*{cell}\z"
    if not pc.match_substring_regex(pa.scalar(content, pa.large_binary()), regular).as_py():
        return None
    try:
        titles = next(csv.reader(sample, delimiter=separator))
        table = arrow_csv.read_csv(
            BytesIO(content),
            parse_options=arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            convert_options=arrow_csv.ConvertOptions(column_types=dict.fromkeys(titles, "string")),
        )
    except (csv.Error, pa.ArrowException, UnicodeError):
        return None
    openings = _names(pc.unique(table[0]).to_pylist())
    repeats_header = any(map(set(_names(titles)).__contains__, filter(None, openings)))
    return None if repeats_header else table


def _plausible_quotings(sample: list[str], separator: str) -> list[str]:
    """Lists the quotings to try, the likeliest first."""
    rows = [[field.strip() for field in line.split(separator)] for line in sample]

    def quoted(mark: str) -> list[list[str]]:
        found = ([f for f in row if len(f) > 1 and f[0] == f[-1] == mark] for row in rows)
        return list(filter(None, found))

    escaped = ["backslash-escaped double"] if any('\\"' in line for line in sample) else []
    if len(quoted('"')) > 0.3 * len(rows):  # then a quote that does not close is damage, not text
        return ["double", *escaped]
    single = quoted("'")
    if len(single) > 0.3 * len(rows) or any("''" in f[1:-1] for row in single for f in row):
        return ["single", "double", "none"]
    return ["double", "none", *escaped, "single"]


def read_excel(path: Path, name: str, reading: Reading) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise unknown("sheet", reading.sheet, book.sheet_names, name)
        pages = {
            title: book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            for title in ([reading.sheet] if reading.sheet else book.sheet_names)
        }
        filled = {
            title: page.to_arrow()
            for title, page in pages.items()
            if page.height and page.width and (reading.sheet or page.visible == "visible")
        }
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a spreadsheet: {reason}") from None
    if not filled:
        raise EmptyFileError(name)
    if len(wide := [title for title, cells in filled.items() if cells.num_columns > 1]) == 1:
        filled = {wide[0]: filled[wide[0]]}  # the others are notes
    if len(filled) > 1:
        raise InputError(f"{name} has data on several sheets: {', '.join(filled)}. Give --sheet.")
    ((title, cells),) = filled.items()

    def grid() -> Iterator[Cells]:
        rows = zip(*(column.to_pylist() for column in cells.columns), strict=True)
        return ((line, [cell or "" for cell in row]) for line, row in enumerate(rows, start=1))

    return _sheet_of_grid(name, f"spreadsheet, sheet {title!r}", grid, reading, ",")


def _sheet_of_grid(
    name: str, form: str, grid: Callable[[], Iterator[Cells]], reading: Reading, separator: str
) -> Sheet:
    """Makes a sheet of the rows without titles and headers, and refuses one that does not fit."""
    sample = list(islice(((n, cells) for n, cells in grid() if _filled(cells)), SAMPLE_ROWS))
    if not sample:
        raise EmptyFileError(name)
    start, has_header = _find_start(sample, reading)
    start_line, first = sample[start]
    top = _count_titles(name, sample[:start], sample[start + has_header :], start_line)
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

    notes = [Note.of("title_skipped", file=name, line=first_line)] if top else []
    if top < start:
        notes.append(Note.of("rows_above_header", file=name, line=start_line))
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
    named = (*reading.text, *reading.column_names, reading.label, *(reading.label or "").split(","))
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


def _count_titles(name: str, above: Sequence[Cells], body: Sequence[Cells], start: int) -> int:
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

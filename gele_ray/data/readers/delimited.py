"""Reads CSV, TSV and their kin, and finds their separator and quoting.

Python's `csv` parses them, because messages name a row's line and a title may have any number of
fields; Arrow, polars and DuckDB give no line numbers. The sniffers of clevercsv and DuckDB are not
used, because they fit a dialect to a damaged file where we must refuse it.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.data.readers.header import sheet_of_grid
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.data.readers.text import numbered_lines
from gele_ray.data.readers.titles import Cells
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS

# On a tie the earlier wins, as it is less often part of a text.
SEPARATORS = {"\t": "tab", "|": "bar", ";": "semicolon", ",": "comma"}
_QUOTINGS: dict[str, dict[str, Any]] = {
    "double": {"quotechar": '"'},
    "backslash-escaped double": {"quotechar": '"', "escapechar": "\\", "doublequote": False},
    "single": {"quotechar": "'"},
    "none": {"quoting": csv.QUOTE_NONE},
}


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
        sheet, long_row = sheet_of_grid(name, form, grid, reading, separator), 0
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

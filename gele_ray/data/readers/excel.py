"""Reads spreadsheets: xlsx, xls and ods."""

from collections.abc import Iterator
from pathlib import Path

from gele_ray.common.errors import InputError, unknown
from gele_ray.data.readers.header import sheet_of_grid
from gele_ray.data.readers.sheet import EmptyFileError, Reading, Sheet
from gele_ray.data.readers.titles import Cells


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

    return sheet_of_grid(name, f"spreadsheet, sheet {title!r}", grid, reading, ",")

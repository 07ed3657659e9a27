"""Writes a table in every format."""

from collections.abc import Callable
from functools import partial

from gele_ray.report.formats.latex import to_latex
from gele_ray.report.formats.spreadsheet import to_csv
from gele_ray.report.formats.table import Table
from gele_ray.report.formats.text import to_markdown
from gele_ray.store.folder import Folder


def write_table(table: Table | None, folder: Folder, name: str) -> None:
    """None removes the table's files: those of an earlier state would pass for current."""
    label = name.rpartition("/")[2]
    formats: dict[str, Callable[[Table], str]] = {
        "md": to_markdown,
        "tex": partial(to_latex, label=label),
        "csv": to_csv,
    }
    for suffix, write in formats.items():
        if table is None:
            folder.remove(f"{name}.{suffix}")
        else:
            folder.write(f"{name}.{suffix}", write(table).encode())

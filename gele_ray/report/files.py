"""Writes a table in every format."""

from gele_ray.report.latex import to_latex
from gele_ray.report.spreadsheet import to_csv
from gele_ray.report.table import Table
from gele_ray.report.text import to_markdown
from gele_ray.store.folder import Folder


def write_table(table: Table, folder: Folder, name: str) -> None:
    label = name.rpartition("/")[2]
    formats = {"md": to_markdown(table), "tex": to_latex(table, label), "csv": to_csv(table)}
    for suffix, content in formats.items():
        folder.write(f"{name}.{suffix}", content.encode())

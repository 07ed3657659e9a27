"""Writes a table in every format."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from gele_ray.common.hashing import digest
from gele_ray.report.formats.latex import to_latex
from gele_ray.report.formats.spreadsheet import to_csv
from gele_ray.report.formats.table import Table
from gele_ray.report.formats.text import to_markdown
from gele_ray.store.folder import Folder


def table_files(table: Table | None, name: str, study: str = "") -> dict[str, bytes | None]:
    """Returns each format's content by file name; None if there is no table."""
    label = re.sub(r"[^A-Za-z0-9_-]", "-", study)
    if label != study:
        label += f"-{digest(study)[:6]}"  # two studies must not share a label
    formats: dict[str, Callable[[Table], str]] = {
        "md": to_markdown,
        "tex": partial(to_latex, label=f"{label}:{name.rpartition('/')[2]}".lstrip(":")),
        "csv": to_csv,
    }
    return {
        f"{name}.{end}": write(table).encode() if table else None for end, write in formats.items()
    }


def write_files(files: Mapping[str, bytes | None], folder: Folder) -> None:
    """Writes the files. A content of None removes the file, so that no outdated one stays."""
    for name, content in files.items():
        if content is None:
            folder.remove(name)
        else:
            folder.write(name, content)

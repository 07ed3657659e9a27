"""Makes every table and figure of the papers that the stored results allow."""

import argparse
import shlex
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # so that it runs by its path

from matplotlib.figure import Figure

from analysis import (
    cross_context_tables,
    cross_context_tests,
    gele_cases,
    gele_figures,
    gele_tables,
)
from analysis.layout import Studies
from gele_ray.cli.main import guarded
from gele_ray.report.figures import canvas
from gele_ray.report.formats.files import table_files, write_files
from gele_ray.report.formats.table import Table
from gele_ray.results.lookup import open_results, scales_of
from gele_ray.store.folder import Folder

LAYOUTS = [
    *gele_tables.LAYOUTS,
    *gele_cases.LAYOUTS,
    *gele_figures.LAYOUTS,
    *cross_context_tables.LAYOUTS,
    *cross_context_tests.LAYOUTS,
]


def make_tables(results: str | None, out: str | None) -> int:
    folder = open_results(results)
    target = Folder(out) if out else folder.inside("tables")
    studies: Studies = {}
    for name in dict.fromkeys(study for layout in LAYOUTS for study in layout.studies):
        if scales := scales_of(folder, name):
            studies[name] = scales[0]
            if len(scales) > 1:
                others = ", ".join(other.name for other in scales[1:])
                print(f"Using {scales[0].name}, the largest scale; not {others}.")

    lacking: dict[str, list[str]] = {}
    for layout in LAYOUTS:
        own = {name: studies[name] for name in layout.studies if name in studies}
        with canvas.styled():
            suffixes = _write(layout.build(own) if own else None, target, layout.name)
        if suffixes:
            print(f"{target.shown}/{layout.name}.{{{suffixes}}}")
        else:
            lacking.setdefault(layout.studies[0], []).append(layout.name)
    for study, names in lacking.items():
        command = f"gele-ray sweep {study}" + (f" --out {shlex.quote(results)}" if results else "")
        print(f"No runs yet for {', '.join(names)}: {command}")
    return 0


def _write(made: Table | Figure | None, target: Folder, name: str) -> str:
    """Returns the suffixes of the files written."""
    if isinstance(made, Table):
        write_files(table_files(made, name), target)
        return "md,tex,csv"
    if made is None:
        return ""
    for form in ("pdf", "png"):
        target.write(f"{name}.{form}", canvas.render(made, form))
    return "pdf,png"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", help="default: GELE_RAY_RESULTS, else results")
    parser.add_argument("--out", metavar="DIR", help="default: RESULTS/tables")
    given = parser.parse_args()
    return guarded(lambda: make_tables(given.results, given.out))


if __name__ == "__main__":
    sys.exit(main())

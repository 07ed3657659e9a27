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
from gele_ray.common.errors import unknown
from gele_ray.report.figures import canvas
from gele_ray.report.formats.files import table_files, write_files
from gele_ray.report.formats.table import Table
from gele_ray.results.lookup import find_study, open_results, scales_of
from gele_ray.store.folder import Folder
from gele_ray.store.studies import without_scale

LAYOUTS = [
    *gele_tables.LAYOUTS,
    *gele_cases.LAYOUTS,
    *gele_figures.LAYOUTS,
    *cross_context_tables.LAYOUTS,
    *cross_context_tests.LAYOUTS,
]
STUDIES = list(dict.fromkeys(study for layout in LAYOUTS for study in layout.studies))


def make_tables(results: str | None, out: str | None, only: str | None = None) -> int:
    """Writes the tables of every study, or of the one that `only` names, with or without scale."""
    folder = open_results(results)
    target = Folder(out) if out else folder.inside("tables")
    if only and without_scale(only) not in STUDIES:
        raise unknown("study", only, STUDIES, "the papers")
    studies = {without_scale(only): find_study(folder, only)} if only else _largest_scales(folder)

    lacking: dict[str, list[str]] = {}
    for layout in LAYOUTS:
        own = {name: studies[name] for name in layout.studies if name in studies}
        with canvas.styled():
            suffixes = _write(layout.build(own) if own else None, target, layout.name)
        if suffixes:
            print(f"{target.shown}/{layout.name}.{{{suffixes}}}")
        elif own or not only:
            lacking.setdefault(layout.studies[0], []).append(layout.name)
    for study, names in lacking.items():
        command = f"gele-ray sweep {study}" + (f" --out {shlex.quote(results)}" if results else "")
        print(f"No runs yet for {', '.join(names)}: {command}")
    return 0


def _largest_scales(folder: Folder) -> Studies:
    studies: Studies = {}
    for name in STUDIES:
        if scales := scales_of(folder, name):
            studies[name] = scales[0]
            if len(scales) > 1:
                others = ", ".join(other.name for other in scales[1:])
                print(f"Using {scales[0].name}, the largest scale. --study can choose {others}.")
    return studies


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
    parser.add_argument(
        "--study", metavar="STUDY[@SCALE]", help="default: every study, at its largest scale"
    )
    given = parser.parse_args()
    return guarded(lambda: make_tables(given.results, given.out, given.study))


if __name__ == "__main__":
    sys.exit(main())

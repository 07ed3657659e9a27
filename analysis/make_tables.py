"""Makes every table and figure of the papers that the stored results allow."""

import argparse
import shlex
import sys
from pathlib import Path

from gele_ray.report import canvas
from gele_ray.report.formats import table_files
from gele_ray.report.table import Table
from gele_ray.store.folder import write_files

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
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.terminal import restart_in_utf8
from gele_ray.export.outputs import write_outputs
from gele_ray.results.lookup import find_study, open_results, scales_of
from gele_ray.results.stored import StudyResults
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
RECORD = ".tables.gele-ray"  # in a folder of the user's, which of its files are ours


def make_tables(results: str | None, out: str | None, only: str | None = None) -> int:
    """Writes the tables of every study, or those to which the study that `only` names adds.

    `only` may name a scale. Any other study that shares such a table keeps its largest.
    """
    folder = open_results(results)
    layouts = [layout for layout in LAYOUTS if not only or without_scale(only) in layout.studies]
    if not layouts:
        raise unknown("study", only, STUDIES, "the papers")
    studies = {without_scale(only): _scored_study(folder, only)} if only else {}
    needed = {name for layout in layouts for name in layout.studies} - studies.keys()
    studies |= _largest_scales(folder, [name for name in STUDIES if name in needed])

    target = Folder(out) if out else folder.inside("tables")
    files: dict[str, bytes] = {}
    written: list[str] = []
    lacking: dict[str, list[str]] = {}
    for layout in layouts:
        found = {name: studies[name] for name in layout.studies if name in studies}
        with canvas.styled():
            made = _files_of(layout.build(found) if found else None, layout.name)
        files |= made
        if made:
            suffixes = ",".join(name.rpartition(".")[2] for name in made)
            written.append(f"{target.shown}/{layout.name}.{{{suffixes}}}")
        else:
            lacking.setdefault(layout.studies[0], []).append(layout.name)
    if out:
        write_outputs(target, files, RECORD)
    else:
        write_files(files, target)
    for line in written:
        print(line)
    for study, names in lacking.items():
        command = f"gele-ray sweep {study}" + (f" --out {shlex.quote(results)}" if results else "")
        print(f"No runs yet for {', '.join(names)}: {command}")
    return 0


def _scored_study(folder: Folder, name: str) -> StudyResults:
    study = find_study(folder, name)
    if not any(map(study.scored, study.datasets)):
        raise InputError(f"{study.name} has no finished run yet, so the tables stay as they are.")
    return study


def _largest_scales(folder: Folder, names: list[str]) -> Studies:
    studies: Studies = {}
    for name in names:
        if scales := scales_of(folder, name):
            studies[name] = scales[0]
            if len(scales) > 1:
                others = ", ".join(other.name for other in scales[1:])
                print(f"Using {scales[0].name}, the largest scale. --study can choose {others}.")
    return studies


def _files_of(made: Table | Figure | None, name: str) -> dict[str, bytes]:
    if isinstance(made, Table):
        return {file: content for file, content in table_files(made, name).items() if content}
    if made is None:
        return {}
    return {f"{name}.{form}": canvas.render(made, form) for form in ("pdf", "png")}


def main() -> int:
    restart_in_utf8()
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

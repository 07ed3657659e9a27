"""The studies of a results folder: their names, and reading and writing their indexes."""

from dataclasses import asdict

from pydantic import TypeAdapter

from gele_ray.common import checksums
from gele_ray.common.errors import InputError
from gele_ray.store.checked_runs import write_checked_runs
from gele_ray.store.files import DamagedError, checked_json
from gele_ray.store.folder import FORMAT, Folder
from gele_ray.store.index import StudyIndex
from gele_ray.store.migrations import records
from gele_ray.store.migrations.macro_f1 import with_outdated_choices
from gele_ray.store.report_metric import write_report_metric
from gele_ray.store.run_table import write_run_table
from gele_ray.store.runs import Runs

# What a study may list under `requires`: things that a reader must know of, or it would misread.
KNOWN_REQUIREMENTS = frozenset(
    {
        "folds",
        "searches",
        "halving",
        "groups",
        "multi-label",
        "imported rows",
        "combined rows",
        "adapted rows",
    }
)

_INDEX = TypeAdapter(StudyIndex)


def safe_study_name(name: str) -> str:
    safe = "".join(c if c.isprintable() and c not in '/\\@:*?"<>|' else "_" for c in name)
    return safe.encode()[:150].decode(errors="ignore") if safe.strip(". ") else "study"


def check_study_name(name: str) -> None:
    """Refuses a name that is no valid folder name on every system, or has the scale's `@`."""
    if name != safe_study_name(name):
        raise InputError(
            f"The study's name, {name!r}, cannot be a folder's. Choose one of at most 150 bytes, "
            'without / \\ @ : * ? " < > |, and pass it as --name.'
        )


def without_scale(folder_name: str) -> str:
    return folder_name.partition("@")[0]


def is_named(folder_name: str, wanted: str | None) -> bool:
    """Whether the folder matches `wanted`: a study's name, with or without scale. None fits all."""
    return wanted in (None, folder_name, without_scale(folder_name))


def study_names(folder: Folder) -> list[str]:
    names = folder.subfolders("studies")
    return [name for name in names if folder.size(f"studies/{name}/study.json") is not None]


def read_study(folder: Folder, name: str) -> StudyIndex | None:
    content = folder.read(f"studies/{name}/study.json")
    if content is None:
        return None
    if (study := checked_json(content)) is None:
        raise DamagedError(
            f"{folder.shown}/studies/{name}/study.json is damaged. Run the sweep again to rebuild "
            "it from the stored runs."
        )
    study = records.index(study)
    if unknown := study["requires"] - KNOWN_REQUIREMENTS:
        raise InputError(
            f"The study {name} uses {', '.join(sorted(unknown))}, which this gele-ray cannot "
            "read. Upgrade gele-ray."
        )
    return with_outdated_choices(_INDEX.validate_python(study))


def write_study(runs: Runs, name: str, index: StudyIndex) -> None:
    write_run_table(runs, name, index)
    write_checked_runs(runs, name)
    content = checksums.to_json(
        {"format": FORMAT, "requires": index.requirements(), **asdict(index)}
    )
    runs.folder.write(f"studies/{name}/study.json", content)
    write_report_metric(runs.folder, name, None)  # a sweep reports by the study's own metric

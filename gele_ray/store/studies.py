"""The studies of a results folder: their names, and reading and writing their indexes."""

import json
import random
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
from pydantic import TypeAdapter

from gele_ray.common import checksums
from gele_ray.common.errors import InputError
from gele_ray.store.files import DamagedError, checked_json, checked_parquet, to_parquet
from gele_ray.store.folder import FORMAT, Folder, write_files
from gele_ray.store.index import StudyIndex, with_notes
from gele_ray.store.migrations import records
from gele_ray.store.migrations.macro_f1 import with_outdated_choices
from gele_ray.store.run_table import write_run_table
from gele_ray.store.runs import CheckedRun, Run, Runs

# What a study may list under `requires`: things that a reader must know of, or it would misread.
KNOWN_REQUIREMENTS = frozenset(
    {
        "folds",
        "searches",
        "halving",
        "groups",
        "tuned thresholds",
        "latency limit",
        "fixed leader",
        "pairs or columns",
        "multi-label",
        "imported rows",
        "combined rows",
        "adapted rows",
        "further metrics",
        "ordered classes",
    }
)

_INDEX = TypeAdapter(StudyIndex)
_REPORT_METRIC = "report_metric.json"
ABANDONED_SECONDS = 30  # a claim this old was left by a writer that was killed
LEAST_RUNS = 50  # to prefetch; for fewer, listing a folder that studies share could take longer
PARALLEL_REQUESTS = 64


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
    return with_outdated_choices(_INDEX.validate_python(with_notes(study)))


def write_study(runs: Runs, name: str, index: StudyIndex) -> None:
    write_run_table(runs, name, index)
    write_checked_runs(runs, name)
    content = checksums.to_json(
        {"format": FORMAT, "requires": index.requirements(), **index.to_json()}
    )
    runs.folder.write(f"studies/{name}/study.json", content)
    write_report_metric(runs.folder, name, None)  # a sweep reports by the study's own metric


@contextmanager
def index_lock(folder: Folder, home: str) -> Iterator[None]:
    """Locks a study's index, on stores that have no locks of their own. Each writer leaves a claim
    and then looks for others; of two, at least one sees the other's and steps back."""
    claims, claim = f"{home}/claims", uuid.uuid4().hex
    try:
        while True:
            folder.write(f"{claims}/{claim}", b"")
            others = folder.written_at(claims)
            now = others.pop(claim, None)
            if now is not None and all(now - then > ABANDONED_SECONDS for then in others.values()):
                break
            folder.remove(f"{claims}/{claim}")
            time.sleep(random.SystemRandom().uniform(0.05, 1))
        for abandoned in others:
            folder.remove(f"{claims}/{abandoned}")
        yield
    finally:
        folder.remove(f"{claims}/{claim}")


def read_report_metric(folder: Folder, study: str) -> str | None:
    """Returns the metric by which a study was last reported, where that is not the study's own.

    `export` chooses by it, so that it takes the model that the user was last told to use.
    """
    found = checksums.from_json(folder.read(f"studies/{study}/{_REPORT_METRIC}") or b"")
    return str(found["metric"]) if found else None


def write_report_metric(folder: Folder, study: str, metric: str | None) -> None:
    """Records the metric. None stands for the study's own."""
    content = None if metric is None else checksums.to_json({"metric": metric})
    write_files({f"studies/{study}/{_REPORT_METRIC}": content}, folder)


def write_checked_runs(runs: Runs, study: str) -> None:
    if runs.folder.is_uri and len(runs.checked) >= LEAST_RUNS:
        columns = {
            "run": [json.dumps(vars(checked.run)) for checked in runs.checked.values()],
            "listing": [checked.listing for checked in runs.checked.values()],
            "checks": [json.dumps(runs.known_checks.get(path)) for path in runs.checked],
        }
        runs.folder.write(f"studies/{study}/checked.parquet", to_parquet(pa.table(columns)))


@contextmanager
def prefetched(runs: Runs, study: str, index: StudyIndex | None) -> Iterator[None]:
    """Within it, finding a run of the study's index takes no request, so that a large study on an
    object store resumes quickly.

    `checked.parquet` holds the attempts that a sweep found intact. One listing of `runs/` shows
    which of them have not been written to since. All others are fetched and checked in full.
    """
    cells = index.cells + index.unfinished if index else []
    ids = {run_id for cell in cells for run_id in cell.finals + cell.refits}
    ids |= {trial.run_id for cell in cells for trial in cell.trials + cell.promoted}
    if not runs.folder.is_uri or len(ids) < LEAST_RUNS:
        yield
        return
    table = checked_parquet(runs.folder.read(f"studies/{study}/checked.parquet"))
    for row in table.to_pylist() if table else ():
        run = Run(**json.loads(row["run"]))
        runs.checked[run.path] = CheckedRun(run, row["listing"])
        if checks := json.loads(row["checks"]):
            runs.known_checks[run.path] = checks
    with runs.listed_once():
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            list(threads.map(runs.prefetch, ids))
        yield

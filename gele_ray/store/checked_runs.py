"""Lets a large study on an object store resume without fetching each of its runs.

`checked.parquet` holds the attempts that a sweep found intact. One listing of `runs/` shows which
of them have not been written to since. All others are fetched and checked in full.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

from gele_ray.store.files import checked_parquet, to_parquet
from gele_ray.store.index import StudyIndex
from gele_ray.store.runs import CheckedRun, Run, Runs

LEAST_RUNS = 50  # for fewer, listing a folder that other studies share could take longer
PARALLEL_REQUESTS = 64
_COLUMNS = ("run", "listing", "checks")


def write_checked_runs(runs: Runs, study: str) -> None:
    if runs.folder.is_uri and len(runs.checked) >= LEAST_RUNS:
        rows = [
            (
                json.dumps(vars(checked.run)),
                checked.listing,
                json.dumps(runs.known_checks.get(path)),
            )
            for path, checked in runs.checked.items()
        ]
        table = pa.table(list(zip(*rows, strict=True)), list(_COLUMNS))
        runs.folder.write(f"studies/{study}/checked.parquet", to_parquet(table))


@contextmanager
def prefetched(runs: Runs, study: str, index: StudyIndex | None) -> Iterator[None]:
    """Within it, finding a run of the study's index takes no request."""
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

"""Stores each attempt at a run under the run's id, and finds the attempt that is its result."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

import pyarrow as pa

from gele_ray.stats.metrics import metric_of
from gele_ray.store.files import DamagedError, checked_parquet, from_parquet, to_parquet
from gele_ray.store.folder import FORMAT, Folder
from gele_ray.store.migrations import records
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import Task

Stage = Literal["search", "final"]
Status = Literal["done", "diverged", "failed", "pruned"]
RESULTS = ("done", "diverged")  # the statuses that stand for a whole run
EPOCHS, PREDICTIONS = "epochs.parquet", "predictions.parquet"
WEIGHTS, MODEL = "weights.safetensors", "model.json"  # in an attempt, and in an export

# When looking for a run, a larger file is checked by its size; by its hash when it is read.
HASH_ON_FIND_BYTES = 32 << 20

_JSON_COLUMNS = ("settings", "data", "scores", "details", "versions", "files")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("run_id", "status", "cause", "stage")),
        ("seed", pa.int64()),
        *((name, pa.string()) for name in ("metric", "family", "device")),
        ("threads", pa.int64()),
        ("seconds", pa.float64()),
        ("best_epoch", pa.int64()),
        ("classes", pa.list_(pa.string())),
        *((name, pa.string()) for name in _JSON_COLUMNS),
        ("format", pa.int64()),
    ]
)


@dataclass(frozen=True, kw_only=True)
class Run:
    """The record of one attempt at a run, as stored in `run.parquet`."""

    run_id: str
    status: Status
    cause: str | None = None
    stage: Stage
    seed: int
    metric: str
    family: str
    device: str = "cpu"
    threads: int = 1
    seconds: float = 0.0
    best_epoch: int | None = None
    classes: list[str] = field(default_factory=list)
    settings: dict[str, Any]
    data: dict[str, str]  # split -> fingerprint
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # split -> metric -> value
    details: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # name -> bytes, sha256
    format: int = FORMAT  # of the release that wrote it
    path: str = ""  # the attempt's folder; where it lies, so not stored in it
    checks: int | None = None  # not stored either: how many count, where a search has pruned it

    @property
    def validation_score(self) -> float:
        """The metric on validation. A run that diverged has the worst score."""
        worst = metric_of(self.metric).when_diverged
        return self.scores.get("validation", {}).get(self.metric, worst)

    def decision(self, task: Task) -> Decision:
        """How this final run turned its scores into answers."""
        return Decision.from_json(task.with_classes(self.classes), self.details)


@dataclass(frozen=True)
class CheckedRun:
    """An attempt that was found intact, while its files had these sizes and modification times."""

    run: Run
    listing: str


class Runs:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.damaged: dict[str, str] = {}  # attempt -> what is wrong with it
        self._found: dict[str, Run] = {}
        self.known_checks: dict[str, list[dict[str, Any]]] = {}  # by attempt
        self.checked: dict[str, CheckedRun] = {}  # by attempt; see `studies.prefetched`
        self._listed: dict[str, dict[str, str]] | None = None

    @contextmanager
    def listed_once(self) -> Iterator[None]:
        """Within it, runs are looked for in one listing of them all, and not one by one."""
        self._listed = listed = self._list("runs")
        self.checked = {
            path: checked
            for path, checked in self.checked.items()
            if path in listed.get(checked.run.run_id, ())
        }
        try:
            yield
        finally:
            self._listed = None

    def commit(self, run: Run, files: dict[str, bytes]) -> Run:
        """Writes a new attempt. `run.parquet` goes last: without it the attempt does not exist."""
        path = f"runs/{run.run_id}/{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{uuid.uuid4().hex[:8]}"
        for name, content in files.items():
            self.folder.write(f"{path}/{name}", content)
        listing = {name: _summary(content) for name, content in files.items()}
        run = replace(run, files=listing, path=path)
        row = asdict(run)
        row.update({name: json.dumps(row[name]) for name in _JSON_COLUMNS})
        self.folder.write(f"{path}/run.parquet", to_parquet(pa.Table.from_pylist([row], _SCHEMA)))
        return run

    def find(self, run_id: str) -> Run | None:
        """Returns the earliest intact attempt that is done or diverged."""
        if run_id in self._found:
            return self._found[run_id]
        damaged: dict[str, str] = {}
        for run in self._intact_attempts(run_id, RESULTS, damaged):
            return self._found.setdefault(run_id, run)
        self.damaged.update(damaged)
        return None

    def prefetch(self, run_id: str) -> None:
        """Checks a run's attempts now, so that `find` and `pruned` need not."""
        list(self._intact_attempts(run_id, (*RESULTS, "pruned"), {}))

    def pruned(self, run_id: str) -> list[Run]:
        """Returns the attempts that a search stopped early. None counts as a whole run."""
        return list(self._intact_attempts(run_id, ("pruned",), {}))

    def checks(self, run: Run) -> list[dict[str, Any]]:
        if run.path not in self.known_checks and EPOCHS in run.files:
            self.known_checks[run.path] = self.table(run, EPOCHS).to_pylist()
        return self.known_checks.get(run.path, [])

    def _intact_attempts(
        self, run_id: str, statuses: tuple[str, ...], damaged: dict[str, str]
    ) -> Iterator[Run]:
        listed = self._list(f"runs/{run_id}") if self._listed is None else self._listed
        for path, listing in listed.get(run_id, {}).items():
            known = self.checked.get(path)
            try:
                if not known or known.listing != listing:
                    self.checked.pop(path, None)
                    if (run := self.attempt(path)).status not in statuses:
                        continue
                    self._check_files(run)
                    known = self.checked[path] = CheckedRun(run, listing)
                if known.run.status in statuses:
                    yield known.run
            except DamagedError as error:
                damaged[path] = str(error)

    def _list(self, name: str) -> dict[str, dict[str, str]]:
        """Returns each run id's attempts, oldest first, with their files' sizes and times."""
        found: dict[str, dict[str, str]] = {}
        for file, about in sorted(self.folder.files_under(name).items()):
            if len(parts := file.split("/")) == len(("runs", "id", "attempt", "file")):
                attempts, path = found.setdefault(parts[1], {}), "/".join(parts[:3])
                attempts[path] = f"{attempts.get(path, '')}{parts[3]}{about}"
        return found

    def attempt(self, path: str) -> Run:
        if path in self.checked:
            return self.checked[path].run
        content = self.folder.read(f"{path}/run.parquet")
        if content is None:
            raise DamagedError(f"{path} was not finished: it has no run.parquet")
        if (table := checked_parquet(content)) is None:
            raise DamagedError(f"{path}/run.parquet is damaged")
        stored = records.run(*table.to_pylist())
        row = {name: stored[name] for name in _SCHEMA.names}
        row.update({name: json.loads(row[name]) for name in _JSON_COLUMNS})
        if row["run_id"] != path.split("/")[1]:
            raise DamagedError(f"{path} holds another run, {row['run_id']}")
        return Run(**row, path=path)

    def file(self, run: Run, name: str) -> bytes:
        content = self.folder.read(f"{run.path}/{name}")
        if content is None or _summary(content) != run.files.get(name):
            raise DamagedError(f"{run.path}/{name} is missing or damaged")
        return content

    def table(self, run: Run, name: str, columns: list[str] | None = None) -> pa.Table:
        """Reads one of a run's Parquet files."""
        return from_parquet(self.file(run, name), columns)

    def model(self, run: Run) -> dict[str, Any]:
        """Reads the settings and source that are stored beside a run's weights."""
        return records.model(json.loads(self.file(run, MODEL)))

    def _check_files(self, run: Run) -> None:
        for name, expected in run.files.items():
            large = expected["bytes"] > HASH_ON_FIND_BYTES
            if not large or self.folder.size(f"{run.path}/{name}") != expected["bytes"]:
                self.file(run, name)


def _summary(content: bytes) -> dict[str, Any]:
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}

"""A sweep's status, log and stop request, kept in the results folder for other terminals."""

import time
import uuid
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Literal

from gele_ray.common import checksums
from gele_ray.store.files import checked_json
from gele_ray.store.folder import Folder

BEAT_SECONDS = 3
SILENT_SECONDS = 90  # without a beat for this long, a sweep is taken for killed

State = Literal["running", "done", "failed", "stopped", "paused"]


@dataclass(frozen=True, kw_only=True)
class SweepProgress:
    done: int = 0  # trained by this sweep, diverged runs too
    reused: int = 0
    failed: int = 0
    waiting: int = 0  # at most, while searches are open
    # title, worker, share; and silent_seconds, for a run that has long reported nothing
    running: list[dict[str, str | float]] = field(default_factory=list)
    workers: int = 0
    workers_wanted: int = 0
    texts_per_second: float = 0
    seconds_left: float | None = None


@dataclass(frozen=True, kw_only=True)
class SweepStatus(SweepProgress):
    id: str
    study: str  # its folder's name
    state: State
    message: str  # what it is doing, or why it ended
    started: float  # seconds since 1970
    updated: float

    @property
    def alive(self) -> bool:
        return self.state == "running" and time.time() - self.updated < SILENT_SECONDS


def new_sweep_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


class SweepFiles:
    def __init__(self, folder: Folder, sweep_id: str) -> None:
        self.folder, self.id, self.home = folder, sweep_id, f"sweeps/{sweep_id}"

    def status(self) -> SweepStatus | None:
        """Reads the sweep's status. Returns None if it is missing or damaged."""
        names = [item.name for item in fields(SweepStatus)]
        found = checked_json(self.folder.read(f"{self.home}/status.json"))
        return SweepStatus(**{name: found[name] for name in names}) if found else None

    def write_status(self, status: SweepStatus) -> None:
        self.folder.write(f"{self.home}/status.json", checksums.to_json(asdict(status)))

    def log(self) -> list[str]:
        content = self.folder.read(f"{self.home}/log.txt") or b""
        return content.decode(errors="replace").splitlines()

    def write_log(self, lines: list[str]) -> None:
        text = "".join(f"{line}\n" for line in lines)
        self.folder.write(f"{self.home}/log.txt", text.encode(errors="replace"))

    def ask_to_stop(self) -> None:
        self.folder.write(f"{self.home}/stop", b"")

    def asked_to_stop(self) -> bool:
        return self.folder.size(f"{self.home}/stop") is not None


def sweeps_in(folder: Folder) -> list[SweepStatus]:
    """Returns the status of each sweep in the folder, oldest first."""
    found = (SweepFiles(folder, name).status() for name in folder.subfolders("sweeps"))
    return sorted(filter(None, found), key=lambda status: status.started)

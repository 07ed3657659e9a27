"""What a command changes about a study, and where and how it runs."""

import math
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from gele_ray.common.errors import InputError, require_count, unknown
from gele_ray.common.time_limit import TimeLimit

MAX_FOLDS, MAX_SEARCHES = 100, 1000

KEEP_WEIGHTS = ("none", "first", "all")
EXECUTORS = ("auto", "ray", "serial")


def check_margin(name: str, points: object) -> None:
    if isinstance(points, bool) or not isinstance(points, int | float) or not 0 < points < 100:
        raise InputError(f"{name} must be above 0 and below 100 points, not {points!r}.")


def is_jobs_address(address: str | None) -> bool:
    return (address or "").startswith(("http://", "https://"))


@dataclass(frozen=True, kw_only=True)
class Options:
    out: str | None = None
    name: str | None = None
    data: str | None = None
    models: list[str] | None = None
    datasets: list[str] | None = None
    time: TimeLimit | None = None
    trials: int | None = None
    seeds: int | None = None
    searches: int | None = None
    no_confirm: bool = False
    folds: int | None = None
    margin: float | None = None  # in points
    max_train: int | None = None
    max_test: int | None = None
    max_epochs: int | None = None
    cpus_per_trial: float | None = None
    gpus_per_trial: float | None = None
    keep_weights: Literal["none", "first", "all"] = "first"
    no_texts: bool = False
    cuda_graphs: bool = False
    max_workers: int | None = None
    executor: Literal["auto", "ray", "serial"] = "auto"
    address: str | None = None
    detach: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        least = {"trials": 0, "seeds": 1, "max_train": 2, "max_test": 1, "max_epochs": 1}
        for name, bound in {**least, "max_workers": 1}.items():
            if getattr(self, name) is not None:
                require_count(f"--{name.replace('_', '-')}", getattr(self, name), bound)
        if self.searches is not None:
            require_count("--searches", self.searches, 1, MAX_SEARCHES)
        if self.folds is not None:
            require_count("--folds", self.folds, 2, MAX_FOLDS)
        if self.margin is not None:
            check_margin("--margin", self.margin)
        for flag, share in (("cpus", self.cpus_per_trial), ("gpus", self.gpus_per_trial)):
            if share is None or (share == 0 and flag == "gpus"):
                continue
            if not math.isfinite(share) or share < 0.01 or (share > 1 and share % 1):
                raise InputError(
                    f"--{flag}-per-trial must be a fraction from 0.01 to 1 or a whole number, "
                    f"not {share:g}."
                )
        if (self.gpus_per_trial or 0) > 1:
            raise InputError(
                f"--gpus-per-trial is {self.gpus_per_trial:g}, but a run uses at most one GPU."
            )
        if self.keep_weights not in KEEP_WEIGHTS:
            raise unknown("value", self.keep_weights, KEEP_WEIGHTS, "--keep-weights")
        if self.executor not in EXECUTORS:
            raise unknown("value", self.executor, EXECUTORS, "--executor")
        if self.executor == "serial" and (self.detach or self.address not in (None, "local")):
            raise InputError(
                "--executor serial trains in this process: drop --address and --detach."
            )
        if self.detach and not self.cluster_address:
            raise InputError(
                "--detach leaves the sweep with a cluster, and there is no --address or "
                "RAY_ADDRESS. On this machine, start it with nohup or in tmux."
            )

    @classmethod
    def from_keywords(cls, given: dict[str, Any]) -> "Options":
        """As Python callers spell them: paths may be Paths, and one name needs no list."""
        known = [item.name for item in fields(cls)]
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name not in known:
                raise unknown("option", name, known)
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            values[name] = (
                [value] if name in ("models", "datasets") and isinstance(value, str) else value
            )
        if values.get("time") is not None:
            values["time"] = TimeLimit.of(values["time"])
        return cls(**values)

    @property
    def cluster_address(self) -> str | None:
        """The cluster to use, or None for this machine."""
        address = self.address or os.environ.get("RAY_ADDRESS") or None
        return None if address == "local" or self.executor == "serial" else address

    @property
    def as_job(self) -> bool:
        return self.detach or is_jobs_address(self.cluster_address)

    @property
    def data_folder(self) -> Path | None:
        given = self.data or os.environ.get("GELE_RAY_DATA")
        if not given:
            return None
        folder = Path(given).expanduser()
        if not folder.is_dir():
            raise InputError(
                f"The data folder {given} does not exist. Check --data or GELE_RAY_DATA."
            )
        return folder

    @property
    def scale(self) -> dict[str, int]:
        limits = {"train": self.max_train, "test": self.max_test, "epochs": self.max_epochs}
        return {name: limit for name, limit in limits.items() if limit is not None}

    def folder_name(self, study_name: str) -> str:
        scale = "-".join(f"{name}{limit}" for name, limit in self.scale.items())
        return f"{study_name}@{scale}" if scale else study_name

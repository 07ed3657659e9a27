"""What a command changes about a study, and where and how it runs."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gele_ray.common.errors import InputError
from gele_ray.common.flags import Flags, flag, names, switch
from gele_ray.common.time_limit import TimeLimit

MAX_FOLDS, MAX_SEARCHES = 100, 1000


def check_margin(name: str, points: object) -> None:
    if isinstance(points, bool) or not isinstance(points, int | float) or not 0 < points < 100:
        raise InputError(f"{name} must be above 0 and below 100 points, not {points!r}.")


def is_jobs_address(address: str | None) -> bool:
    return (address or "").startswith(("http://", "https://"))


@dataclass(frozen=True, kw_only=True)
class Options(Flags):
    out: str | None = flag("DIR_OR_URI", "results folder (GELE_RAY_RESULTS, else results)")
    name: str | None = flag(help="another name for the study in that folder")
    data: str | None = flag("DIR", "where the benchmarks lie (GELE_RAY_DATA, else download)")
    no_texts: bool = switch("keep test texts out of the results and the page")
    dry_run: bool = switch("print the plan and start nothing")

    time: TimeLimit | None = flag(
        "T",
        "such as 90s, 10m or 2h: pause then, with a report",
        convert=TimeLimit.of,
        heading="rows and budget",
    )
    models: list[str] | None = flag("A,B", "train only these models", type=names)
    datasets: list[str] | None = flag("A,B", "train only on these datasets", type=names)
    trials: int | None = flag(
        "N", "trials for each model; 0 keeps the settings as written", least=0
    )
    seeds: int | None = flag("N", "final runs for each model", least=1)

    searches: int | None = flag(
        "N",
        "of each model; default: 3 where one finds a gap",
        least=1,
        most=MAX_SEARCHES,
        heading="what a verdict covers",
    )
    no_confirm: bool = switch("add no searches or seeds to confirm a gap")
    folds: int | None = flag(
        "K", "cross-validate, so that every row is tested", least=2, most=MAX_FOLDS
    )
    margin: float | None = flag("POINTS", 'also test for "no worse" and "equivalent"')

    max_train: int | None = flag(
        "N",
        "a fixed stratified sample of the train split",
        least=2,
        heading="reduced scale (stored apart)",
    )
    max_test: int | None = flag("N", "the same for validation and each test set", least=1)
    max_epochs: int | None = flag("N", least=1)

    executor: Literal["auto", "ray", "serial"] = flag(
        help="serial trains in this process; auto does so where starting Ray would take longer",
        default="auto",
        heading="workers",
    )
    cpus_per_trial: float | None = flag("N", "default: 1")
    gpus_per_trial: float | None = flag("F", "default: 0.25, or 0.5 to fine-tune")
    keep_weights: Literal["none", "first", "all"] = flag(
        help="of which final seeds", default="first"
    )
    cuda_graphs: bool = switch("GELE's unmeasured fast path on GPUs")
    max_workers: int | None = flag("N", "default: all that there is room for", least=1)

    address: str | None = flag(
        "A", "auto, HOST:PORT, or http://... for a job (RAY_ADDRESS)", heading="cluster"
    )
    detach: bool = switch("submit a job, and return once it has started")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.margin is not None:
            check_margin("--margin", self.margin)
        for unit, share in (("cpus", self.cpus_per_trial), ("gpus", self.gpus_per_trial)):
            if share is None or (share == 0 and unit == "gpus"):
                continue
            if not math.isfinite(share) or share < 0.01 or (share > 1 and share % 1):
                raise InputError(
                    f"--{unit}-per-trial must be a fraction from 0.01 to 1 or a whole number, "
                    f"not {share:g}."
                )
        if (self.gpus_per_trial or 0) > 1:
            raise InputError(
                f"--gpus-per-trial is {self.gpus_per_trial:g}, but a run uses at most one GPU."
            )
        if self.executor == "serial" and (self.detach or self.address not in (None, "local")):
            raise InputError(
                "--executor serial trains in this process: drop --address and --detach."
            )
        if self.detach and not self.cluster_address:
            raise InputError(
                "--detach leaves the sweep with a cluster, and there is no --address or "
                "RAY_ADDRESS. On this machine, start it with nohup or in tmux."
            )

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

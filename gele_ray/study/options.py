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
MARGIN_HELP = 'also test whether a model is "no worse" or "equivalent", within so many points'
WORKERS_HELP = "at most so many workers; default: all that there is room for"


def check_margin(name: str, points: object) -> None:
    if isinstance(points, bool) or not isinstance(points, int | float) or not 0 < points < 100:
        raise InputError(f"{name} must be above 0 and below 100 points, not {points!r}.")


def is_jobs_address(address: str | None) -> bool:
    return (address or "").startswith(("http://", "https://"))


@dataclass(frozen=True, kw_only=True)
class Options(Flags):
    out: str | None = flag(
        "DIR_OR_URI", "the results folder; default: GELE_RAY_RESULTS, else results"
    )
    name: str | None = flag(help="the study's name in that folder; default: that of its file")
    data: str | None = flag(
        "DIR", "the folder of benchmark datasets; default: GELE_RAY_DATA, else they are downloaded"
    )
    no_texts: bool = switch("keep the test texts out of the results and the report")
    dry_run: bool = switch("print the plan with a forecast of its time, and train nothing")

    time: TimeLimit | None = flag(
        "T",
        "pause with a report after this time, such as 90s, 10m or 2h",
        convert=TimeLimit.of,
        heading="models and budget",
    )
    models: list[str] | None = flag("A,B", "train only these models", type=names)
    datasets: list[str] | None = flag("A,B", "train only on these datasets", type=names)
    trials: int | None = flag(
        "N", "how many settings to try for each model; 0 keeps them as written", least=0
    )
    seeds: int | None = flag("N", "how often to train each model's best setting", least=1)

    searches: int | None = flag(
        "N",
        "how often to tune each model; default: once, and three times where it seems to differ",
        least=1,
        most=MAX_SEARCHES,
        heading="what a verdict covers",
    )
    no_confirm: bool = switch("add no searches or seeds to confirm a difference")
    folds: int | None = flag(
        "K", "cross-validate in K folds, so that every row is tested", least=2, most=MAX_FOLDS
    )
    margin: float | None = flag("POINTS", MARGIN_HELP)

    max_train: int | None = flag(
        "N",
        "train on a fixed, stratified sample of N rows",
        least=2,
        heading="a reduced scale, stored apart as STUDY@SCALE",
    )
    max_test: int | None = flag("N", "use at most N rows of validation and of each test", least=1)
    max_epochs: int | None = flag("N", "train a network for at most N epochs", least=1)

    executor: Literal["auto", "ray", "serial"] = flag(
        help="serial trains in this process; auto, the default, starts Ray where that pays",
        default="auto",
        heading="workers",
    )
    cpus_per_trial: float | None = flag("N", "a worker's cores; default: 1")
    gpus_per_trial: float | None = flag(
        "F", "a worker's share of one GPU; default: 0.25, or 0.5 to fine-tune"
    )
    keep_weights: Literal["none", "first", "all"] = flag(
        help="which seeds keep their weights, for an export; default: first", default="first"
    )
    cuda_graphs: bool = switch("replay GELE's steps as CUDA graphs; this is unmeasured")
    max_workers: int | None = flag("N", WORKERS_HELP, least=1)

    address: str | None = flag(
        "A",
        "a Ray cluster: auto, HOST:PORT, or http://... to submit a job; default: RAY_ADDRESS",
        heading="cluster",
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

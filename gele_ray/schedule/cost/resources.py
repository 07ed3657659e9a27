"""What a worker asks for, and how many such workers a cluster can hold."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.study.options import Options

BYTES_PER_WORKER = 2.5e9  # on one machine, with its share of Ray's own processes
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True, order=True)
class Share:
    gpus: float
    cpus: float
    cuda_graphs: bool = False

    @property
    def hardware(self) -> Hardware:
        return Hardware(gpu=self.gpus, threads=max(1, int(self.cpus)), cuda_graphs=self.cuda_graphs)

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")


@dataclass(frozen=True)
class NodeType:
    cpus: float
    gpus: float
    count: int = 1

    @classmethod
    def of(cls, resources: Mapping[str, float], count: int = 1) -> "NodeType":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), count)

    def fits(self, share: Share) -> int:
        """Counts the workers that fit on one such node. A GPU share cannot span two GPUs."""
        by_cpu = math.floor(self.cpus / share.cpus + 1e-9)
        if not share.gpus:
            return by_cpu
        return min(by_cpu, int(self.gpus) * math.floor(1 / share.gpus + 1e-9))


@dataclass(frozen=True)
class Capacity:
    """The nodes that are running or that an autoscaler can start, and the limits on workers."""

    nodes: list[NodeType]
    max_workers: int  # each costs the driver's node memory
    asked_for: int | None = None  # --max-workers
    shared: bool = False  # a cluster, as against a Ray that ends with the command

    def share(self, gpu_share: float, options: Options) -> Share:
        """Returns a worker's resources for work that wants `gpu_share` of a GPU. Raises if no
        node could ever hold them, since Ray would wait forever."""
        gpu_nodes = [node for node in self.nodes if node.gpus and node.cpus]
        gpus = options.gpus_per_trial
        if gpus is None:
            gpus = gpu_share if gpu_nodes else 0
        if not gpu_share:
            gpus = 0
        cpus = options.cpus_per_trial
        if cpus is None:  # one, or less where whole cores would leave shares of a GPU unused
            fair = [node.cpus * gpus / node.gpus for node in gpu_nodes if gpus]
            cpus = max(math.floor(min([1, *fair]) * 100) / 100, 0.01)
        share = Share(gpus, cpus, options.cuda_graphs and gpus > 0)
        if not any(node.fits(share) for node in self.nodes):
            sizes = sorted({f"{node.cpus:g} CPU and {node.gpus:g} GPU" for node in self.nodes})
            flag = "gpus" if gpus and not gpu_nodes else "cpus"
            raise InputError(
                f"A worker needs {share}, but no node has that: there is {'; '.join(sizes)}. "
                f"Lower --{flag}-per-trial."
            )
        return share

    def workers(self, share: Share) -> int:
        room = sum(node.fits(share) * node.count for node in self.nodes)
        return min(room, self.max_workers, self.asked_for or self.max_workers)


@cache
def this_machine(asked_for: int | None = None) -> Capacity:
    from joblib import cpu_count  # which knows a container's limit

    return Capacity(
        [NodeType(cpu_count(), _gpus())], workers_in_memory(BYTES_PER_WORKER), asked_for
    )


def _gpus() -> int:
    devices = (found for name in ("nvidia*", "dxg", "kfd") for found in Path("/dev").glob(name))
    if sys.platform != "win32" and not any(devices):
        return 0  # without waiting for torch to be imported
    import torch

    return torch.cuda.device_count()


def workers_in_memory(bytes_each: float) -> int:
    return max(1, int(_machine_bytes() // bytes_each))


def process_bytes() -> int:
    """The most memory that one process can have here, with swap and under `ulimit -v`."""
    limits = [_machine_bytes() + psutil.swap_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))  # -1 stands for none


def _machine_bytes() -> int:
    limits = [path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.is_file()]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "0")) != "0":  # which means all
        limits.append(f"{megabytes}000000")
    return int(min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits))]))

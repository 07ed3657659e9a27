"""The threads and the GPU share that a worker may use."""

import os
import platform
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gele_ray.common.errors import InputError

DEFAULT_GPU_SHARE = 0.25
FINE_TUNING_GPU_SHARE = 0.5  # every layer's activations are kept
LEAST_BF16_WIDTH = 256  # a narrower encoder spends little of its time on products
LOGICAL_GPUS = "GELE_RAY_LOGICAL_GPUS"  # set where Ray's GPUs are only counted, as in tests


@dataclass(frozen=True)
class Hardware:
    gpu: float = 0  # its share of one, and so of that one's memory
    threads: int = 1  # 0 leaves the process as it is
    cuda_graphs: bool = False  # opt-in until it has been measured
    bf16: bool = True  # whether an encoder may use it, where that only rounds its vectors

    def gains_from_bf16(self, width: int) -> bool:
        """Whether an encoder of this width should multiply in bf16 on this CPU."""
        return self.bf16 and width >= LEAST_BF16_WIDTH and "avx512_bf16" in _of_the_cpu("flags")

    def has_usable_gpu(self) -> bool:
        """Whether it has a share of a GPU. Raises if it has one that torch cannot use."""
        if not self.gpu or os.environ.get(LOGICAL_GPUS):
            return False
        import torch

        try:
            torch.ones(1, device="cuda").add_(1)  # a kernel, as a card may be too old for the build
        except (RuntimeError, AssertionError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"A worker has {self.gpu:g} of a GPU, but torch {torch.__version__} cannot use it: "
                f"{reason}. docs/reference/cluster.md names its driver. To train on CPUs, "
                "pass --gpus-per-trial 0."
            ) from None
        return True

    def cause_of(self, error: BaseException) -> str:
        """Returns the message to show for an error that work on this hardware raised."""
        if isinstance(error, InputError):
            return str(error)
        if isinstance(error, SystemExit):
            return f"Its code called sys.exit({error.code!r})."
        torch = sys.modules.get("torch")  # Ray has an error of the same name, for RAM
        if not (self.gpu and torch and isinstance(error, torch.OutOfMemoryError)):
            return f"{type(error).__name__}: {error}"
        if self.gpu >= 1:
            return "It needs more memory than a whole GPU has. Lower its batch_size or max_length."
        runs_on_a_gpu = max(int(1 / self.gpu + 1e-9) // 2, 1)
        return (
            f"It needs more than its share of GPU memory, {self.gpu:g} of a GPU. "
            f"Ask for --gpus-per-trial {100 // runs_on_a_gpu / 100:g}."
        )


def processor_name() -> str:
    return _of_the_cpu("model name") or f"{platform.system()} {platform.machine()}"


@cache
def _of_the_cpu(fact: str) -> str:
    """Only Linux tells, and does so in a file."""
    about = Path("/proc/cpuinfo")
    found = re.search(rf"{fact}\s*: (.+)", about.read_text()) if about.is_file() else None
    return found[1] if found else ""


CALLERS_CPU = Hardware(threads=0)  # for work in a process that is not ours to set up


def callers_hardware(gpu: bool) -> Hardware:
    """For predicting in a caller's process: on its CPU, or on a whole GPU, which must be there."""
    if not gpu:
        return CALLERS_CPU
    import torch

    if not (os.environ.get(LOGICAL_GPUS) or torch.cuda.is_available()):
        raise InputError(f"torch {torch.__version__} finds no GPU. Predict without asking for one.")
    return Hardware(gpu=1, threads=0)

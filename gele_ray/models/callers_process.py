"""Undoes what training sets for a whole process, where that process is the user's."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def settings_restored() -> Iterator[None]:
    """Restores the random generators, torch's threads, the treatment of denormals and the cap on
    GPU memory, and frees what the models have left on the GPU. It does not import torch."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else None
    flushes_denormals = sys.float_info.min / 2 == 0  # torch can set this, but not tell it
    cap = torch.cuda.get_per_process_memory_fraction() if _has_used_cuda() and torch else 1.0
    claims = _gpu_claims()
    try:
        with generators_restored():
            yield
    finally:
        if torch := sys.modules.get("torch"):
            torch.set_flush_denormal(flushes_denormals)
            if threads:
                torch.set_num_threads(threads)
        if _gpu_claims() > claims:
            from gele_ray.encoders.devices import give_back_gpu

            give_back_gpu(cap)


@contextmanager
def generators_restored() -> Iterator[None]:
    """Puts the global generators of Python, numpy and torch back to where they were."""
    python, numpy, torch = random.getstate(), np.random.get_state(), sys.modules.get("torch")
    on_cpu = (torch.initial_seed(), torch.get_rng_state()) if torch else None
    on_gpus = torch.cuda.get_rng_state_all() if _has_used_cuda() and torch else []
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch and on_cpu:
            torch.manual_seed(on_cpu[0])  # for a GPU that the caller has yet to use
            torch.set_rng_state(on_cpu[1])
            torch.cuda.set_rng_state_all(on_gpus)
        elif torch := sys.modules.get("torch"):
            torch.seed()  # at random, as after its import


def _gpu_claims() -> int:
    if "torch" not in sys.modules:
        return 0
    from gele_ray.encoders import devices

    return devices.gpu_claims


def _has_used_cuda() -> bool:
    """Asking CUDA anything else would start it."""
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()

"""The device that a run trains on, and what is copied to it."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware

CUDA_CONTEXT_BYTES = 5e8  # of each process, outside of what torch counts

_frozen_on_gpu: list[nn.Module] = []  # one at most


def claim_device(hardware: Hardware) -> torch.device:
    """Sets this process up for a run, within its threads and its share of the GPU's memory."""
    if hardware.threads:
        torch.set_num_threads(hardware.threads)
        # Decayed accumulators and long recurrences produce denormals, which CPUs handle slowly.
        torch.set_flush_denormal(True)
    if not hardware.has_usable_gpu():
        return torch.device("cpu")
    whole = torch.cuda.get_device_properties(0).total_memory
    # Ray counts shares, but does not enforce them.
    allowed = share_bytes(hardware) / whole if hardware.gpu < 1 else 1.0
    torch.cuda.set_per_process_memory_fraction(allowed)
    return torch.device("cuda")


def share_bytes(hardware: Hardware) -> float:
    """Returns the GPU memory that this worker's tensors may take."""
    share = min(hardware.gpu, 1) * torch.cuda.get_device_properties(0).total_memory
    return float(max(share - CUDA_CONTEXT_BYTES, share / 2))


def upload(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """Copies to the device. A plain `.to` would first wait for all the work queued there."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def keep_frozen_encoder(encoder: nn.Module, device: torch.device) -> None:
    """Moves an encoder to the device, where it stays until another encoder or a run needs room."""
    if device.type == "cpu" or encoder not in _frozen_on_gpu:
        release_frozen_encoder()
        encoder.to(device)
        if device.type != "cpu":
            _frozen_on_gpu.append(encoder)


def release_frozen_encoder() -> None:
    while _frozen_on_gpu:
        _frozen_on_gpu.pop().cpu()
        torch.cuda.empty_cache()


def in_float32(rnn: nn.Module, inputs: Any) -> Any:
    """Runs a GRU or an LSTM. Under autocast, cuDNN's would use fp16 even where bf16 is asked for,
    and fp16's gradients underflow without a loss scale."""
    device = next(rnn.parameters()).device
    if device.type in ("cpu", "meta") or not torch.is_autocast_enabled(device.type):
        return rnn(inputs)[0]
    with torch.autocast(device.type, enabled=False):
        return rnn(inputs.float())[0]

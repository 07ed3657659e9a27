"""The device that a network runs on, and what is copied to it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import padded

CUDA_CONTEXT_BYTES = 5e8  # of each process, outside of what torch counts
_ATTEND_TO_ALL = {"bert", "distilbert", "roberta", "xlm-roberta"}  # with no window and no order

gpu_claims = 0  # how often this process has had its memory capped
_frozen_on_gpu: list[nn.Module] = []  # those that are held, and the latest
_held: WeakSet["HeldEncoder"] = WeakSet()


def claim_device(hardware: Hardware) -> torch.device:
    """Sets this process up for a run, within its threads and its share of the GPU's memory."""
    global gpu_claims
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
    gpu_claims += 1
    return torch.device("cuda")


def give_back_gpu(cap: float) -> None:
    """Frees the memory that runs have left on the GPU, and sets the cap that it had before."""
    torch.cuda.set_per_process_memory_fraction(cap)
    release_frozen_encoders()
    gc.collect()  # a learner and its closures refer to each other
    torch.cuda.empty_cache()


def share_bytes(hardware: Hardware) -> float:
    """Returns the GPU memory that this worker's tensors may take."""
    share = min(hardware.gpu, 1) * torch.cuda.get_device_properties(0).total_memory
    return float(max(share - CUDA_CONTEXT_BYTES, share / 2))


@contextmanager
def tensor_cores() -> Iterator[None]:
    """Within it a GPU multiplies in TF32, wherever cuDNN's convolutions would, as by default."""
    matmul = torch.backends.cuda.matmul
    cudnn: Any = torch.backends.cudnn  # its flags have no annotations
    before, matmul.fp32_precision = matmul.fp32_precision, cudnn.conv.fp32_precision
    try:
        yield
    finally:
        matmul.fp32_precision = before


def upload(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """Copies to the device. A plain `.to` would first wait for all the work queued there."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def padded_inputs(model: Any, texts: Sequence[Any], padding: int) -> tuple[dict[str, Any], Tensor]:
    """Returns a transformer's arguments for lists of ids, and where their tokens are, (B, T)."""
    ids, real = padded(texts, padding).values()
    tokens, mask = upload(np.stack([ids, real]), model.device)
    config, attended = model.config, mask
    plain = config.model_type in _ATTEND_TO_ALL and not getattr(config, "is_decoder", False)
    if model.device.type != "cpu" and plain and config._attn_implementation == "sdpa":
        # Given (B, T), the library reads it to see if anything is masked, which waits for the GPU.
        attended = None if real.all() else mask.bool()[:, None, None]
    return {"input_ids": tokens, "attention_mask": attended}, mask


class HeldEncoder:
    """For as long as this is kept, the encoder does not leave the GPU to make room."""

    def __init__(self, encoder: nn.Module) -> None:
        self.encoder = encoder
        _held.add(self)


def keep_frozen_encoder(encoder: nn.Module, device: torch.device) -> None:
    """Moves an encoder to the device, where it stays until another encoder or a run needs room."""
    if device.type == "cpu":
        _take_off_gpu(encoder)
    elif encoder not in _frozen_on_gpu:
        release_frozen_encoders()
        _frozen_on_gpu.append(encoder.to(device))


def release_frozen_encoders() -> None:
    """Takes those off the GPU that nobody holds."""
    for encoder in set(_frozen_on_gpu) - {held.encoder for held in _held}:
        _take_off_gpu(encoder)


def _take_off_gpu(encoder: nn.Module) -> None:
    if encoder.cpu() in _frozen_on_gpu:
        _frozen_on_gpu.remove(encoder)
        torch.cuda.empty_cache()


def in_float32(rnn: nn.Module, inputs: Any) -> Any:
    """Runs a GRU or an LSTM. Under autocast, cuDNN's would use fp16 even where bf16 is asked for,
    and fp16's gradients underflow without a loss scale."""
    device = next(rnn.parameters()).device
    if device.type in ("cpu", "meta") or not torch.is_autocast_enabled(device.type):
        return rnn(inputs)[0]
    with torch.autocast(device.type, enabled=False):
        return rnn(inputs.float())[0]

"""What the learners of all PyTorch models share."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gele_ray.hardware import Hardware
from gele_ray.models.contract import Arrays, Learner


def claim_device(hardware: Hardware) -> torch.device:
    """Sets this process up for a run. A GPU share without CUDA (a logical GPU) means the CPU."""
    torch.set_num_threads(hardware.threads)
    # Decayed accumulators and long recurrences produce denormals, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    return torch.device("cuda" if hardware.gpu and torch.cuda.is_available() else "cpu")


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


def copy_into(tensors: Mapping[str, Tensor], arrays: Arrays) -> None:
    with torch.no_grad():
        for name, tensor in tensors.items():
            tensor.copy_(torch.tensor(arrays[name]))


class TorchLearner(Learner):
    network: nn.Module

    def __init__(self, seed: int, hardware: Hardware) -> None:
        self.place = claim_device(hardware)
        on_gpu = self.place.type == "cuda"
        self.device = torch.cuda.get_device_name(self.place) if on_gpu else "cpu"
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def weights(self) -> Arrays:
        return to_arrays(self.network.state_dict())

    def load_weights(self, weights: Arrays) -> None:
        copy_into(self.network.state_dict(), weights)

    def details(self) -> dict[str, Any]:
        parameters = list(self.network.parameters())
        return {
            "parameters": sum(parameter.numel() for parameter in parameters),
            "model_bytes": sum(parameter.nbytes for parameter in parameters),
        }

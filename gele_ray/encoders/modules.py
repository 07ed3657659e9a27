"""Calls a network that may be anyone's, and reads what it returns."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def called_with_tokens(network: nn.Module, ids: Tensor, mask: Tensor, **more: Tensor) -> Any:
    """Gives them by transformers' names, or in this order if `forward` has other names."""
    named = {"input_ids": ids, "attention_mask": mask}
    try:
        inspect.signature(network.forward).bind(**named, **more)
    except TypeError:
        return network(ids, mask, **more)
    return network(**named, **more)


def logits_and_loss(output: Any) -> tuple[Any, Any]:
    """Reads logits alone, a pair of them and a loss, or a mapping such as transformers' outputs."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"], output.get("loss")
    if isinstance(output, tuple | list) and len(output) == 2:
        first, second = output  # transformers' own pairs have the loss first
        return (first, second) if getattr(first, "ndim", 0) == 2 else (second, first)
    return output, None

"""What one pass of a sentence encoder can give, beside its own vector for each text."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal, NamedTuple


class Output(NamedTuple):
    """A column of the features.

    `means` and `maxima` pool the tokens of `number` evenly spaced layers, which end with the last.
    `states` is every token's state after so many layers.
    """

    kind: Literal["vector", "means", "maxima", "states"]
    number: int = 0

    @property
    def name(self) -> str:
        return f"{self.kind}{self.number or ''}"

    def of(self, found: Sequence[Any], mask: Any, arrays: ModuleType) -> Any:
        """Returns it for a batch: (B, size), or (B, T, W) for `states`.

        `found` is the vectors, then the states before the first layer and after each. `mask` is
        (B, T), and `arrays` is numpy or torch, whichever these belong to.
        """
        vectors, *states = found
        if self.kind == "vector":
            return vectors
        if self.kind == "states":
            return states[self.number]
        depth, is_token = len(states) - 1, mask[:, :, None] > 0
        layers = [states[depth * (n + 1) // self.number] for n in range(self.number)]
        if self.kind == "maxima":
            pooled = [arrays.amax(arrays.where(is_token, layer, -1e30), 1) for layer in layers]
        else:
            pooled = [arrays.where(is_token, layer, 0).sum(1) / is_token.sum(1) for layer in layers]
        return arrays.concatenate(pooled, 1)


VECTOR = Output("vector")

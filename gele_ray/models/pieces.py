"""Cuts a batch into pieces of like length, so that little of the work is on padding."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What one more forward and backward pass costs, in tokens. A GPU is better off with few passes.
PASS_TOKENS = {"cpu": 64, "cuda": 8192}
MOST_TOKENS = {"cpu": 2048, "cuda": 8192}  # padded, in one piece: it bounds the activations


def pieces(lengths: NDArray[np.int64], device: str) -> list[NDArray[np.int64]]:
    """The texts' places in the batch, grouped so that padded tokens and passes cost least."""
    return cheapest_groups(lengths, MOST_TOKENS[device], PASS_TOKENS[device])


def cheapest_groups(
    lengths: NDArray[np.int64], most_tokens: int, pass_tokens: int
) -> list[NDArray[np.int64]]:
    """Groups texts of like length, where one more group costs as much as `pass_tokens`."""
    order = np.argsort(lengths, kind="stable")
    least, starts = np.zeros(len(order) + 1), [0]  # for the shortest 0, 1, 2... texts
    for end, longest in enumerate(lengths[order], start=1):
        first = max(end - max(most_tokens // longest, 1), 0)
        costs = least[first:end] + (end - np.arange(first, end)) * longest
        least[end] = costs.min() + pass_tokens
        starts.append(first + int(costs.argmin()))
    found, end = [], len(order)
    while end:
        found.append(order[starts[end] : end])
        end = starts[end]
    return found


def by_length(lengths: Sequence[int] | NDArray[Any], tokens: int) -> Iterator[NDArray[np.int64]]:
    """Groups of texts of like length, each at most `tokens` once padded (or else one text)."""
    order = np.argsort(-np.asarray(lengths), kind="stable")
    while len(order):
        count = max(1, tokens // int(lengths[order[0]]))
        yield order[:count]
        order = order[count:]

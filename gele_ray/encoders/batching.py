"""The batcher: it groups texts of like length, so that little of the work is on padding."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Encoded = Any  # an array with a row for each text, or a list with each text's (T, W)
Work = Literal["sentences", "states", "fine-tuning"]


class Budget(NamedTuple):
    """How texts are cut into batches. Both numbers count tokens, with their padding."""

    tokens: int  # in one batch, which bounds the activations; a longer text is alone in its own
    pass_tokens: int | None = None  # what one more batch costs. With None, every batch is filled


# In training the cut decides the dropout masks, and so the results. A CPU's batches must fit its
# caches, and a GPU is better off with few passes.
ON_A_CPU = {"sentences": Budget(768), "states": Budget(1024), "fine-tuning": Budget(2048, 64)}
ON_A_GPU = {"sentences": Budget(16_384), "states": Budget(8192), "fine-tuning": Budget(8192, 8192)}
CONVERTED = Budget(768, 12)  # for an encoder in ONNX
ONE_BY_ONE = Budget(1)


def budget_for(work: Work, device_type: str) -> Budget:
    return (ON_A_CPU if device_type == "cpu" else ON_A_GPU)[work]


def batches(lengths: NDArray[np.int64], budget: Budget) -> list[Rows]:
    """Returns the texts' places in groups, the longest texts' first, so that they cost least."""
    found = []
    if budget.pass_tokens is None:
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            count = max(budget.tokens // lengths[order[0]], 1)
            found.append(order[:count])
            order = order[count:]
        return found
    order = np.argsort(lengths, kind="stable")
    least, starts = np.zeros(len(order) + 1), [0]  # for the shortest 0, 1, 2... texts
    for end, longest in enumerate(lengths[order], start=1):
        first = max(end - max(budget.tokens // longest, 1), 0)
        costs = least[first:end] + (end - np.arange(first, end)) * longest
        least[end] = costs.min() + budget.pass_tokens
        starts.append(first + int(costs.argmin()))
    end = len(order)
    while end:
        found.append(order[starts[end] : end])
        end = starts[end]
    return found


def in_batches(
    encode: Callable[[Rows], tuple[list[NDArray[Any]], NDArray[Any] | None]],
    lengths: NDArray[np.int64],
    budget: Budget,
    pool: Executor | None = None,
) -> list[Encoded]:
    """Encodes each batch, and returns each output in the texts' own order.

    `encode` gives the outputs, each (B, size) or (B, T, W), and the mask of the tokens, (B, T).
    """

    def unpadded(batch: Rows) -> list[Encoded]:
        outputs, mask = encode(batch)
        return [part if part.ndim == 2 else _by_text(part, mask) for part in outputs]

    groups = batches(lengths, budget)
    found: list[Encoded] = []
    places = np.argsort(np.concatenate(groups))
    encoded = pool.map(unpadded, groups) if pool and len(groups) > 1 else map(unpadded, groups)
    for parts in zip(*encoded, strict=True):
        if isinstance(parts[0], list):
            texts = list(chain.from_iterable(parts))
            found.append([texts[place] for place in places])
        else:
            found.append(np.concatenate(parts, dtype=np.float32)[places])
    return found


def _by_text(states: NDArray[Any], mask: Any) -> list[NDArray[Any]]:
    return [text[is_token > 0] for text, is_token in zip(states, mask, strict=True)]


def lengths_of(texts: Sequence[Any]) -> NDArray[np.int64]:
    return np.array([len(tokens) for tokens in texts])


def padded(texts: Sequence[Any], padding: int) -> dict[str, NDArray[np.int64]]:
    """Returns `input_ids` and `attention_mask`, each (B, T), for these lists of ids."""
    lengths = lengths_of(texts)
    is_token = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(is_token.shape, padding, dtype=np.int64)
    ids[is_token] = np.concatenate(texts)
    return {"input_ids": ids, "attention_mask": is_token.astype(np.int64)}

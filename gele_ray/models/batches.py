"""Which rows a run trains on, and which of them each step sees."""

import numpy as np
from numpy.typing import NDArray


def shuffled_batches(rows: int, size: int | None, seed: int, epoch: int) -> list[NDArray[np.int64]]:
    """One epoch. A last batch of one row joins the one before, as batch norm needs two."""
    if size is None:
        return [np.arange(rows)]
    # RandomState's stream is frozen across numpy versions; Generator's is not.
    order = np.random.RandomState([seed, epoch]).permutation(rows)
    return np.split(order, range(size, rows - (size > 1), size))


def nested_sample(classes: NDArray[np.int64], size: int, seed: int) -> NDArray[np.int64]:
    """Draws a stratified sample with every class. Under one seed, a larger holds a smaller."""
    rng, counts = np.random.RandomState([seed, 0, 0]), np.bincount(classes)
    order = np.lexsort((rng.permutation(len(classes)), classes))
    sorted_classes = classes[order]
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[sorted_classes]  # within its class
    # A class's rows are spread evenly from 0 to 1, but its first comes before all others.
    places = (rank + rng.random_sample(len(counts))[sorted_classes]) / counts[sorted_classes] - (
        rank == 0
    )
    return np.sort(order[np.argsort(places, kind="stable")[:size]])

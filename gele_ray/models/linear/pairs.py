"""What a model that reads each side of a pair by itself learns from: the two sides' difference,
their overlap and their likeness.

`sides` has two rows for each pair, the first side's and then the second's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

# All of these decide results.
KNOTS = 6  # of a likeness from 0 to 1, between which a linear model's response to it is straight
# The weights of the difference, its size, the product, the sum and the measures of likeness. The
# sum is mostly the topic, which would drown what relates the sides.
SHARES = np.array([0.25, 0.25, 0.2, 0.1, 0.2])


def related_counts(sides: Any, whole: Any) -> Any:
    """Sparse (2n, words) -> (n, 3 * words + 3 * KNOTS), of which none is negative.

    It is what only the first side has, what only the second has, and what both have. The likeness
    is taken from `whole`, which also has the words that training never saw: a rare name that both
    sides share says most.
    """
    from scipy.sparse import csr_matrix, hstack

    def totals(matrix: Any) -> Floats:
        return np.asarray(matrix.sum(axis=1)).clip(min=1e-12)

    a, b = whole[::2], whole[1::2]
    cosine = totals(a.multiply(b)) / np.sqrt(totals(a.power(2)) * totals(b.power(2))).clip(min=1e-6)
    covered = [
        totals(own.multiply(other > 0)) / totals(own).clip(min=1e-6)
        for own, other in ((a, b), (b, a))
    ]
    places = (KNOTS - 1) * np.hstack([cosine, *covered])[:, :, None]
    likeness = (1 - np.abs(places - np.arange(KNOTS))).clip(min=0).reshape(len(places), -1)
    first, second = sides[::2], sides[1::2]
    both = first.minimum(second)
    parts = [first - both, second - both, both, csr_matrix(likeness)]
    return hstack(parts, format="csr", dtype=sides.dtype)


def related_vectors(sides: Floats, layers: int) -> list[Floats]:
    """Centred vectors, (2n, layers * W), to the parts that `SHARES` weighs: four of (n, W), and the
    likeness in each layer. The layers are otherwise summed, which keeps a head's fit quick."""
    by_layer = sides.reshape(len(sides) // 2, 2, layers, -1)
    lengths = np.linalg.norm(by_layer, axis=3).clip(min=1e-6)  # (n, 2, layers)
    products = np.vecdot(by_layer[:, 0], by_layer[:, 1])
    distances = np.linalg.norm(by_layer[:, 0] - by_layer[:, 1], axis=2)
    likeness = [products / lengths.prod(axis=1), distances, lengths[:, 0] - lengths[:, 1]]
    u, v = by_layer.sum(axis=2).swapaxes(0, 1)
    return [u - v, np.abs(u - v), u * v, u + v, np.hstack(likeness)]


def scaling_of(parts: list[Floats]) -> tuple[Floats, Floats]:
    """Returns the centre and the scale that give the parts, side by side, their `SHARES` of a mean
    square length of 1. The measures of likeness count equally."""
    variances = [part.var(axis=0, dtype=np.float64) for part in parts]
    spreads = [np.full(len(own), own.sum()) for own in variances[:-1]]
    spreads.append(len(variances[-1]) * variances[-1])
    scales = [
        np.sqrt(np.where(s > 1e-10, s, 1) / share) for s, share in zip(spreads, SHARES, strict=True)
    ]
    centres = [part.mean(axis=0, dtype=np.float64) for part in parts]
    return np.concatenate(centres, dtype=np.float32), np.concatenate(scales, dtype=np.float32)

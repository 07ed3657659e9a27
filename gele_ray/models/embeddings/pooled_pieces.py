"""Logistic regression on texts that were encoded in pieces.

Each piece gets its own logits, and a text's are their soft maximum. So one sentence can decide,
which a mean of the vectors would drown. With small weights it is that mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import SCORES_AT_ONCE
from gele_ray.models.embeddings.vectors import piece_vectors_of
from gele_ray.models.linear.base import LinearClassifier
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

SHARPNESS = 5.0  # of the soft maximum: towards 0 it is the mean
MAX_ITERATIONS, TOLERANCE = 150, 1e-4

Floats = NDArray[Any]


@dataclass(frozen=True)
class Pieces:
    """The vectors of some texts' pieces. It slices by texts, as a matrix of their rows would."""

    vectors: Floats  # (pieces, width)
    bounds: NDArray[np.int64]  # (texts + 1,)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bounds) - 1, self.vectors.shape[1]

    def __getitem__(self, texts: slice) -> "Pieces":
        bounds = self.bounds[texts.start : texts.stop + 1]
        return Pieces(self.vectors[bounds[0] : bounds[-1]], bounds - bounds[0])

    def parts(self, classes: int) -> Iterator[slice]:
        size = max(SCORES_AT_ONCE // (classes * int(np.diff(self.bounds).max())), 1)
        return (slice(first, first + size) for first in range(0, self.shape[0], size))

    def pooled(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Returns the texts' logits, (texts, classes), and each piece's part in them."""
        starts, counts = self.bounds[:-1], np.diff(self.bounds)
        logits = SHARPNESS * (self.vectors @ coefficients)  # (pieces, classes)
        highest = np.maximum.reduceat(logits, starts)
        parts = np.exp((logits - highest.repeat(counts, axis=0)).clip(min=-30))  # no denormals
        totals = np.add.reduceat(parts, starts)
        pooled = (highest + np.log(totals / counts[:, None])) / SHARPNESS
        return pooled, parts / totals.repeat(counts, axis=0)


class PooledPieces(LinearClassifier):
    """Its vectors are centred and scaled as `LogisticClassifier`'s, so C means the same."""

    def __init__(self, task: Task, C: float, class_weight: ClassWeight) -> None:
        super().__init__(task)
        self.C, self.class_weight = C, class_weight

    def fit(self, train: TrainingSet) -> Pieces:
        from scipy.optimize import minimize

        vectors, bounds = piece_vectors_of(train.features)
        centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        vectors -= centre
        scale = np.sqrt(np.einsum("ij,ij->i", vectors, vectors).mean(dtype=np.float64)) or 1
        vectors /= np.float32(scale)
        self.arrays = {"centre": centre, "scale": np.array([scale], dtype=np.float32)}
        pieces, task = Pieces(vectors, bounds), train.weighted(self.class_weight).task
        (rows, width), classes = pieces.shape, task.classes

        def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
            point = flat.reshape(width + 1, classes)  # the intercepts last
            loss = (point[:-1] ** 2).sum() / (2 * self.C)
            gradient = np.r_[point[:-1] / self.C, [np.zeros(classes)]]
            for texts in pieces.parts(classes):
                part = pieces[texts]
                logits, shares = part.pooled(point[:-1].astype(np.float32))
                added, slopes = task.loss_and_slopes(logits + point[-1], train.labels[texts])
                shares *= slopes.astype(np.float32).repeat(np.diff(part.bounds), axis=0)
                gradient += np.r_[part.vectors.T @ shares, [slopes.sum(axis=0)]]
                loss += added
            return float(loss) / rows, gradient.ravel() / rows

        options = {"maxiter": MAX_ITERATIONS, "gtol": TOLERANCE}
        start = np.zeros((width + 1) * classes)
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        fitted = found.x.reshape(width + 1, classes)
        self.keep_linear({"coefficients": fitted[:-1].T, "intercepts": fitted[-1]})
        return pieces

    def inputs(self, features: Features) -> Pieces:
        vectors, bounds = piece_vectors_of(features)
        vectors -= self.arrays["centre"]
        vectors /= self.arrays["scale"]
        return Pieces(vectors, bounds)

    def text_vectors(self, features: Features) -> Floats:
        pieces = self.inputs(features)
        return np.add.reduceat(pieces.vectors, pieces.bounds[:-1])

    def margins(self, inputs: Pieces) -> Floats:
        parts = (inputs[texts] for texts in inputs.parts(self.task.classes))
        logits = np.concatenate([part.pooled(self.arrays["coefficients"])[0] for part in parts])
        return np.asarray(logits + self.arrays["intercepts"])

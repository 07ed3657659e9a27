"""The linear classifiers that stand on sentence vectors, and their solvers."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.encoders.outputs import VECTOR, Output
from gele_ray.encoders.sentences import piece_vectors_of
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays, slices
from gele_ray.models.linear.base import LinearClassifier, weights_of
from gele_ray.models.linear.pairs import related_vectors, scaling_of
from gele_ray.models.ordered_head import fit_ordered
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task, WeightByNumber

MAX_ITERATIONS = 500
TOLERANCE = 1e-5  # the gradient is a mean over the rows, so the usual one stops large sets early
PIECE_ITERATIONS, PIECE_TOLERANCE = 150, 1e-4
SCIKIT_LEARN_UP_TO = 1 << 28  # texts times classes, of which it holds several arrays
LOSSES_AT_ONCE = 1 << 24  # texts times labels
SHARPNESS = 5.0  # of the soft maximum over a text's pieces: towards 0 it is the mean
COSINE_SCALE = 20.0  # turns cosines into logits, as in the training of most sentence encoders

Floats = NDArray[Any]


class VectorClassifier(LinearClassifier):
    """A head on an encoder's `outputs`, which are centred and scaled to a mean square length of 1.

    One number scales all of a layer's dimensions, so the encoder's geometry stays, the layers count
    equally, and a value of C means the same for every encoder.
    """

    def __init__(
        self,
        task: Task,
        C: float,
        class_weight: ClassWeight,
        outputs: tuple[Output, ...] = (VECTOR,),
    ) -> None:
        super().__init__(task)
        self.C, self.class_weight, self.outputs = C, class_weight, outputs
        self.blocks = sum(output.number or 1 for output in outputs)

    def read(self, features: Features) -> Floats:
        """Returns a copy of the outputs, one after another: (texts, d), or (pairs, 2, d)."""
        parts = [features.sides.matrix(output.name) for output in self.outputs]
        vectors = np.hstack(parts) if len(parts) > 1 else parts[0]
        return vectors.reshape(*features.row_of.shape, vectors.shape[1])

    def standardised(self, vectors: Floats) -> Floats:
        """Fits the `centre` and the `scale` to these vectors, and applies them in place."""
        if vectors.ndim == 3:
            parts = related_vectors(self.standardised(_by_side(vectors)), self.blocks)
            centre, scale = scaling_of(parts)
            self.arrays |= {"pair_centre": centre, "pair_scale": scale}
            return self._of_pairs(parts)
        centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        vectors -= centre
        by_block = vectors.reshape(len(vectors), self.blocks, -1)  # `var` would take a copy
        variances = np.einsum("ijk,ijk->ij", by_block, by_block).mean(axis=0, dtype=np.float64)
        scale = np.sqrt(self.blocks * np.where(variances, variances, 1)).astype(np.float32)
        scale = scale.repeat(by_block.shape[2] if self.blocks > 1 else 1)
        self.arrays = {"centre": centre, "scale": scale}
        vectors /= scale
        return vectors

    def _of_pairs(self, parts: list[Floats]) -> Floats:
        return np.asarray(
            (np.hstack(parts) - self.arrays["pair_centre"]) / self.arrays["pair_scale"]
        )

    def scaled(self, vectors: Floats) -> Floats:
        if vectors.ndim == 3:
            return self._of_pairs(related_vectors(self.scaled(_by_side(vectors)), self.blocks))
        vectors -= self.arrays["centre"]
        vectors /= self.arrays["scale"]
        return vectors

    def inputs(self, features: Features) -> Any:
        return self.scaled(self.read(features))

    def text_vectors(self, features: Features) -> Any:
        """The last layer's, as the others tell more of a text's form than of its meaning."""
        inputs = self.inputs(features.sides)
        last = inputs[:, -inputs.shape[1] // self.blocks :]
        return last[::2] + last[1::2] if features.are_pairs else last


def _by_side(pairs: Floats) -> Floats:
    return pairs.reshape(-1, pairs.shape[2])


class PiecesClassifier(VectorClassifier):
    """Logistic regression on each piece of a text, under their soft maximum."""

    def fit(self, train: TrainingSet) -> Any:
        vectors, bounds = piece_vectors_of(train.features)
        pieces = TextsInPieces(self.standardised(vectors), bounds)
        self.keep_linear(fit_pooled(pieces, train.weighted(self.class_weight), self.C))
        return pieces

    def inputs(self, features: Features) -> Any:
        vectors, bounds = piece_vectors_of(features)
        return TextsInPieces(self.scaled(vectors), bounds)

    def text_vectors(self, features: Features) -> Any:
        pieces = self.inputs(features)
        return np.add.reduceat(pieces.vectors, pieces.bounds[:-1])

    def margins(self, inputs: Any) -> Any:
        parts = (inputs[texts] for texts in inputs.parts(self.task.classes))
        logits = np.concatenate([part.pooled(self.arrays["coefficients"])[0] for part in parts])
        return logits + self.arrays["intercepts"]


class LogisticClassifier(VectorClassifier):
    def fit(self, train: TrainingSet) -> Any:
        inputs = self.standardised(self.read(train.features))
        self.keep_linear(self._solved(inputs, train))
        return inputs

    def _solved(self, inputs: Any, train: TrainingSet) -> Arrays:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        labels, C, weight = train.labels, self.C, train.task.by_number(self.class_weight)
        if self.task.order:  # the log loss bends about a fifth as much as squares do
            return fit_ordered(inputs, train, 5 / C, self.class_weight)
        if not self.task.classes_compete:
            return fit_each_label(inputs, labels, C, weight, MAX_ITERATIONS)
        if len(inputs) * self.task.classes > SCIKIT_LEARN_UP_TO:
            return fit_softmax(inputs, labels, C, weight, MAX_ITERATIONS, TOLERANCE)
        solver = LogisticRegression(
            C=C, class_weight=weight, max_iter=MAX_ITERATIONS, tol=TOLERANCE
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return weights_of(solver.fit(inputs, labels))


class NearestDescription(LinearClassifier):
    """Scores each class by the cosine between the text and the class's description."""

    def fit(self, train: TrainingSet) -> Any:
        return self.inputs(train.features)  # nothing is learnt from them

    def inputs(self, features: Features) -> Any:
        vectors = features.matrix("vector")
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


@dataclass(frozen=True)
class TextsInPieces:
    """The vectors of some texts' pieces. It slices by texts, as a matrix of their rows would.

    Each piece gets its own logits, and a text's are their soft maximum. So one sentence can decide,
    which a mean of the vectors would drown. With small weights it is that mean.
    """

    vectors: Floats  # (pieces, width)
    bounds: NDArray[np.int64]  # (texts + 1,)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bounds) - 1, self.vectors.shape[1]

    def __getitem__(self, texts: slice | NDArray[np.int64]) -> "TextsInPieces":
        if isinstance(texts, slice):  # which needs no copy
            bounds = self.bounds[texts.start : texts.stop + 1]
            return TextsInPieces(self.vectors[bounds[0] : bounds[-1]], bounds - bounds[0])
        parts = [self.vectors[self.bounds[text] : self.bounds[text + 1]] for text in texts]
        return TextsInPieces(np.concatenate(parts), np.cumsum([0, *map(len, parts)]))

    def parts(self, classes: int) -> Iterator[slice]:
        return slices(self.shape[0], SCORES_AT_ONCE // (classes * int(np.diff(self.bounds).max())))

    def pooled(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Returns the texts' logits, (texts, classes), and each piece's part in them."""
        starts, counts = self.bounds[:-1], np.diff(self.bounds)
        logits = SHARPNESS * (self.vectors @ coefficients)  # (pieces, classes)
        highest = np.maximum.reduceat(logits, starts)
        parts = np.exp((logits - highest.repeat(counts, axis=0)).clip(min=-30))  # no denormals
        totals = np.add.reduceat(parts, starts)
        pooled = (highest + np.log(totals / counts[:, None])) / SHARPNESS
        return pooled, parts / totals.repeat(counts, axis=0)


def fit_pooled(pieces: TextsInPieces, train: TrainingSet, C: float) -> Arrays:
    """Minimises the task's loss of the pooled logits."""
    (rows, width), classes = pieces.shape, train.task.classes

    def add_loss(point: Floats, loss: float, gradient: Floats) -> float:
        for texts in pieces.parts(classes):
            part = pieces[texts]
            logits, shares = part.pooled(point[:-1].astype(np.float32))
            added, slopes = train.task.loss_and_slopes(logits + point[-1], train.labels[texts])
            shares *= slopes.astype(np.float32).repeat(np.diff(part.bounds), axis=0)
            gradient += np.r_[part.vectors.T @ shares, [slopes.sum(axis=0)]]
            loss += added
        return loss

    start = np.zeros((width + 1, classes))
    return _minimised(add_loss, start, C, rows, maxiter=PIECE_ITERATIONS, gtol=PIECE_TOLERANCE)


def fit_softmax(
    inputs: Floats, labels: Floats, C: float, class_weight: WeightByNumber, steps: int, tol: float
) -> Arrays:
    """Minimises the loss of scikit-learn's `LogisticRegression`, with its solver and its stop, but
    never holds every text's score for every class."""
    from sklearn.utils.class_weight import compute_sample_weight

    (rows, width), classes = inputs.shape, int(labels.max()) + 1
    weights = compute_sample_weight(class_weight, labels).astype(np.float32)

    def add_loss(point: Floats, loss: float, gradient: Floats) -> float:
        single = point.astype(np.float32)
        for part in slices(rows, SCORES_AT_ONCE // classes):
            logits = inputs[part] @ single[:-1] + single[-1]
            logits -= logits.max(axis=1, keepdims=True)
            true, slopes = (np.arange(len(logits)), labels[part]), np.exp(logits)
            totals = slopes.sum(axis=1)
            loss += (weights[part] * (np.log(totals) - logits[true])).sum(dtype=np.float64)
            slopes *= (weights[part] / totals)[:, None]
            slopes[true] -= weights[part]
            gradient[:-1] += inputs[part].T @ slopes
            gradient[-1] += slopes.sum(axis=0)
        return loss

    stop: dict[str, Any] = {"maxiter": steps, "gtol": tol, "ftol": 64 * np.finfo(float).eps}
    return _minimised(add_loss, np.zeros((width + 1, classes)), C, rows, maxls=50, **stop)


def fit_each_label(
    inputs: Floats, labels: Floats, C: float, class_weight: WeightByNumber, steps: int
) -> Arrays:
    """Gives scikit-learn's one-vs-rest fit, but each step reads the inputs once for all labels."""
    from scipy.special import expit

    rows, width = inputs.shape
    positives = labels.sum(axis=0).clip(0.5, rows - 0.5)
    sizes = np.stack([positives, rows - positives])
    of_positive, of_negative = (rows / 2 / sizes).astype(np.float32)
    rate = np.full(len(positives), 0.5) if class_weight else positives / rows
    if isinstance(class_weight, dict):
        of_positive, of_negative = np.array(list(class_weight.values()), np.float32), np.float32(1)
        rate = of_positive * positives / (of_positive * positives + sizes[1])
    # A rare label's loss is flat. Scaling its variables gives all labels a like curvature.
    scale = (rows * rate * (1 - rate) / width + 1 / C) ** -0.5
    scales = np.r_[np.tile(scale, (width, 1)), [(rows * rate * (1 - rate)) ** -0.5]]

    def add_loss(point: Floats, loss: float, gradient: Floats) -> float:
        single = point.astype(np.float32)
        for part in slices(rows, LOSSES_AT_ONCE // labels.shape[1]):
            signs = np.where(labels[part], np.float32(-1), np.float32(1))
            weights = np.where(labels[part], of_positive, of_negative) if class_weight else 1
            against = signs * (inputs[part] @ single[:-1] + single[-1])
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
            slopes = weights * signs * expit(against)
            gradient[:-1] += inputs[part].T @ slopes
            gradient[-1] += slopes.sum(axis=0, dtype=np.float64)
            loss += (weights * losses).sum(dtype=np.float64)
        return loss

    start = np.r_[np.zeros((width, len(rate))), [np.log(rate / (1 - rate))]]
    return _minimised(add_loss, start, C, scales=scales, maxiter=steps, ftol=1e-7)


def _minimised(
    add_loss: Callable[[Floats, float, Floats], float],
    start: Floats,
    C: float,
    rows: int = 1,
    scales: Floats | float = 1.0,
    **options: Any,
) -> Arrays:
    """Runs L-BFGS over a point, (width + 1, classes) with the intercepts last, in `scales`.

    `add_loss` gets a point with its penalty and that one's gradient, and adds the texts' to both.
    The solver sees their sums divided by `rows`.
    """
    from scipy.optimize import minimize

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        point = flat.reshape(start.shape) * scales
        gradient = np.r_[point[:-1] / C, [np.zeros(start.shape[1])]]
        loss = add_loss(point, (point[:-1] ** 2).sum() / (2 * C), gradient)
        return float(loss) / rows, (gradient * scales).ravel() / rows

    first = (start / scales).ravel()
    found = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options=options)
    fitted = found.x.reshape(start.shape) * scales
    return {"coefficients": fitted[:-1].T, "intercepts": fitted[-1]}

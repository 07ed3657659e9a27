"""Ridge regression under an RBF kernel, on a sentence encoder's outputs.

The kernel is taken with a fixed number of centres (Nyström's method), so the fit's time is linear
in the rows and its memory constant. Shapes: n texts, d inputs, m centres, k classes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hashing import digest_numbers
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays, slices
from gele_ray.models.embeddings.classifiers import Floats, VectorClassifier
from gele_ray.models.ordered_head import ordered_logits
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.decision import Decision
from gele_ray.task.labels import strata
from gele_ray.task.tasks import Scores, Targets

# All of these decide results. The inputs have a mean square length of 1.
GAMMA = 0.5
CENTRES = 1536
LINEAR_WEIGHT = 0.4  # of the inputs themselves, which leaves the centres to what is not linear
JITTER = 1e-3
TEXTS_TO_A_CENTRE = 20  # a mixture of fewer would come close to quoting a text
SAMPLE_ROWS, LEFT_OUT_ROWS = 20_000, 1024  # that give the centres, and the logits' scale

ROWS_AT_ONCE = 2048

_latest: dict[object, "_Equations"] = {}  # a search over C solves the same ones again and again


@dataclass(frozen=True)
class _Equations:
    """All of a fit that does not depend on C. A text's design is its inputs, its whitened kernel
    values less their `mean`, and a 1."""

    arrays: Arrays  # `centre`, `scale` and `centres`
    whitening: Floats  # (m, m)
    mean: Floats  # (m,)
    products: Floats  # of the design with itself
    targets: Floats  # its products with the classes' marks
    left_out: Floats  # the design of a few texts
    left_out_labels: Targets


class KernelClassifier(VectorClassifier):
    """The regression's outputs become logits by one scale, and for several labels one bias, which
    are fitted to what it would say of a text that was left out."""

    def step(self, rows: NDArray[np.int64]) -> float:
        """The loss is the number of rows that it would get wrong if each were left out."""
        return float(self.fit(self.train)) * len(rows)

    def fit(self, train: TrainingSet) -> float:
        from scipy.linalg import cholesky, solve_triangular

        found = self._equations(train)
        penalised = found.products.copy()
        inner = np.arange(len(penalised) - 1)
        penalised[inner, inner] += max(1 / self.C, JITTER)  # less is lost in float32's rounding
        lower = cholesky(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        halfway = solve_triangular(lower, found.targets, lower=True, check_finite=False)
        weights = solve_triangular(lower, halfway, lower=True, trans="T", check_finite=False)

        leverages = solve_triangular(lower, found.left_out.T, lower=True, check_finite=False) ** 2
        labels, kept = found.left_out_labels, (1 - leverages.sum(axis=0)).clip(min=1e-3)
        marks = self.task.marks(labels)
        outputs = marks - (marks - found.left_out @ weights) / kept[:, None]  # (n, k)
        scaled, bias = (ordered_logits if self.task.order else _logit_scale)(outputs, labels, train)
        # Weighting a class's loss shifts its logit by so much, where the model is right.
        shift = np.log(train.weighted(self.class_weight).task.class_weights or 1)

        width = found.arrays["centres"].shape[1]
        linear, kernel, intercepts = weights[:width], weights[width:-1], weights[-1]
        coefficients = np.r_[LINEAR_WEIGHT * linear, found.whitening @ kernel]
        intercepts = scaled(intercepts - found.mean @ kernel) + bias + shift
        self.arrays = dict(found.arrays)
        self.keep_linear({"coefficients": scaled(coefficients).T, "intercepts": intercepts})
        answers = Decision(self.task).answers(self.task.probabilities(scaled(outputs) + bias))
        return TrainingSet(train.features, labels, self.task).errors_in(answers) / len(labels)

    def probabilities(self, features: Features) -> Scores:
        return np.concatenate([self._scores(inputs) for _, inputs in self._in_parts(features)])

    def margins(self, inputs: Any) -> Any:
        return super().margins(np.c_[inputs, _kernel(inputs, self.arrays)])

    def _in_parts(self, features: Features) -> Iterator[tuple[slice, Floats]]:
        for part in slices(len(features), ROWS_AT_ONCE):
            yield part, self.inputs(features.slice(part.start, part.stop))

    def _equations(self, train: TrainingSet) -> _Equations:
        labels = digest_numbers(train.labels.astype(np.int64).ravel())
        key = train.features.key, self.outputs, self.task, labels
        if train.features.key is None or key not in _latest:
            _latest.clear()
            _latest[key] = self._summed(train)
        return _latest[key]

    def _summed(self, train: TrainingSet) -> _Equations:
        from scipy.linalg import cholesky, solve_triangular

        rng = np.random.RandomState(0)
        rows = rng.permutation(len(train.labels))[:SAMPLE_ROWS]
        sample = self.standardised(self.read(train.features.take(rows)))
        centres = _centres(sample, strata(train.labels)[rows], rng)
        self.arrays |= {"centres": centres, "squares": np.square(centres).sum(axis=1)}
        identity = np.eye(len(centres), dtype=np.float32)
        lower = cholesky(_kernel(centres, self.arrays) + JITTER * identity, lower=True)
        whitening = solve_triangular(lower, identity, lower=True).T
        middle = _kernel(sample[:LEFT_OUT_ROWS], self.arrays).mean(axis=0)

        def design(inputs: Floats) -> Floats:
            whitened = (_kernel(inputs, self.arrays) - middle) @ whitening
            return np.asarray(np.c_[LINEAR_WEIGHT * inputs, whitened, np.ones_like(inputs[:, 0])])

        left_out = design(sample[:LEFT_OUT_ROWS])
        size = left_out.shape[1]
        products = np.zeros((size, size), np.float32)
        targets = np.zeros((size, self.task.classes), np.float32)
        for part, inputs in self._in_parts(train.features):
            part_design = design(inputs)
            products += part_design.T @ part_design
            targets += part_design.T @ self.task.marks(train.labels[part]).astype(np.float32)
        labels = train.labels[rows[:LEFT_OUT_ROWS]]
        sums = products, targets, left_out, labels
        return _Equations(dict(self.arrays), whitening, middle @ whitening, *sums)


def _kernel(inputs: Floats, arrays: Arrays) -> Floats:
    """(n, d) -> (n, m)."""
    squares = np.square(inputs).sum(axis=1, keepdims=True) + arrays["squares"]
    centres = arrays["centres"]
    # For one text BLAS would wake its threads, which then spin for longer than the product takes.
    products = np.vecdot(inputs, centres) if len(inputs) == 1 else inputs @ centres.T
    return np.asarray(np.exp(GAMMA * (2 * products - squares)))


def _centres(inputs: Floats, classes: Targets, rng: np.random.RandomState) -> Floats:
    """Draws each from a normal distribution with a class's mean and covariance. Training texts
    would serve as well, but an export would then hold their vectors, from which words can be read.
    """
    groups = np.where(np.bincount(classes)[classes] < TEXTS_TO_A_CENTRE, -1, classes)
    found = [np.zeros_like(inputs[:1])]
    for group, count in zip(*np.unique(groups[:CENTRES], return_counts=True), strict=True):
        if len(own := inputs[groups == group]) >= TEXTS_TO_A_CENTRE:
            mixture = rng.standard_normal((count, len(own))).astype(np.float32) / len(own) ** 0.5
            found.append(own.mean(axis=0) + mixture @ (own - own.mean(axis=0)))
    return np.concatenate(found)


def _logit_scale(
    outputs: Floats, labels: Targets, train: TrainingSet
) -> tuple[Callable[[Floats], Floats], float]:
    """Returns the scaling and the bias of least loss. The scale stays where answers keep their
    order and no score underflows."""
    from scipy.optimize import minimize

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        loss, slopes = train.task.loss_and_slopes(point[0] * outputs + point[1], labels)
        return loss, np.array([(slopes * outputs).sum(), slopes.sum()])

    found = minimize(loss_and_gradient, [5.0, 0.0], jac=True, bounds=[(1, 30), (-15, 15)])
    return lambda values: float(found.x[0]) * values, float(found.x[1])

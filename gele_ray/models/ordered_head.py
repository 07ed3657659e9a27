"""A linear head for ordered classes, which any family can fit on its own features.

Ridge regression predicts two numbers: how high in the order a text stands, and how far from its
middle. So every row informs the same few weights, where a classifier learns each class by itself.
The logits are linear in both, so the head is stored, exported and explained like any linear one.
Shapes: n texts, k classes, and r of those numbers, of which two classes have only the first.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gele_ray.models.classifier import Arrays
from gele_ray.models.training_set import TrainingSet
from gele_ray.stats.metrics import Floats
from gele_ray.task.tasks import ClassWeight, Targets, Task

# All of these decide results.
FOLDS, ENOUGH_HELD_OUT = 5, 1000  # folds are held out until so many texts have been
TOLERANCE = 1e-3  # of the solver for sparse features
PENALTY = 0.1  # on the summed loss of the link; it matters only for a few rows, or very easy ones
LEAST_SLOPE = 0.1  # keeps a higher output a higher class, where too few rows would not


def fit_ordered(inputs: Any, train: TrainingSet, alpha: float, class_weight: ClassWeight) -> Arrays:
    """Gives `coefficients`, (k, features), and `intercepts`, for dense or sparse inputs. `alpha` is
    the penalty on the squared weights."""
    from sklearn.linear_model import Ridge

    contrasts, rows = _contrasts(train.labels, train.task), len(train.labels)
    targets, ridge = contrasts[train.labels].astype(np.float32), Ridge(alpha, tol=TOLERANCE)

    def fitted(features: Any, values: Any) -> tuple[Floats, Floats]:  # (features, r) and (r,)
        ridge.fit(features, values)
        return np.atleast_2d(ridge.coef_).T, np.atleast_1d(ridge.intercept_)

    # A fit is surer of its own rows than of new ones, so the link needs rows that it has not seen.
    folds = np.array_split(np.random.RandomState(0).permutation(rows), min(FOLDS, rows))
    folds, outputs = folds[: math.ceil(ENOUGH_HELD_OUT / len(folds[0]))], []
    for fold in folds:
        others = np.setdiff1d(np.arange(rows), fold)
        weights, intercepts = fitted(inputs[others], targets[others])
        outputs.append(inputs[fold] @ weights + intercepts)
    mix, biases = _link(np.concatenate(outputs), train.labels[np.concatenate(folds)], train)
    weights, intercepts = fitted(inputs, targets)
    # Weighting a class's loss shifts its logit by so much, where the model is right.
    shift = np.log(train.weighted(class_weight).task.class_weights or 1)
    return {"coefficients": (weights @ mix).T, "intercepts": intercepts @ mix + biases + shift}


def ordered_logits(
    outputs: Floats, labels: Targets, train: TrainingSet
) -> tuple[Callable[[Floats], Floats], Floats]:
    """The same head for a ridge regression on the classes' marks, whose `outputs`, (n, k), hold
    both numbers. Returns the linear map from those to logits, and the biases."""
    contrasts = _contrasts(train.labels, train.task)
    mix, biases = _link(outputs @ contrasts, labels, train)
    return lambda values: values @ contrasts @ mix, biases


def _shares(labels: Targets, task: Task) -> Floats:
    sizes = np.bincount(labels, minlength=task.classes) + 0.5
    return np.asarray(sizes / sizes.sum())


def _contrasts(labels: Targets, task: Task) -> Floats:
    """Each class's place and its square, (k, r), uncorrelated and standardised over the rows."""
    roots = np.sqrt(_shares(labels, task))[:, None]
    powers = np.vander(task.places, min(task.classes, 3), increasing=True)
    orthogonal, upper = np.linalg.qr(roots * powers)
    return np.asarray(orthogonal * np.sign(np.diag(upper)) / roots)[:, 1:]


def _link(outputs: Floats, labels: Targets, train: TrainingSet) -> tuple[Floats, Floats]:
    """Fits a slope for each output, (n, r), and a bias for each class, by the log loss. Returns
    the matrix, (r, k), and the biases that make logits of the outputs."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    contrasts, marks = _contrasts(train.labels, train.task), train.task.marks(labels)
    priors, r = np.log(_shares(train.labels, train.task)), contrasts.shape[1]

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax((outputs * point[:r]) @ contrasts.T + priors + point[r:], axis=1)
        errors = np.exp(logs) - marks
        gradient = np.r_[(outputs * (errors @ contrasts)).sum(axis=0), errors.sum(axis=0)]
        return PENALTY * point @ point / 2 - logs[marks].sum(), gradient + PENALTY * point

    bounds = [(LEAST_SLOPE, None), *[(0, None)] * (r - 1), *[(None, None)] * len(priors)]
    start = np.r_[np.ones(r), np.zeros(len(priors))]
    found = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return (found[:r] * contrasts).T, priors + found[r:]

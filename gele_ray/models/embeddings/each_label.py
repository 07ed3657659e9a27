"""Logistic regression for each label of a multi-label task, all fitted together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.models.classifier import Arrays
from gele_ray.task.tasks import ClassWeight

LOSSES_AT_ONCE = 1 << 24  # texts times labels


def fit_each_label(
    inputs: NDArray[np.float32],
    labels: NDArray[Any],
    C: float,
    class_weight: ClassWeight,
    steps: int,
) -> Arrays:
    """Gives scikit-learn's one-vs-rest fit, but each step reads the inputs once for all labels."""
    from scipy.optimize import minimize
    from scipy.special import expit

    (rows, width), size = inputs.shape, max(LOSSES_AT_ONCE // labels.shape[1], 1)
    positives = labels.sum(axis=0).clip(0.5, rows - 0.5)
    of_positive, of_negative = (rows / 2 / np.stack([positives, rows - positives])).astype(
        np.float32
    )
    # A rare label's loss is flat. Scaling its variables gives all labels a like curvature.
    rate = np.full(len(positives), 0.5) if class_weight else positives / rows
    scale = (rows * rate * (1 - rate) / width + 1 / C) ** -0.5
    scales = np.r_[np.tile(scale, (width, 1)), [(rows * rate * (1 - rate)) ** -0.5]]

    def loss_and_gradient(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        point = flat.reshape(scales.shape) * scales  # (width + 1, labels), the intercepts last
        single, gradient = point.astype(np.float32), np.r_[point[:-1] / C, [np.zeros(len(rate))]]
        loss = (point[:-1] ** 2).sum() / (2 * C)
        for part in (slice(first, first + size) for first in range(0, rows, size)):
            signs = np.where(labels[part], np.float32(-1), np.float32(1))
            weights = np.where(labels[part], of_positive, of_negative) if class_weight else 1
            against = signs * (inputs[part] @ single[:-1] + single[-1])
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
            slopes = weights * signs * expit(against)
            gradient[:-1] += inputs[part].T @ slopes
            gradient[-1] += slopes.sum(axis=0, dtype=np.float64)
            loss += (weights * losses).sum(dtype=np.float64)
        return float(loss), (gradient * scales).ravel()

    start = np.r_[np.zeros((width, len(rate))), [np.log(rate / (1 - rate))]] / scales
    options = {"maxiter": steps, "ftol": 1e-7}
    found = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    fitted = found.x.reshape(scales.shape) * scales
    return {"coefficients": fitted[:-1].T, "intercepts": fitted[-1]}

"""Multinomial logistic regression that never holds every text's score for every class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays
from gele_ray.task.tasks import ClassWeight


def fit_softmax(
    inputs: NDArray[np.float32],
    labels: NDArray[np.int64],
    C: float,
    class_weight: ClassWeight,
    steps: int,
    tol: float,
) -> Arrays:
    """Minimises the loss of scikit-learn's `LogisticRegression`, with its solver and its stop."""
    from scipy.optimize import minimize
    from sklearn.utils.class_weight import compute_sample_weight

    (rows, width), classes = inputs.shape, int(labels.max()) + 1
    weights = compute_sample_weight(class_weight, labels).astype(np.float32)
    size = max(SCORES_AT_ONCE // classes, 1)

    def loss_and_gradient(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        point = flat.reshape(width + 1, classes)  # the intercepts last
        single, gradient = point.astype(np.float32), np.r_[point[:-1] / C, [np.zeros(classes)]]
        loss = (point[:-1] ** 2).sum() / (2 * C)
        for part in (slice(first, first + size) for first in range(0, rows, size)):
            logits = inputs[part] @ single[:-1] + single[-1]
            logits -= logits.max(axis=1, keepdims=True)
            true, slopes = (np.arange(len(logits)), labels[part]), np.exp(logits)
            totals = slopes.sum(axis=1)
            loss += (weights[part] * (np.log(totals) - logits[true])).sum(dtype=np.float64)
            slopes *= (weights[part] / totals)[:, None]
            slopes[true] -= weights[part]
            gradient[:-1] += inputs[part].T @ slopes
            gradient[-1] += slopes.sum(axis=0)
        return float(loss) / rows, gradient.ravel() / rows

    options = {"maxiter": steps, "maxls": 50, "gtol": tol, "ftol": 64 * np.finfo(float).eps}
    start = np.zeros((width + 1) * classes)
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    fitted = found.x.reshape(width + 1, classes)
    return {"coefficients": fitted[:-1].T, "intercepts": fitted[-1]}

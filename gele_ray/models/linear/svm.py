"""What the SVMs on words share: with many classes, each is fitted against its hard negatives.

Only the texts near a class's boundary decide its SVM. So each class is first fitted against a few
random texts, and then again with those that the last fit scored highly for it, as in the active-set
solvers of extreme classification. The fits then cost the rows, and not rows times classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.data.corpus import Split
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays, slices
from gele_ray.models.contract import AdaptsToData, FittedPerClass, Model
from gele_ray.models.linear.base import (
    LinearModel,
    fit_svm,
    member_weight,
    pruned_margins,
    sparse_weights,
)
from gele_ray.models.settings import setting
from gele_ray.task.tasks import VERY_MANY_SCORES, Targets, WeightByNumber, has_many_classes

# All of these decide results.
ROUNDS = 3
LEAST_RANDOM = 400  # texts that stand for a class's easy negatives; as many as its own, if more
TOLERANCE = 0.1
KEPT_WEIGHTS = 8000  # of each class
MINING_WEIGHTS, FEW_MINING_WEIGHTS = 4000, 1000  # that find its negatives; with very many scores

Rows = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Svm(LinearModel, FittedPerClass, AdaptsToData):
    """A linear SVM, whose time grows with the rows times the classes.

    Attributes:
        rivals: Fit each class only against the texts that have it among their so many likeliest
            wrong classes. 0 takes all texts. By default that depends on the number of classes.
    """

    rivals: int | None = setting(None, least=0, added_later=True)

    def for_data(self, train: Split) -> Model:
        if self.rivals is not None or not has_many_classes(len(train.labels), train.rows):
            return self
        return self.but(rivals=4 if len(train.labels) * train.rows > VERY_MANY_SCORES else 6)

    def remarks(self) -> list[str]:
        if not self.rivals:
            return []
        return ["Each class is fitted against the texts that are most easily taken for it."]

    def fit_svm(
        self, inputs: Any, labels: Targets, class_weight: WeightByNumber, **settings: Any
    ) -> Arrays:
        if not self.rivals:
            return fit_svm(inputs, labels, class_weight, **settings)
        settings |= {"tol": TOLERANCE, "dual": True}
        return fit_against_hard_negatives(inputs, labels, class_weight, self.rivals, **settings)


def fit_against_hard_negatives(
    inputs: Any, labels: Targets, class_weight: WeightByNumber, rivals: int, **settings: Any
) -> Arrays:
    """Gives what `pruned_margins` reads. `inputs` is a sparse matrix, (texts, features)."""
    from scipy.sparse import csc_matrix
    from sklearn.svm import LinearSVC

    rows, features = inputs.shape
    marks = csc_matrix(
        labels if labels.ndim == 2 else (np.ones(rows, bool), (np.arange(rows), labels))
    )
    members, random = _rows_of_each(marks), np.random.default_rng(0)
    svm = LinearSVC(random_state=0, **settings)
    means = inputs.T @ np.ones(rows, inputs.dtype) / rows
    hard = [np.arange(0) for _ in members]

    def fits(kept: int) -> Iterator[tuple[Rows, NDArray[np.float64], float]]:
        for number, own in enumerate(members):
            if len(own) in (0, rows):
                yield np.arange(0), np.zeros(0), 1.0 if len(own) else -1.0
                continue
            near = np.setdiff1d(hard[number], own)
            easy = _others(np.r_[own, near], rows, max(len(own), LEAST_RANDOM), random)
            sizes = len(own), len(near), len(easy)
            svm.class_weight = member_weight(class_weight, number, len(own), len(members), labels)
            # An easy negative also weighs for those that are left out.
            easy_weight = (rows - len(own) - len(near)) / max(len(easy), 1)
            used, part = _used_columns(inputs[np.r_[own, near, easy]])
            svm.fit(part, np.repeat([1, 0, 0], sizes), np.repeat([1, 1, easy_weight], sizes))
            weights, intercept = svm.coef_[0], svm.intercept_[0]
            margins = part @ weights + intercept
            hard[number] = near[margins[len(own) : len(own) + len(near)] > -1]
            largest = np.argpartition(-np.abs(weights), min(kept, len(used)) - 1)
            # What the dropped weights add to the average text goes into the intercept.
            intercept += weights[largest[kept:]] @ means[used[largest[kept:]]]
            yield used[largest[:kept]], weights[largest[:kept]], intercept

    mining = FEW_MINING_WEIGHTS if rows * len(members) > VERY_MANY_SCORES else MINING_WEIGHTS
    for _ in range(ROUNDS - 1):
        found = _highest(inputs, sparse_weights(fits(mining), features), marks, rivals)
        hard[:] = map(np.union1d, hard, found)
    return sparse_weights(fits(KEPT_WEIGHTS), features)


def _highest(inputs: Any, weights: Arrays, marks: Any, rivals: int) -> list[Rows]:
    """For each class, the texts that have it among their `rivals` highest wrong classes."""
    from scipy.sparse import csc_matrix

    (rows, classes), by_text, found = marks.shape, marks.tocsr(), []
    rivals = min(rivals, classes)
    for part in slices(rows, SCORES_AT_ONCE // classes):
        margins = pruned_margins(inputs[part], weights)
        margins[by_text[part].nonzero()] = -np.inf
        found.append(np.argpartition(margins, -rivals)[:, -rivals:].flatten())
    places = np.arange(rows).repeat(rivals), np.concatenate(found)
    return _rows_of_each(csc_matrix((np.ones(rows * rivals, bool), places), marks.shape))


def _rows_of_each(marks: Any) -> list[Rows]:
    return np.split(marks.indices, marks.indptr[1:-1])


def _others(taken: Rows, rows: int, count: int, random: np.random.Generator) -> Rows:
    """Draws up to `count` of the rows that are not taken."""
    drawn = random.choice(rows, min(count + len(taken), rows), replace=False)
    return drawn[~np.isin(drawn, taken)][:count]


def _used_columns(matrix: Any) -> tuple[Rows, Any]:
    """Leaves out the columns of zeros, over which the solver would spend most of its time."""
    from scipy.sparse import csr_matrix

    is_used, places = np.zeros(matrix.shape[1], bool), np.empty(matrix.shape[1], np.int32)
    is_used[0] = is_used[columns := matrix.indices.astype(np.intp)] = True  # it needs one at least
    used = np.flatnonzero(is_used)
    places[used] = np.arange(len(used))
    parts = matrix.data.astype(np.float64), places[columns], matrix.indptr
    return used, csr_matrix(parts, (matrix.shape[0], len(used)))

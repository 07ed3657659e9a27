"""Gradient boosting of scikit-learn's regression trees, on a task's own loss.

scikit-learn's boosters do not serve: the fast one cannot start from given logits, and both grow a
tree for each class. Here one tree serves all classes or labels. Beside the trees, each `guide` gets
a weight, as trees would need many steps to follow a straight line.

Shapes: n rows, f features, g guides, k classes, m nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gele_ray.models.classifier import Arrays, slices
from gele_ray.stats.metrics import Floats
from gele_ray.task.tasks import Targets, Task

# All of these decide results.
MOST_ROUNDS, PATIENCE = 400, 20
LEAST_GAIN = 1e-4  # in a row's held-out loss, for a round to count as better
ROWS_TO_A_TREE = 4096  # and so many are held out, at most
SKETCHED_CLASSES = 8  # more are projected onto so many, to choose the splits
LARGEST_STEP = 2  # of a logit, by one tree
MOST_VALUES = 1 << 23  # nodes times classes

NODES_AT_ONCE = 1 << 20


class Recipe(NamedTuple):
    depth: int
    lr: float
    leaf_rows: int
    feature_share: float
    l2: float
    rounds: int | None


@dataclass(frozen=True)
class Design:
    """What is known of some rows."""

    start: Floats  # (n, k): the logits before any round
    features: NDArray[np.float32]  # (n, f)
    guides: NDArray[np.float32]  # (n, k, g): further logits

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.start[rows], self.features[rows], self.guides[rows])


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, in the arrays that are stored. A leaf leads to itself."""

    roots: NDArray[np.int32]
    children: NDArray[np.int32]  # (m, 2): left and right
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]  # up to which a value goes left
    empty_goes_left: NDArray[np.bool_]
    values: NDArray[np.float32]  # (m, k): what it would add as a leaf
    guide_weights: Floats

    @classmethod
    def of(cls, trees: list[tuple[Any, Floats]], weights: Floats, classes: int) -> Self:
        """Takes scikit-learn's `tree_`, each with its nodes' values."""
        starts = np.cumsum([0, *(tree.node_count for tree, _ in trees)])

        def joined(name: str, kind: Any) -> Any:
            return np.concatenate([[], *(getattr(tree, name) for tree, _ in trees)]).astype(kind)

        children = np.c_[joined("children_left", int), joined("children_right", int)]
        own, first = np.arange(starts[-1]), np.repeat(starts[:-1], np.diff(starts))
        return cls(
            starts[:-1].astype(np.int32),
            np.where(children < 0, own[:, None], children + first[:, None]).astype(np.int32),
            joined("feature", np.int32).clip(min=0),
            joined("threshold", np.float64),
            joined("missing_go_to_left", bool),
            np.vstack([np.empty((0, classes)), *(v for _, v in trees)]).astype(np.float32),
            weights,
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{name: arrays[name] for name in cls.__dataclass_fields__})

    def logits(self, design: Design) -> Floats:
        from scipy.sparse import csr_array

        found, trees = design.start + design.guides @ self.guide_weights, len(self.roots)
        for part in slices(len(found), NODES_AT_ONCE // trees) if trees else ():
            *_, leaves = self._levels(design.features[part])
            starts = trees * np.arange(len(leaves) + 1)
            marks = np.ones(leaves.size, np.float32), leaves.ravel(), starts
            found[part] += csr_array(marks, (len(leaves), len(self.values))) @ self.values
        return np.asarray(found)

    def pushes(self, design: Design) -> Floats:
        """For one row: what each feature's splits, and then each guide, add to the logits."""
        found = np.zeros((design.features.shape[1], self.values.shape[1]))
        for (above,), (below,) in pairwise(self._levels(design.features)):
            np.add.at(found, self.feature[above], self.values[below] - self.values[above])
        return np.vstack([found, (design.guides[0] * self.guide_weights).T])

    def _levels(self, features: NDArray[np.float32]) -> Iterator[NDArray[np.int32]]:
        """Yields each row's node in each tree, (n, trees), from the roots to the leaves."""
        nodes = np.tile(self.roots, (len(features), 1))
        while True:
            yield nodes
            seen = np.take_along_axis(features, self.feature[nodes], axis=1)
            left = np.where(
                np.isnan(seen), self.empty_goes_left[nodes], seen <= self.threshold[nodes]
            )
            if np.array_equal(below := self.children[nodes, 1 - left], nodes):
                return
            nodes = below


def boosted(
    design: Design,
    labels: Targets,
    folds: NDArray[np.int64],
    task: Task,
    recipe: Recipe,
    bounds: Floats,
) -> tuple[Forest, float]:
    """Returns the trees, and their summed loss on held-out rows. `bounds`, (g, 2), are those of the
    guides' weights.

    Unless the recipe has `rounds`, there is a booster for each fold, which holds that fold out. All
    stop at the round of least loss there, and the forest is their mean. That may have no tree.
    """
    rng, held = np.random.RandomState(0), list[NDArray[np.int64]]()
    for fold in () if recipe.rounds else np.unique(folds):
        if sum(map(len, held)) < ROWS_TO_A_TREE:
            held.append(np.flatnonzero(folds == fold))
    boosters = [
        _Booster(design, labels, rows, task, recipe, bounds, rng)
        for rows in held or [np.empty(0, np.int64)]
    ]
    most = MOST_VALUES // (len(boosters) * task.classes * 2 ** (min(recipe.depth, 8) + 1))
    least, best = sum(booster.held_out_loss() for booster in boosters), 0
    least_gain = LEAST_GAIN * sum(len(booster.checked) for booster in boosters)
    for done in range(1, (recipe.rounds or min(MOST_ROUNDS, max(most, PATIENCE))) + 1):
        for booster in boosters:
            booster.grow()
        loss = sum(booster.held_out_loss() for booster in boosters)
        if recipe.rounds or loss < least - least_gain:
            least, best = loss, done
        elif done - best >= PATIENCE:
            break
    trees = [(tree, values / len(boosters)) for b in boosters for tree, values in b.trees[:best]]
    weights = np.mean([booster.weights[best] for booster in boosters], axis=0)
    return Forest.of(trees, weights, task.classes), least


class _Booster:
    def __init__(
        self,
        design: Design,
        labels: Targets,
        held_out: NDArray[np.int64],
        task: Task,
        recipe: Recipe,
        bounds: Floats,
        rng: np.random.RandomState,
    ) -> None:
        self.design, self.labels, self.task, self.recipe = design, labels, task, recipe
        self.bounds, self.rng = bounds, rng
        self.rows, self.checked = np.delete(np.arange(len(labels)), held_out), self._some(held_out)
        self.from_trees = design.start.astype(np.float32)  # the logits, less the guides' part
        self.trees: list[tuple[Any, Floats]] = []
        self.weights = [np.zeros(len(bounds))]  # after each round

    def held_out_loss(self) -> float:
        return self.task.loss_and_slopes(self._logits(self.checked), self.labels[self.checked])[0]

    def grow(self) -> None:
        """Takes a Newton step in each leaf of a new tree, and in the guides' weights."""
        task, recipe, rows = self.task, self.recipe, self._some(self.rows)
        logits, labels = self._logits(rows), self.labels[rows]
        slopes = task.loss_and_slopes(logits, labels)[1]
        # A slope is a class's cost times p - mark, so this is that cost times p (1 - p).
        curvatures = np.abs(slopes) * (1 - np.abs(task.from_logits(logits) - task.marks(labels)))
        rate = recipe.lr * (1 - task.classes_compete / task.classes)  # Friedman (2001)

        tree = self._tree(self.design.features[rows], slopes)
        members = tree.decision_path(self.design.features[rows]).T.astype(np.float64)  # (m, n)
        steps = -(members @ slopes) / (members @ curvatures + max(recipe.l2, 1e-12))
        self.trees.append((tree, values := (rate * steps).clip(-LARGEST_STEP, LARGEST_STEP)))
        self.from_trees += values.astype(np.float32)[tree.apply(self.design.features)]

        guides = self.design.guides[rows].reshape(slopes.size, -1)
        curvature = guides.T @ (guides * curvatures.reshape(-1, 1)) + np.eye(len(self.bounds))
        step = -rate * np.linalg.solve(curvature, slopes.ravel() @ guides)
        self.weights.append((self.weights[-1] + step).clip(*self.bounds.T))

    def _tree(self, features: NDArray[np.float32], slopes: Floats) -> Any:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        if (classes := self.task.classes) > SKETCHED_CLASSES:  # Iosipoi and Vakhrushev (2022)
            slopes = slopes @ self.rng.standard_normal((classes, SKETCHED_CLASSES))
        tree = DecisionTreeRegressor(
            max_depth=self.recipe.depth,
            min_samples_leaf=min(self.recipe.leaf_rows, len(slopes) // 20 + 1),
            max_features=max(round(self.recipe.feature_share * features.shape[1]), 1),
            random_state=self.rng,
        )
        with config_context(skip_parameter_validation=True):
            return tree.fit(features, slopes).tree_

    def _logits(self, rows: NDArray[np.int64]) -> Floats:
        return np.asarray(self.from_trees[rows] + self.design.guides[rows] @ self.weights[-1])

    def _some(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.rng.permutation(rows)[:ROWS_TO_A_TREE] if len(rows) > ROWS_TO_A_TREE else rows

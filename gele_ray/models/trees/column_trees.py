"""Fits trees to the columns, and to the text's logits if there are any, and predicts with them.

A category enters as its rank by frequency, and as the logits that its other rows speak for. So
thousands of them cost no more than a few, and a new one counts as a rare one that says nothing.

Shapes: n rows, k classes, c categories of one column.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gele_ray.models.classifier import Arrays
from gele_ray.models.columns import Columns, commonest
from gele_ray.models.trees.boosting import Design, Forest, Recipe, boosted
from gele_ray.task.tasks import Targets, Task

Floats = NDArray[Any]

# All of these decide results.
MOST_ROWS, MOST_SCORES = 200_000, 1 << 22  # that are fitted to; scores are rows times classes
PRIOR_ROWS = 10  # of no class in particular, which each category is taken to have besides its own
LEAST_RANKED_ROWS = 10
SPLIT_CLASSES = 12  # of more logits, the trees see only the highest
LEAST_EVIDENCE = 3  # in held-out log-likelihood; luck gives that less than one time in twenty
TEXT_BOUNDS, CATEGORY_BOUNDS = (-1, 0.5), (0, 2)  # of a guide's weight; the text starts at 1 more


def fitted_rows(rows: int, classes: int) -> NDArray[np.int64]:
    """The rows that the trees are fitted to: all, or a sample that bounds time and memory."""
    most = min(MOST_ROWS, MOST_SCORES // classes)
    return np.sort(np.random.RandomState(0).permutation(rows)[:most])


@dataclass(frozen=True)
class ColumnTrees:
    """`arrays` has a `Forest`'s, the `prior` logits, and for each column of categories their sorted
    `keys`, and their `ranks` and `logits`, which end with those of an unknown one."""

    arrays: Arrays

    @classmethod
    def fitted(
        cls,
        columns: Columns,
        labels: Targets,
        folds: NDArray[np.int64],
        task: Task,
        recipe: Recipe,
        text: Floats | None = None,
    ) -> Self:
        """`text` is the logits to start from, (n, k), which must not have seen their own rows."""
        shares = (task.marks(labels).sum(axis=0) / len(labels)).clip(0.5 / len(labels))
        prior = task.logits(shares.clip(max=1 - 0.5 / len(labels))) + np.log(
            task.class_weights or 1
        )
        arrays, ranks, guides = {"prior": prior}, [], []
        expected = task.from_logits(text) if text is not None else np.tile(shares, (len(labels), 1))
        for n, keys in enumerate(columns.categories.T):
            known = np.sort(commonest(keys, MOST_SCORES // task.classes))
            places = _places(known, keys)
            logits, out_of_fold = _category_logits(places, task.marks(labels), expected, folds)
            own = {"keys": known, "ranks": _ranks(places), "logits": logits}
            arrays |= {f"{name}{n}": array for name, array in own.items()}
            ranks.append(own["ranks"][places])
            guides.append(out_of_fold)
        design = _design(columns, ranks, guides, prior, text)
        bounds = np.array([CATEGORY_BOUNDS] * len(guides) + [TEXT_BOUNDS] * (text is not None))
        forest, loss = boosted(design, labels, folds, task, recipe, bounds.reshape(-1, 2))
        if text is not None and len(forest.roots) and not recipe.rounds:
            # Trees also gain by bending the text's logits. That is no reason to change its answers.
            alone = _design(columns.emptied(), [], [], prior, text)
            if loss + LEAST_EVIDENCE > boosted(alone, labels, folds, task, recipe, bounds[-1:])[1]:
                return cls({})
        return cls(arrays | vars(forest) if text is None or len(forest.roots) else {})

    def logits(self, columns: Columns, text: Floats | None = None) -> Floats:
        if text is not None and not self.arrays:
            return text
        return Forest.from_arrays(self.arrays).logits(self._design(columns, text))

    def pushes(self, columns: Columns, text: Floats | None = None) -> Floats:
        """For one row, what each column adds to the logits: (columns, k)."""
        found = np.zeros((len(set(columns.places)), 1))
        if not self.arrays:
            return found
        pushes = Forest.from_arrays(self.arrays).pushes(design := self._design(columns, text))
        # The last place is the text's.
        guides = [*columns.places[columns.numbers.shape[1] :], *[-1] * (text is not None)]
        each = (design.features.shape[1] - len(columns.places)) // max(len(guides), 1)
        places = np.array([*columns.places, *np.repeat(guides, each), *guides])
        return np.array([pushes[places == place].sum(axis=0) for place in range(len(found))])

    def _design(self, columns: Columns, text: Floats | None) -> Design:
        ranks, guides = [], []
        for n, keys in enumerate(columns.categories.T):
            places = _places(self.arrays[f"keys{n}"], keys)
            ranks.append(self.arrays[f"ranks{n}"][places])
            guides.append(self.arrays[f"logits{n}"][places])
        return _design(columns, ranks, guides, self.arrays["prior"], text)


def _design(
    columns: Columns, ranks: list[Floats], guides: list[Floats], prior: Floats, text: Floats | None
) -> Design:
    guides = guides if text is None else [*guides, text]
    start = np.tile(prior, (len(columns), 1)) if text is None else text
    features = np.column_stack([columns.numbers, *ranks, *map(_for_splits, guides)])
    stacked = np.dstack([np.empty((*start.shape, 0), np.float32), *guides]).astype(np.float32)
    return Design(start, np.ascontiguousarray(features, np.float32), stacked)


def _for_splits(logits: Floats) -> Floats:
    return logits.max(axis=1) if logits.shape[1] > SPLIT_CLASSES else logits


def _places(known: NDArray[np.uint64], keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Returns each key's place among the known ones; an unknown one's is after the last."""
    places = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return np.where(known[places] == keys, places, len(known))


def _ranks(places: NDArray[np.int64]) -> Floats:
    counts = np.bincount(places)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.append(np.where(counts < LEAST_RANKED_ROWS, len(counts), ranks), len(counts))


def _category_logits(
    places: NDArray[np.int64], marks: Targets, expected: Floats, folds: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """The log of how many times more often than `expected` a category has each class: for each
    category, (c + 1, k), and for each row, (n, k), by the other folds alone."""
    from scipy.sparse import csr_array

    prior = PRIOR_ROWS * (marks.sum(axis=0) + 1) / len(marks)

    def logits(rows: NDArray[np.int64]) -> Floats:
        shape = places.max() + 2, len(places)
        members = csr_array((np.ones(len(rows)), (places[rows], rows)), shape)
        ratios = (members @ marks.astype(float) + prior) / (members @ expected + prior)
        return np.asarray(np.log(ratios), np.float32)

    out_of_fold = np.empty(marks.shape, np.float32)
    for fold in np.unique(folds):
        out_of_fold[folds == fold] = logits(np.flatnonzero(folds != fold))[places[folds == fold]]
    return logits(np.arange(len(places))), out_of_fold

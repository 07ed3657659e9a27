"""The rows that read the columns: `Trees` alone, and `Stack` beside the text models' scores."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.blend import Blend
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.columns import NO_COLUMNS, Columns
from gele_ray.models.contract import Model, TrainingSchedule
from gele_ray.models.settings import Settings, setting
from gele_ray.models.spaces import Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.models.trees.boosting import Recipe
from gele_ray.models.trees.column_trees import ColumnTrees, fitted_rows
from gele_ray.stats.metrics import Floats
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import ClassWeight, Scores, Targets, Task

BLENDED_SCORES = 1 << 18  # are enough to fit a few weights
_TREES = "trees."  # begins the names of their arrays, among a blend's


@dataclass(frozen=True, kw_only=True)
class Boosting(Settings):
    """The settings of gradient-boosted trees.

    Attributes:
        depth: The depth of each tree.
        leaf_rows: The fewest rows in a leaf.
        feature_share: The share of the features that each split may choose from.
        l2: The penalty on a leaf's values.
        rounds: How many trees; by default as many as help in four folds of train, up to 400.
    """

    depth: int = setting(3, least=1)
    lr: float = setting(0.1, above=0)
    leaf_rows: int = setting(10, least=1)
    feature_share: float = setting(0.5, above=0)
    l2: float = setting(1.0, least=0)
    rounds: int | None = setting(None, least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (share := self.feature_share) > 1:
            raise InputError(
                f"{type(self).__name__}'s feature_share must be at most 1, not {share}."
            )


@dataclass(frozen=True, kw_only=True)
class Trees(Boosting, Model):
    """Gradient-boosted trees on the columns alone."""

    family = "trees"
    revision = 1
    method = "gradient boosting of regression trees (Pedregosa et al. 2011) on the columns"
    reads_pairs = reads_columns = True  # a pair is no obstacle, as it reads neither side

    class_weight: ClassWeight = None

    def for_inputs(self, inputs: Inputs) -> Self:
        if not inputs.columns:
            raise InputError(NO_COLUMNS)
        return super().for_inputs(inputs)

    def default_space(self) -> Space:
        return {}  # a small validation split would choose mostly by its noise

    def featurizer(self) -> Featurizer:
        return WholeText()

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        learner = TreesClassifier(self, train.task)
        learner.train = train.weighted(self.class_weight)
        return learner

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        return TreesClassifier(self, task).loaded(weights)

    def flops(self, words: float) -> float:
        return 3e6

    @property
    def gpu_share(self) -> float:
        return 0

    @property
    def deterministic(self) -> bool:
        return True


class TreesClassifier(Learner):
    train: TrainingSet  # not in one that is restored from its weights

    def __init__(self, model: Trees, task: Task) -> None:
        self.model, self.task, self.trees = model, task, ColumnTrees({})

    def step(self, rows: NDArray[np.int64]) -> float:
        """Fits all rows at once. The loss is the number of them that the fit gets wrong."""
        train = self.train.take(fitted_rows(len(rows), self.task.classes))
        known = self.columns(train.features), train.labels, train.inner_folds, train.task
        self.trees = ColumnTrees.fitted(*known, self.model.values_for(Recipe))
        return train.errors_in(self.predict(train.features)) * len(rows) / len(train.labels)

    def columns(self, features: Features) -> Columns:
        return Columns.of(self.model.inputs, features.values("text"))

    def probabilities(self, features: Features) -> Scores:
        return self.task.probabilities(self.trees.logits(self.columns(features)))

    def weights(self) -> Arrays:
        return dict(self.trees.arrays)

    def load_weights(self, weights: Arrays) -> None:
        self.trees = ColumnTrees(dict(weights))

    def details(self) -> dict[str, Any]:
        arrays = self.trees.arrays
        size = sum(array.nbytes for array in arrays.values())
        return {"parameters": arrays["values"].size, "model_bytes": size}


@dataclass(frozen=True)
class Stack(Boosting, Blend):
    """A `Blend` of the text's models, corrected by trees on the columns.

    The trees are fitted to the members' out-of-fold scores on train, so one member must be fitted
    in one step. If the columns do not help there, the answers are the blend's.
    """

    family = "stack"
    revision = 1

    _: KW_ONLY
    depth: int = setting(4, least=1)  # a column that changes what the text means takes a level more

    def fit_of_one(self) -> None:
        """The trees need calibrated logits, of a lone member too."""

    def fit_trees(
        self,
        members: Sequence[Scores],
        columns: Columns,
        labels: Targets,
        folds: NDArray[np.int64],
        task: Task,
    ) -> Arrays:
        """Returns what it needs beside the blend's fit, from scores that did not see their rows."""
        if len(np.unique(folds)) < 2:
            return {}
        text = np.empty(members[0].shape)
        for fold in np.unique(folds):  # so that no row's label has a say in its own logits
            own, others = folds == fold, np.flatnonzero(folds != fold)
            others = others[:: max(len(others) * task.classes // BLENDED_SCORES, 1)]
            fitted = self.fit([m[others] for m in members], labels[others], task, "accuracy")
            text[own] = self._text([m[own] for m in members], fitted, task)[0]
        trees = ColumnTrees.fitted(columns, labels, folds, task, self.values_for(Recipe), text)
        return {_TREES + name: array for name, array in trees.arrays.items()}

    def with_trees(self, fitted: Arrays, trees: Arrays) -> Arrays:
        return {name: a for name, a in fitted.items() if not name.startswith(_TREES)} | trees

    def trees(self, fitted: Arrays) -> ColumnTrees:
        own = (name for name in fitted if name.startswith(_TREES))
        return ColumnTrees({name.removeprefix(_TREES): fitted[name] for name in own})

    def scores_with(
        self, columns: Columns, members: Sequence[Scores], fitted: Arrays, task: Task
    ) -> Scores:
        text, shift = self._text(members, fitted, task)
        return task.probabilities(self.trees(fitted).logits(columns, text) + shift)

    def without_each(
        self, columns: Columns, members: Sequence[Scores], fitted: Arrays, task: Task
    ) -> Scores:
        """One row's scores less what each column adds, (columns, classes)."""
        (text, shift), trees = self._text(members, fitted, task), self.trees(fitted)
        return task.probabilities(trees.logits(columns, text) - trees.pushes(columns, text) + shift)

    def _text(self, members: Sequence[Scores], fitted: Arrays, task: Task) -> tuple[Floats, Any]:
        """Returns the blend's calibrated logits, and apart from them its lean to rare classes."""
        logits, bias = self.weighted_logits(members, fitted, task), fitted["bias"]
        return (logits, bias) if task.classes_compete else (logits + bias, 0)

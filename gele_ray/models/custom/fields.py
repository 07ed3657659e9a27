"""Gives a user's torch module a pair's second text and the columns, where it asks for them."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.encoders.devices import upload
from gele_ray.features.featurizer import Features
from gele_ray.features.tokenizers import NltkWords
from gele_ray.features.vocabulary import WordIds
from gele_ray.models.classifier import Arrays
from gele_ray.models.columns import Columns
from gele_ray.models.custom.module import ModuleClassifier, ModuleLearner, Recipe
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.inputs import Inputs

_SCALING = "column_scaling/"  # begins the names of its arrays, among the module's weights


@dataclass(frozen=True)
class Reading:
    """Which fields a module `needs`, and how its columns are scaled."""

    inputs: Inputs
    needs: tuple[str, ...]
    scaling: Arrays = field(default_factory=dict)

    def fitted(self, train: Features) -> Self:
        return replace(self, scaling=self._columns(train).scaling()) if self.has_columns else self

    def loaded(self, weights: Arrays) -> Self:
        own = [name for name in weights if name.startswith(_SCALING)]
        return replace(self, scaling={name.removeprefix(_SCALING): weights[name] for name in own})

    def weights(self) -> Arrays:
        return {_SCALING + name: array for name, array in self.scaling.items()}

    @property
    def has_columns(self) -> bool:
        return "columns" in self.needs

    @property
    def width(self) -> int:
        return Columns.of(self.inputs, []).scaled(self.scaling).shape[1] if self.scaling else 1

    def columns(self, features: Features) -> NDArray[np.float32]:
        return self._columns(features).scaled(self.scaling)

    def words(self, features: Features) -> list[Features]:
        """The words of each side that it reads."""
        sides = zip(*(self.inputs.parts(t).texts for t in features.values("text")), strict=True)
        return [Features.of(NltkWords(), list(s)) for s in sides][: 1 + ("second" in self.needs)]

    def _columns(self, features: Features) -> Columns:
        return Columns.of(self.inputs, features.values("text"))


@dataclass(frozen=True)
class _Fields(WordIds):
    """The first texts' ids, and what else the module is given."""

    second: WordIds | None
    columns: NDArray[np.float32] | None


class FieldsClassifier(ModuleClassifier):
    """A module over word ids. The two sides of a pair share one vocabulary."""

    def __init__(self, reading: Reading, recipe: Recipe, *arguments: Any) -> None:
        self.reading = reading
        sized = partial(recipe.new_module, columns=reading.width)
        super().__init__(recipe._replace(new_module=sized), *arguments)

    def encoded(self, features: Features) -> WordIds:
        first, *others = map(super().encoded, self.reading.words(features))
        columns = self.reading.columns(features) if self.reading.has_columns else None
        return _Fields(first.ids, first.offsets, next(iter(others), None), columns)

    def logits(self, texts: WordIds, rows: NDArray[np.int64]) -> Tensor:
        assert isinstance(texts, _Fields)
        given = {} if texts.second is None else {"second": self.padded(texts.second, rows)}
        if texts.columns is not None:
            given["columns"] = upload(texts.columns[rows], self.place)
        return self.read(self.network(self.padded(texts, rows), **given), len(rows))

    def weights(self) -> Arrays:
        return super().weights() | self.reading.weights()


class FieldsLearner(FieldsClassifier, ModuleLearner):
    def __init__(self, reading: Reading, recipe: Recipe, train: TrainingSet, *others: Any) -> None:
        super().__init__(reading.fitted(train.features), recipe, train, *others)

    def training_words(self, features: Features) -> Features:
        return Features.joined(self.reading.words(features))

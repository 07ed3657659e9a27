"""Restored models that give class scores for raw texts: a trained one, or several combined."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.classifier import Arrays, Attribution
from gele_ray.models.columns import Columns
from gele_ray.models.contract import Model
from gele_ray.models.derived import Combination
from gele_ray.models.trees.model import Stack, TreesClassifier
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.migrations import records
from gele_ray.task.tasks import Scores, Task

CHUNK_ROWS = 512  # texts that are scored at a time


class Scorer(ABC):
    @property
    @abstractmethod
    def trained(self) -> list["TrainedScorer"]:
        """Itself, or its members."""

    @abstractmethod
    def scores_of(self, features: list[Features]) -> Scores:
        """The scores before calibration, on which every prediction rests."""

    @abstractmethod
    def features(self, texts: list[str]) -> list[Features]:
        """What each of its trained models makes of the texts."""

    def scores(self, texts: list[str]) -> Scores:
        return self.scores_of(self.features(texts))

    def vectors_of(self, features: list[Features]) -> list[Scores]:
        """The texts' vectors, from each trained model that has some."""
        pairs = zip(self.trained, features, strict=False)  # a stack has more, of its own
        found = (model.classifier.text_vectors(its_features) for model, its_features in pairs)
        return [vectors for vectors in found if vectors is not None]

    def attribution(self, text: str) -> Attribution | None:
        """The model's own account of its highest score, where it has one."""
        return None

    def without_each_column(self, text: str) -> Scores | None:
        """One input's scores less what each column adds, (columns, classes), where trees tell that.
        Emptying a cell would not, as trees send an empty one the way of most rows."""
        return None


class TrainedScorer(Scorer):
    def __init__(
        self, model: Model, weights: bytes, task: Task, hardware: Hardware = CALLERS_CPU
    ) -> None:
        arrays = records.weights(model.family, from_safetensors(weights))
        self.featurizer, self.hardware, self.inputs = (
            model.text_featurizer(),
            hardware,
            model.inputs,
        )
        self.classifier = model.restore(arrays, task, hardware)
        self._encoder = self.featurizer.load(hardware)  # or a blend would load each in turn

    def __getstate__(self) -> dict[str, Any]:
        """An engine cannot be pickled, so a copy loads its own."""
        return {**vars(self), "_encoder": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._encoder = self.featurizer.load(self.hardware)

    @property
    def trained(self) -> list["TrainedScorer"]:
        return [self]

    def features(self, texts: list[str]) -> list[Features]:
        return [Features.of(self.featurizer, texts, self.hardware)]

    def scores_of(self, features: list[Features]) -> Scores:
        return self.classifier.probabilities(*features)

    def attribution(self, text: str) -> Attribution | None:
        return self.classifier.attribution(*self.features([text]))

    def without_each_column(self, text: str) -> Scores | None:
        if not isinstance(self.classifier, TreesClassifier):
            return None
        trees, columns = self.classifier.trees, Columns.of(self.inputs, [text])
        return self.classifier.task.probabilities(trees.logits(columns) - trees.pushes(columns))


@dataclass(frozen=True)
class CombinedScorer(Scorer):
    row: Combination
    fitted: Arrays
    members: list[Scorer]
    task: Task

    @property
    def trained(self) -> list[TrainedScorer]:
        return [model for member in self.members for model in member.trained]

    def features(self, texts: list[str]) -> list[Features]:
        """Members on one encoder share its pass."""
        hardware = self.trained[0].hardware
        found = {shared: Features.of(shared, texts, hardware) for shared in set(self._passes)}
        own = [Features.of(WholeText(), texts)] if isinstance(self.row, Stack) else []
        return [*(found[shared] for shared in self._passes), *own]

    @cached_property
    def _passes(self) -> list[Featurizer]:
        """For each trained member, the featurizer that serves all that have its key."""
        own = [model.featurizer for model in self.trained]
        shared: dict[str, Featurizer] = {}
        for featurizer in own:
            shared[featurizer.key()] = shared.get(featurizer.key(), featurizer).joined(featurizer)
        return [shared[featurizer.key()] for featurizer in own]

    def scores_of(self, features: list[Features]) -> Scores:
        known = self._of_members(features), self.fitted, self.task
        if isinstance(self.row, Stack):
            return self.row.scores_with(self._columns(features), *known)
        return self.row.scores(*known)

    def without_each_column(self, text: str) -> Scores | None:
        if not isinstance(self.row, Stack):
            return None
        members = self._of_members(features := self.features([text]))
        return self.row.without_each(self._columns(features), members, self.fitted, self.task)

    def _of_members(self, features: list[Features]) -> list[Scores]:
        return [model.scores_of([features[n]]) for n, model in enumerate(self.trained)]

    def _columns(self, features: list[Features]) -> Columns:
        return Columns.of(self.trained[0].inputs, features[-1].values("text"))

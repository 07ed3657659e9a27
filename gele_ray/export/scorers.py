"""Restored models that give class scores for raw texts: a trained one, or several combined."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays, Attribution
from gele_ray.models.contract import Model
from gele_ray.models.derived import Combination
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.migrations import records
from gele_ray.task.tasks import Scores, Task


class Scorer(ABC):
    @abstractmethod
    def scores(self, texts: list[str]) -> Scores:
        """The scores before calibration, on which every prediction rests."""

    def attribution(self, text: str) -> Attribution | None:
        """The model's own account of its highest score, where it has one."""
        return None


class TrainedScorer(Scorer):
    def __init__(self, model: Model, weights: bytes, task: Task) -> None:
        arrays = records.weights(model.family, from_safetensors(weights))
        self.featurizer = model.text_featurizer()
        self.classifier = model.restore(arrays, task, CALLERS_CPU)

    def scores(self, texts: list[str]) -> Scores:
        return self.classifier.probabilities(Features.of(self.featurizer, texts, CALLERS_CPU))

    def attribution(self, text: str) -> Attribution | None:
        return self.classifier.attribution(Features.of(self.featurizer, [text], CALLERS_CPU))


@dataclass(frozen=True)
class CombinedScorer(Scorer):
    row: Combination
    fitted: Arrays
    members: list[Scorer]
    task: Task

    def scores(self, texts: list[str]) -> Scores:
        found = [member.scores(texts) for member in self.members]
        return self.row.scores(found, self.fitted, self.task)

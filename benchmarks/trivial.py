"""A model that costs nothing, so that a sweep of it is all overhead."""

from dataclasses import dataclass

import numpy as np

from gele_ray.features.tokenizers import WholeText
from gele_ray.models.classifier import Learner
from gele_ray.models.contract import Model, TrainingSchedule


class Guess(Learner):
    def __init__(self, task):
        self.task = task

    def step(self, rows):
        return 1.0

    def probabilities(self, features):
        return np.full((len(features), 2), 0.5, dtype=np.float32)

    def weights(self):
        return {}

    def load_weights(self, weights):
        pass


@dataclass(frozen=True, kw_only=True)
class Trivial(Model):
    family = "trivial"
    revision = 1

    row: int = 0
    x: float = 0.5

    def featurizer(self):
        return WholeText()

    def schedule(self):
        return TrainingSchedule()

    def start(self, train, seed, hardware):
        return Guess(train.task)

    def restore(self, weights, task, hardware):
        return Guess(task)

    def flops(self, words):
        return 1.0

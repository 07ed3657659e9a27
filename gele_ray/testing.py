"""The tests that every model must pass. Run them on yours: `check_model(from_torch(Mine))`."""

import json
import math
import random
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import saved
from gele_ray.models.callers_process import settings_restored
from gele_ray.models.classifier import Classifier, Learner
from gele_ray.models.contract import LearnsNothing, Model
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.store.arrays import from_safetensors, to_safetensors
from gele_ray.task.tasks import SingleLabel

__all__ = ["check_model"]

_CUES = ("good great fine", "bad poor awful", "film camera it")
_FILLER = "the a was very so and"
_ROWS, _LEAST_ACCURACY, _TOLERANCE = 96, 0.8, 1e-4


@settings_restored()
def check_model(model: Model, steps: int = 150) -> None:
    """Raises an AssertionError that names the rule, unless the model

    - gives each text class scores that sum to 1, also for an empty or a very long text;
    - scores a text the same whatever else is in its batch;
    - repeats exactly under one seed;
    - is the same after it has been saved and loaded;
    - learns an easy task within `steps` steps, with its settings as they are, if it trains.

    A model that a study would refuse raises the same `InputError` here.
    """
    model = _ready(model, steps)
    rng, labels = random.Random(0), np.arange(_ROWS) % len(_CUES)
    texts = [_text(rng, label) for label in labels.tolist()]
    task = SingleLabel(len(_CUES), names=_CUES)
    train = TrainingSet(Features.of(model.featurizer(), texts, CALLERS_CPU), labels, task)
    odd = [*texts[:5], "", "unseen", "so " * 400]

    def scores(classifier: Classifier, some: list[str]) -> NDArray[np.float32]:
        return classifier.probabilities(Features.of(model.featurizer(), some, CALLERS_CPU))

    learner = _trained(model, train, 3)
    found = scores(learner, odd)
    sums_to_one = found.shape == (len(odd), len(_CUES)) and np.allclose(found.sum(1), 1, atol=1e-3)
    _require(sums_to_one, "Every text, even an empty one, needs finite class scores that sum to 1.")
    _require(
        np.allclose(
            np.concatenate([scores(learner, [text]) for text in odd]), found, atol=_TOLERANCE
        ),
        "A text's scores change with its batch or from call to call. Is padding (id 0, or by "
        "attention_mask) masked in every mean, max and recurrence, and is dropout off in "
        "evaluation?",
    )
    _require(
        np.array_equal(scores(_trained(model, train, 3), odd), found),
        "Two runs with one seed differ. Draw random numbers from the global generators only.",
    )
    if not model.restore_obstacle():
        rebuilt = saved.from_json(json.loads(json.dumps(saved.to_json(model))))
        weights = from_safetensors(to_safetensors(learner.weights()))
        restored = rebuilt.restore(weights, train.task, CALLERS_CPU)
        _require(
            np.allclose(scores(restored, odd), found, atol=_TOLERANCE),
            "The model is another after saving and loading. Keep all state in parameters or "
            "buffers.",
        )
    accuracy = np.mean(scores(_trained(model, train, steps), texts).argmax(axis=1) == labels)
    _require(
        bool(accuracy >= _LEAST_ACCURACY) or isinstance(model, LearnsNothing),
        f"After {steps} steps on an easy task its training accuracy is {accuracy:.0%}. Check the "
        "learning rate and the gradients, or give check_model more steps.",
    )


def _ready(model: Model, steps: int) -> Model:
    """The model for the easy task, with epochs enough that no learning rate runs out early."""
    for download in source.downloads(None) if (source := model.source()) else []:
        download.fetch()
    if isinstance(model, LearnsNothing):  # its labels describe another task's classes
        model = model.but(labels=None)
    model = model.located(None).resolved({"classes": _CUES})
    if size := model.schedule().batch_size:
        model = model.but(max_epochs=math.ceil(steps / math.ceil(_ROWS / size)))
    return model


def _text(rng: random.Random, label: int) -> str:
    words = rng.choices(_CUES[label].split(), k=3) + rng.choices(
        _FILLER.split(), k=rng.randint(0, 6)
    )
    return " ".join(rng.sample(words, len(words)))


def _trained(model: Model, train: TrainingSet, steps: int) -> Learner:
    learner, size = model.start(train, 1, CALLERS_CPU), model.schedule().batch_size
    epochs = (shuffled_batches(_ROWS, size and min(size, 32), 1, epoch) for epoch in count())
    for rows in islice(chain.from_iterable(epochs), steps if size else 1):
        learner.step(rows)
    learner.before_check()
    return learner


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)

"""Times a few real steps of a cell on this machine."""

import time
from dataclasses import dataclass

import numpy as np

from gele_ray.common.hardware import Hardware
from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.models.batches import shuffled_batches
from gele_ray.models.classifier import Classifier
from gele_ray.models.contract import Model
from gele_ray.models.training_set import TrainingSet
from gele_ray.planning.cost import CORE_FLOPS
from gele_ray.task.labels import label_numbers
from gele_ray.task.tasks import Targets

SAMPLE_ROWS = 2048
PART_SECONDS = 1.0  # for each of features, steps and predictions
HEAPS_EXPONENT = 0.55  # distinct words grow with about this power of the text


@dataclass(frozen=True)
class Timing:
    """A probe's measurements. `feature`, `train` and `predict` are seconds per text."""

    start: float
    feature: float
    train: float
    predict: float
    weight_bytes: float


def probe(model: Model, train: Split, hardware: Hardware) -> Timing:
    featurizer, schedule = model.text_featurizer(), model.schedule()
    rows = _affordable(featurizer.flops(train.mean_words), min(SAMPLE_ROWS, train.rows))
    texts, labels = _sample(train, max(rows, min(schedule.batch_size or 0, 32)))
    features, feature_seconds = _features(featurizer, texts, hardware)
    sample = TrainingSet(features, labels, train.task)

    model.start(sample, 0, hardware)  # the first one imports its libraries
    began = time.perf_counter()
    learner = model.start(sample, 0, hardware)
    start = time.perf_counter() - began

    size = schedule.batch_size and _affordable(model.flops(train.mean_words), schedule.batch_size)
    batches = shuffled_batches(len(labels), size, seed=0, epoch=0)
    learner.step(batches[0])
    began, trained = time.perf_counter(), 0
    for batch in batches:
        learner.step(batch)
        trained += len(batch)
        if (train_seconds := time.perf_counter() - began) >= PART_SECONDS:
            break

    began = time.perf_counter()
    learner.probabilities(features.slice(0, trained))
    predict = (time.perf_counter() - began) / trained
    weights = _weight_bytes(learner, model, train.rows / len(labels))
    return Timing(start, feature_seconds, train_seconds / trained, predict, weights)


def _affordable(flops_each: float, most: int) -> int:
    return min(max(int(PART_SECONDS * CORE_FLOPS / max(flops_each, 1)), 8), most)


def _sample(train: Split, rows: int) -> tuple[list[str], Targets]:
    chosen = np.random.RandomState(0).permutation(train.rows)[:rows]
    examples = train.examples().take(chosen)
    return examples["text"].to_pylist(), label_numbers(examples["label"], list(train.labels))


def _features(featurizer: Featurizer, texts: list[str], on: Hardware) -> tuple[Features, float]:
    featurizer.compute(texts[:1], on)  # loads the tokenizer or the encoder
    began = time.perf_counter()
    features = Features.of(featurizer, texts, on)
    return features, (time.perf_counter() - began) / len(texts)


def _weight_bytes(learner: Classifier, model: Model, times_the_text: float) -> float:
    """Estimates the size of the weights, scaling per-word arrays up to the whole split."""
    words = learner.details().get("vocabulary") or 0
    grown = words * times_the_text**HEAPS_EXPONENT
    growth = min(grown, model.settings().get("vocabulary") or grown) / max(words, 1)
    arrays = learner.weights().values()
    return sum(a.nbytes * (growth if words and words in a.shape[:1] else 1) for a in arrays)

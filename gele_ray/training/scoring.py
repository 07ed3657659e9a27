"""A learner's scores and predictions on one split."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray import cache
from gele_ray.data.features import Features, open_features
from gele_ray.models.contract import Learner
from gele_ray.stats.metrics import score
from gele_ray.training.job import Job
from gele_ray.training.loop import DivergedError

WARM_SPLITS = 32  # a worker keeps this many open; their files are mapped, not loaded


@dataclass(frozen=True)
class OpenSplit:
    name: str
    features: Features
    rows: pa.Table  # label, example
    names: list[str]  # the train split's classes, then any that only this split has
    labels: NDArray[np.int64]  # positions in `names`

    @classmethod
    def of(cls, job: Job, name: str) -> "OpenSplit":
        split = job.splits[name]
        names = tuple({**job.splits["train"].labels, **split.labels})
        return _open(cache.root(), name, split.labels_file, job.features[name][0], names)

    @cached_property
    def feature_seconds(self) -> float:
        return self.features.seconds()

    def probabilities(self, learner: Learner) -> NDArray[np.float32]:
        probabilities = learner.probabilities(self.features)
        if not np.isfinite(probabilities).all():
            raise DivergedError(f"The class scores on {self.name} are not finite.")
        return probabilities

    def scores(self, probabilities: NDArray[np.float32], metric: str) -> dict[str, float]:
        predicted = probabilities.argmax(axis=1)
        metrics = dict.fromkeys(["accuracy", "macro_f1", metric])
        return {name: score(name, self.labels, predicted, self.names) for name in metrics}

    def predictions(self, probabilities: NDArray[np.float32]) -> pa.Table:
        texts, classes = probabilities.shape
        offsets = np.arange(texts + 1, dtype=np.int32) * classes
        return pa.table(
            {
                "split": pa.repeat(self.name, texts),
                "example": self.rows["example"],
                "label": self.rows["label"],
                "predicted": pa.array(self.names).take(probabilities.argmax(axis=1)),
                "scores": pa.ListArray.from_arrays(offsets, probabilities.astype("f4").ravel()),
            }
        )


@lru_cache(maxsize=WARM_SPLITS)
def _open(root: Path, name: str, labels_file: str, index: str, names: tuple[str, ...]) -> OpenSplit:
    rows = cache.read_table(labels_file)
    labels = pc.index_in(rows["label"], pa.array(names)).to_numpy().astype(np.int64)
    return OpenSplit(name, open_features(index), rows, list(names), labels)

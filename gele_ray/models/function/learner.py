"""Calls a user's training function, and restores its model with the user's `load`."""

import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.common.units import some
from gele_ray.encoders.devices import claim_device, release_frozen_encoders
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays, Classifier
from gele_ray.models.columns import data_frame, plain_texts
from gele_ray.models.contract import Checked, OwnLoopLearner
from gele_ray.models.function import files
from gele_ray.models.function.run import Predict, Reader, TrainingRun
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import Scores, Task

COMPARED_TEXTS = 64  # between the trained model and the one that `load` gives
TOLERANCE = {"cpu": 1e-3, "cuda": 2e-2}  # a GPU may have trained in half precision

Load = Callable[[Path, str], Predict]  # from a folder and a device


class FunctionClassifier(Classifier):
    """Its weights are the files of its folder, which lasts as long as it does."""

    reader: Reader

    def __init__(
        self, load: Load, title: str, task: Task, hardware: Hardware, table_of: Inputs | None
    ) -> None:
        release_frozen_encoders()
        self.table_of = table_of
        self.load, self.title, self.task, self.hardware = load, title, task, hardware
        self.place = claim_device(hardware).type
        self.device = torch.cuda.get_device_name() if self.place == "cuda" else "cpu"
        self.folder = Path(tempfile.mkdtemp(prefix="gele-ray-run-"))
        self.remove_folder = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """A closure cannot be pickled, so a copy calls `load` again."""
        made = self.load, self.title, self.task, self.hardware, self.table_of
        return FunctionClassifier, made, self.weights(), None, None, Classifier.loaded

    def probabilities(self, features: Features) -> Scores:
        return self.reader.scores(features.values("text"))

    def weights(self) -> Arrays:
        return files.packed(self.folder)[0] | self.kind()

    def kind(self) -> Arrays:
        return {"gives_logits": np.array([bool(self.reader.gives_logits)])}

    def load_weights(self, weights: Arrays) -> None:
        files.unpack(weights, self.folder)
        with redirect_stdout(sys.stderr):  # what a user's code prints is no result
            predict = self.load(self.folder, self.place)
        gives_logits = bool(weights["gives_logits"][0]) if "gives_logits" in weights else None
        self.reader = Reader(
            predict, self.task, f"{self.title}'s load", self.table_of, gives_logits
        )


class FunctionLearner(FunctionClassifier, OwnLoopLearner):
    def __init__(
        self,
        function: Callable[[TrainingRun], Predict],
        load: Load,
        title: str,
        train: TrainingSet,
        seed: int,
        hardware: Hardware,
        table_of: Inputs | None,
    ) -> None:
        super().__init__(load, title, train.task, hardware, table_of)
        self.function, self.rows, self.seed = function, train, seed

    def train(self, classes: list[str], check: Callable[[float], Checked]) -> None:
        def checked(predict: Predict, loss: float) -> Checked:
            self.reader = Reader(predict, self.task, self.title, self.table_of)
            return check(loss)

        texts, table = self.rows.features.values("text"), None
        if inputs := self.table_of:
            texts, table = plain_texts(inputs, texts), data_frame(inputs, texts)
        about = self.seed, self.place, self.folder, checked
        run = TrainingRun(texts, self.rows.labels, classes, *about, _table=table)
        self.reader = Reader(self.function(run), self.task, self.title, inputs)

    def step(self, rows: NDArray[np.int64]) -> float:
        """The whole training, for a caller that has no validation split."""
        self.train([str(n) for n in range(self.task.classes)], lambda _: Checked(0, True, True))
        return 0.0

    def weights(self) -> Arrays:
        """Raises unless `load` gives the trained model again, so that no export is another."""
        texts = self.reader.first_texts or self.rows.features.values("text")
        expected = self.reader.scores(texts := texts[:COMPARED_TEXTS])
        packed, left_out = files.packed(self.folder)
        loaded = FunctionClassifier(self.load, self.title, self.task, self.hardware, self.table_of)
        try:
            found = loaded.loaded(packed).reader.scores(texts)
        except Exception as error:
            if not left_out:
                raise
            raise InputError(
                f"load failed ({self.hardware.cause_of(error)}). The results hold no pickle, and "
                f"{some(left_out)} could not be stored otherwise. Save a state_dict or plain data."
            ) from error
        finally:
            loaded.remove_folder()
        if not np.allclose(found, expected, atol=TOLERANCE[self.place]):
            raise InputError(
                f"load gives other scores than the predict that {self.title} returned, by up to "
                f"{np.abs(found - expected).max():.2g}. Save the very model that it returns, and "
                "let both predict with dropout off."
            )
        return packed | loaded.kind()

    def close(self) -> dict[str, bytes]:
        try:
            return files.small_files(self.folder)
        finally:
            self.remove_folder()
            vars(self).pop("reader", None)  # it holds the model, which may be on a GPU

"""The settings of `Predictions`."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, Self

from gele_ray.common import cache, paths
from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Source
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.answers import Answers, read_answers
from gele_ray.models.contract import Arrays, Model, Schedule, TrainingSet
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Space
from gele_ray.models.task import Task


@dataclass(frozen=True)
class AnswersFile(Source):
    path: Path

    @property
    def title(self) -> str:
        return str(self.path)

    def files(self, folder: Path | None) -> dict[str, Path]:
        return {"predictions": self.path}


@dataclass(frozen=True)
class Predictions(Model):
    """Predictions that were made elsewhere, as a row in the same tables and verdicts.

    `file` has the columns `predicted`, and `example` or `text`; `split` and `seed` are optional.
    """

    family = "predictions"
    revision = 1
    trains = False

    file: str = setting("", locates=True)
    # Whether an answer is a class in another spelling, which earlier releases scored as an error.
    respelt: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (path := paths.resolve(self.file)).is_file():
            raise InputError(f"The file of predictions, {self.file!r}, does not exist.")
        if self.preprocess_code or self.train_rows_limit:
            raise InputError("Predictions from elsewhere take no preprocess or train_rows.")
        object.__setattr__(self, "file", str(path))

    def answers(self) -> Answers:
        return read_answers(Path(self.file), cache.file_digest(Path(self.file)))

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        model = copy(self)
        respelt = self.answers().respell_any(defaults.get("classes", []))
        object.__setattr__(model, "respelt", respelt)
        return model

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"respelt": True} if self.respelt else {})

    def source(self) -> Source:
        return AnswersFile(Path(self.file))

    def default_space(self) -> Space:
        return {}

    def featurizer(self) -> Featurizer:
        return WholeText()

    def schedule(self) -> Schedule:
        return Schedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> NoReturn:
        raise InputError("Predictions from elsewhere cannot be trained.")

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> NoReturn:
        raise InputError("Predictions from elsewhere have no model to restore.")

    def flops(self, words: float) -> float:
        return 0

    @property
    def gpu_share(self) -> float:
        return 0

    @property
    def fits_alike(self) -> bool:
        return len(self.answers().seeds) == 1

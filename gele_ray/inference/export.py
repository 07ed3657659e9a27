"""An export whose files have been checked: what it says of itself, and the models that it holds."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.common.hashing import digest, hash_file
from gele_ray.common.terminal import say
from gele_ray.inference.checks import checked_description, members_of
from gele_ray.inference.scorers import CombinedScorer, Scorer, TrainedScorer
from gele_ray.models import saved
from gele_ray.models.classifier import Arrays
from gele_ray.models.contract import Model
from gele_ray.models.derived import COMBINATIONS
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.migrations.code import allow_old_imports
from gele_ray.store.runs import MODEL, WEIGHTS
from gele_ray.task.decision import Decision
from gele_ray.task.labels import label_values
from gele_ray.task.tasks import task_of


@dataclass(frozen=True)
class Export:
    home: Path
    about: dict[str, Any]  # the content of model.json

    @classmethod
    def open(cls, folder: str | os.PathLike[str], trust_code: bool) -> Self:
        home = Path(folder).absolute()
        return cls(home, checked_description(home, trust_code))

    @property
    def key(self) -> str:
        """Identifies its content, wherever it lies."""
        return digest(self.about)

    @property
    def checksums(self) -> dict[str, str]:
        """Each file's SHA-256, by its name."""
        return {**self.about["sha256"], MODEL: hash_file(self.home / MODEL)}

    @property
    def class_names(self) -> list[str]:
        return list(self.about["classes"])

    @property
    def classes(self) -> list[Any]:
        """Its answers, in the type that the study's labels had."""
        return label_values(self.class_names, self.about["label_type"])

    @property
    def text_columns(self) -> list[str]:
        return list(self.about["text_columns"])

    @property
    def decision(self) -> Decision:
        return Decision.from_json(task_of(self.class_names, self.about), self.about)

    @property
    def gpu_share(self) -> float:
        """The part of a GPU that a worker takes to predict with it; 0 if it has no use for one.
        A blend's members are all on the card at once."""
        models = self._models().values()
        return min(sum(max(m.gpu_share, m.featurizer().gpu_share) for m in models), 1)

    def arrays(self, name: str) -> Arrays | None:
        """Reads one of its safetensors files, if it has that one."""
        has_it = name in self.about["sha256"]
        return from_safetensors((self.home / name).read_bytes()) if has_it else None

    def scorer(self, hardware: Hardware = CALLERS_CPU) -> Scorer:
        task, family = self.decision.task, self.about["family"]
        if members_of(self.about) and family not in COMBINATIONS:
            raise InputError(f"This gele-ray cannot combine models as {family!r}.")
        trained: list[Scorer] = []
        try:
            for home, model in self._models().items():
                for setting, code in model.codes().items():
                    say(
                        f"Running the Python code of {code.title} in {home / 'source' / setting}, "
                        "which is part of the model."
                    )
                trained.append(TrainedScorer(model, (home / WEIGHTS).read_bytes(), task, hardware))
        except SyntaxError as error:
            raise InputError(
                f"The source in {self.home} was written for a newer Python ({error.msg}). Load it "
                "with the Python that trained it."
            ) from None
        if not members_of(self.about):
            return trained[0]
        row = COMBINATIONS[family](**self.about["settings"])
        return CombinedScorer(row, self.arrays(WEIGHTS) or {}, trained, task)

    def _models(self) -> dict[Path, Model]:
        """Itself or its members, by their folders."""
        described = members_of(self.about) or {"": self.about}
        return {
            self.home / place: _model(self.home / place, about)
            for place, about in described.items()
        }


def _model(home: Path, about: dict[str, Any]) -> Model:
    codes = {}
    for setting, code in about["code"].items():
        sources = home / "source" / setting
        files = {name: (sources / name).read_bytes().decode() for name in code["files"]}
        codes[setting] = code | {"files": files}
        allow_old_imports()
    try:
        return saved.from_json(about | {"code": codes}, str(home / "pretrained"))
    except TypeError as error:  # such as a family that needs code, and none listed
        raise InputError(f"{home / MODEL} does not describe a model: {error}") from None

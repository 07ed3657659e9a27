"""An export read back: what it says of itself, and the models that it holds.

Its files are checked first, as it may come from someone else.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.common.hashing import digest, hash_file
from gele_ray.common.terminal import say
from gele_ray.common.units import listed
from gele_ray.inference.scorers import CombinedScorer, Scorer, TrainedScorer
from gele_ray.models import saved
from gele_ray.models.classifier import Arrays
from gele_ray.models.contract import FAMILIES, Model
from gele_ray.models.derived import COMBINATIONS
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.files import checked_json
from gele_ray.store.migrations import records
from gele_ray.store.migrations.code import allow_old_imports
from gele_ray.store.runs import MODEL, WEIGHTS
from gele_ray.task.decision import Decision
from gele_ray.task.inputs import Inputs
from gele_ray.task.labels import label_values
from gele_ray.task.tasks import task_of

FORMAT = 3
FAMILIARITY = "familiarity.safetensors"
_READ_BY_LOADING = [
    f"{place}{files}"
    for place in ("", "members/*/")
    for files in ("source/**/*.py", "pretrained/**/*")
]


@dataclass(frozen=True)
class Export:
    home: Path
    about: dict[str, Any]  # the content of model.json

    @classmethod
    def open(cls, folder: str | os.PathLike[str], trust_code: bool) -> Self:
        home = Path(folder).absolute()
        return cls(home, _checked_description(home, trust_code))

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
    def inputs(self) -> Inputs:
        return Inputs.from_json(self.about.get("inputs"))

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
        holders = pretrained_holders(described)
        return {
            self.home / place: _model(self.home / place, about, self.home / holders[place])
            for place, about in described.items()
        }


def format_for(decision: Decision, inputs: Inputs) -> int:
    """The oldest format whose readers give this export's answers."""
    is_new = decision.biases or decision.task.order or not inputs.is_one_text
    return FORMAT if is_new else 2


def pretrained_holders(models: dict[str, dict[str, Any]]) -> dict[str, str]:
    """For each model's folder, the one with its pretrained files: the first that predicts with the
    same. So members on one encoder share its files, and its engine."""
    first: dict[object, str] = {}
    holders = {}
    for place, about in models.items():
        family, pretrained = FAMILIES.get(about["family"]), about["pretrained"]
        is_shared = pretrained and family and family.predicts_with_pretrained
        holders[place] = first.setdefault(pretrained["key"], place) if is_shared else place
    return holders


def _model(home: Path, about: dict[str, Any], holder: Path) -> Model:
    codes = {}
    for setting, code in about["code"].items():
        sources = home / "source" / setting
        files = {name: (sources / name).read_bytes().decode() for name in code["files"]}
        codes[setting] = code | {"files": files}
        allow_old_imports()
    try:
        return saved.from_json(about | {"code": codes}, str(holder / "pretrained"))
    except TypeError as error:  # such as a family that needs code, and none listed
        raise InputError(f"{home / MODEL} does not describe a model: {error}") from None


def _checked_description(home: Path, trust_code: bool) -> dict[str, Any]:
    """Returns the content of model.json, if the folder is whole and may be loaded."""
    if (home / "model.onnx").exists():
        raise InputError(f"{home} is an export for onnxruntime. Its README.md shows how to use it.")
    try:
        about: dict[str, Any] = json.loads(content := (home / MODEL).read_bytes())
        version = int(about["format"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{home} is not an exported model: it has no sound model.json.") from None
    if version > FORMAT:
        raise InputError(
            f"{home} has export format {version}, and this gele-ray reads up to {FORMAT}. "
            "Upgrade gele-ray."
        )
    changed = InputError(f"{home / MODEL} is changed. Copy or export the model again.")
    try:
        hashes, needed = dict(about["sha256"]), [*_weight_files(about), *source_files(about)]
        check_inside([*hashes, *needed, *pretrained_files(about)], str(home / MODEL))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise changed from None
    _check_files(home, hashes, needed)
    if checked_json(content) is None:
        raise changed
    if has_code(about) and not trust_code:
        files = listed([str(home / name) for name in source_files(about) or ["source"]])
        raise InputError(
            f"This model would run the Python code in {files}, which can do anything that you "
            "can. If you trust the folder, give --trust-code, or trust_code=True in Python."
        )
    return {"label_type": "text", "seen_texts": None} | records.export(about)


def is_export(folder: Path) -> bool:
    """Tells an export, of either kind, from the folder of a Hugging Face model."""
    has_its_file = (folder / MODEL).is_file() or (folder / "labels.json").is_file()
    return has_its_file and not (folder / "config.json").exists()


def members_of(about: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A combined model's members, by their folders. Each is laid out as a model by itself."""
    members = {f"members/{n}/": member for n, member in enumerate(about.get("members", ()), 1)}
    if any("members" in member for member in members.values()):
        raise InputError("A member of a combined model cannot have members of its own.")
    return members


def _models_in(about: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {"": about, **members_of(about)}


def has_code(about: dict[str, Any]) -> bool:
    return any(model["code"] for model in _models_in(about).values())


def _weight_files(about: dict[str, Any]) -> list[str]:
    return [f"{place}{WEIGHTS}" for place in _models_in(about)]


def source_files(about: dict[str, Any]) -> list[str]:
    return [
        f"{place}source/{setting}/{name}"
        for place, model in _models_in(about).items()
        for setting, code in model["code"].items()
        for name in code["files"]
    ]


def pretrained_files(about: dict[str, Any]) -> list[str]:
    return [
        f"{place}pretrained/{name}"
        for place, model in _models_in(about).items()
        for name in (model["pretrained"] or {}).get("names", ())
    ]


def check_inside(names: Iterable[str], owner: str) -> None:
    """Refuses a file's name that leads out of its folder, on any system."""
    for name in names:
        path = PureWindowsPath(name)  # which takes both kinds of slash
        if path.anchor or ".." in path.parts or "//" in name:
            raise InputError(f"{owner} names a file outside the model's folder: {name!r}.")


def _check_files(home: Path, hashes: dict[str, str], needed: list[str]) -> None:
    """Every file that loading could read must be in the list of checksums, and match it."""
    present = [
        path.relative_to(home).as_posix()
        for path in chain.from_iterable(map(home.glob, _READ_BY_LOADING))
        # A link to a folder would hide its files. A file manager's notes start with a dot.
        if path.is_symlink() or (path.is_file() and not path.name.startswith("."))
    ]
    for name in (*needed, *present):
        if name not in hashes:
            raise InputError(
                f"{home / name} is not in the export's list of files, so nothing was loaded. "
                "Copy or export the model again."
            )
    for name, expected in hashes.items():
        if not (home / name).is_file() or hash_file(home / name) != expected:
            raise InputError(
                f"{home / name} is missing or changed. Copy or export the model again."
            )

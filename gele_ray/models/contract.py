"""What the rest of the package knows about a model, whatever its family.

A `Model` is settings only: cheap to import, hash and send. On a worker it starts a `Learner`,
which holds the weights of one run; from saved weights it restores a `Classifier`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from gele_ray.common.hardware import DEFAULT_GPU_SHARE, Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Pinned, Source
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.design import Design
from gele_ray.models.preprocessing import Preprocessed
from gele_ray.models.settings import Settings
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task


@dataclass(frozen=True)
class Schedule:
    """How the training loop drives a learner. The defaults fit all rows in one step."""

    batch_size: int | None = None
    max_epochs: int = 1
    check_every: int | None = None  # steps; the end of an epoch is always a check
    patience: int | None = None  # checks without a gain before stopping

    @property
    def is_one_step(self) -> bool:
        """Whether it is a single fit, which needs no early stopping. The others are networks."""
        return self.batch_size is None and self.max_epochs == 1


FAMILIES: dict[str, type["Model"]] = {}


@dataclass(frozen=True, kw_only=True)
class Model(Settings, ABC):
    """The settings of something that trains. A subclass that names a `family` is registered."""

    # Both are part of run ids. Raise `revision` when the same settings would train differently.
    family: ClassVar[str]
    revision: ClassVar[int]
    method: ClassVar[str] = "a model of our own"  # what a paper's methods call it
    predicts_with_pretrained: ClassVar[bool] = False  # as against only starting from them
    feature_settings: ClassVar[tuple[str, ...]] = ()  # all that `featurizer` depends on

    pinned: Pinned | None = field(default=None, repr=False)  # set by `located`; not a setting
    preprocess_code: Code | None = field(default=None, repr=False)  # a `Row`'s `preprocess`
    from_design: Design | None = field(default=None, repr=False, compare=False)  # not a setting

    def __init_subclass__(cls) -> None:
        if "family" in vars(cls):
            FAMILIES[cls.family] = cls

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        """Its `method`, for a family in which that depends on the settings."""
        return cls.method

    @abstractmethod
    def featurizer(self) -> Featurizer:
        """The work on each text that no seed or trial changes. Its output is cached."""

    @abstractmethod
    def schedule(self) -> Schedule: ...

    @abstractmethod
    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner: ...

    @abstractmethod
    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier: ...

    @abstractmethod
    def flops(self, words: float) -> float:
        """Rough arithmetic of training once on one text of that many words, for the plan."""

    def text_featurizer(self) -> Featurizer:
        """The featurizer for raw texts: the family's own, after any preprocessing."""
        code = self.preprocess_code
        return Preprocessed(self.featurizer(), code.key(), code) if code else self.featurizer()

    def source(self) -> Source | None:
        """Where its pretrained weights or vectors come from, if it has any."""
        return None

    def located(self, folder: Path | None) -> Self:
        source = self.source()
        return self.but(pinned=Pinned.of(source, folder)) if source else self

    def default_space(self) -> Space | None:
        """A search space that the model brings with it, in place of the study's."""
        return None

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        """These settings with the open ones (None) taken from a dataset's defaults.

        Once the data has been read, `defaults` also holds its `classes`, in order.
        """
        open_names = [name for name, value in self.settings().items() if value is None]
        return self.but(**{name: defaults[name] for name in open_names if name in defaults})

    def unused_settings(self) -> set[str]:
        """Settings that this variant ignores. They stay out of run ids and cannot be searched."""
        return set()

    def reading_limit(self) -> tuple[str, int] | None:
        """The setting that limits how much of a text the resolved model reads, and its value."""
        limit = self.settings().get("max_length")
        return ("max_length", limit) if isinstance(limit, int) else None

    def remarks(self) -> list[str]:
        """What the plan should say about the resolved model, beyond its settings."""
        return []

    def identity(self) -> dict[str, Any]:
        """All about the model that decides a run's result."""
        return {
            "family": self.family,
            "revision": self.revision,
            "features": self.featurizer().key(),
            "settings": self.hashed_settings(without=self.unused_settings()),
            **({"pretrained": self.pinned.key} if self.pinned else {}),
            **({"code": self.code_keys()} if self.codes() else {}),
        }

    @property
    def gpu_share(self) -> float:
        """The part of a GPU that a run takes unless the command says otherwise."""
        return DEFAULT_GPU_SHARE

    @property
    def deterministic(self) -> bool:
        """Whether fitting on given rows has no randomness."""
        return False

    @property
    def may_fail(self) -> bool:
        """Whether such models are known to learn nothing on some seeds."""
        return False

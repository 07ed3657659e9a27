"""What the rest of the package knows about a model, whatever its family.

A `Model` is settings only: cheap to import, hash and send. On a worker it starts a `Learner`,
which holds the weights of one run; from saved weights it restores a `Classifier`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import DEFAULT_GPU_SHARE, Hardware
from gele_ray.data.labels import strata
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.pretrained import Pinned, Source
from gele_ray.models.answers import Answers
from gele_ray.models.batches import nested_sample
from gele_ray.models.design import Design
from gele_ray.models.preprocessing import Preprocessed
from gele_ray.models.settings import Settings
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Space
from gele_ray.models.task import ClassWeight, Targets, Task
from gele_ray.stats.metrics import is_right

if TYPE_CHECKING:
    from gele_ray.data.corpus import Split

Arrays = dict[str, NDArray[Any]]

SCORES_AT_ONCE = 1 << 22  # texts times classes


@dataclass(frozen=True)
class Schedule:
    """How the training loop drives a learner. The defaults fit all rows in one step."""

    batch_size: int | None = None
    max_epochs: int = 1
    check_every: int | None = None  # steps; the end of an epoch is always a check
    patience: int | None = None  # checks without a gain before stopping


@dataclass(frozen=True)
class TrainingSet:
    """All that a model may fit on: the train split."""

    features: Features
    labels: Targets
    task: Task

    def weighted(self, class_weight: ClassWeight) -> "TrainingSet":
        """The same rows, with a task whose loss follows a model's `class_weight`."""
        return replace(self, task=self.task.balanced(self.labels)) if class_weight else self

    def sampled(self, size: int, seed: int) -> "TrainingSet":
        rows = nested_sample(strata(self.labels), size, seed)
        return TrainingSet(self.features.take(rows), self.labels[rows], self.task)

    def errors_in(self, predicted: Targets) -> float:
        """Counts the rows that are predicted wrongly: the loss of a model fitted in one step."""
        return float(np.sum(~is_right(self.labels, predicted)))


@dataclass(frozen=True)
class Attribution:
    """Why one text got its class."""

    method: str
    words: list[str]
    spans: dict[tuple[int, int], float]  # from a word up to another -> its push towards that class
    attention: list[float] | None  # per word


@dataclass(frozen=True)
class Graph:
    """What an ONNX export needs."""

    module: Any  # maps `input_ids` and `attention_mask` to logits, (texts, classes)
    tokenizer: Any  # transformers' own
    max_length: int
    prefix: str = ""


class Classifier(ABC):
    """A model with weights, which predicts."""

    task: Task
    device: str = "cpu"

    @abstractmethod
    def probabilities(self, features: Features) -> NDArray[np.float32]:
        """Class scores, (texts, classes), each row summing to 1."""

    def probabilities_in_parts(self, features: Features) -> Iterator[NDArray[np.float32]]:
        """The rows of `probabilities`, so few at a time that many classes fit in memory."""
        rows = max(SCORES_AT_ONCE // self.task.classes, 1)
        for start in range(0, len(features), rows):
            yield self.probabilities(features.slice(start, start + rows))

    def predict(self, features: Features) -> Targets:
        return np.concatenate(list(map(self.task.predict, self.probabilities_in_parts(features))))

    @abstractmethod
    def weights(self) -> Arrays:
        """A copy of all that prediction needs."""

    @abstractmethod
    def load_weights(self, weights: Arrays) -> None: ...

    def loaded(self, weights: Arrays) -> Self:
        self.load_weights(weights)
        return self

    def attribution(self, features: Features) -> Attribution | None:
        """For one text, where the model can tell from its own workings."""
        return None

    def details(self) -> dict[str, Any]:
        """Returns facts to store with the run, such as `parameters` and `model_bytes`."""
        return {}

    def reseed(self, seed: int) -> None:
        """Called after each check, so that a run resumed there draws the same random numbers."""
        return


class Learner(Classifier):
    """A classifier in training."""

    @abstractmethod
    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        """Trains on these rows of the train split and returns their summed loss: a float, or a
        tensor that is still on the GPU."""

    def progress(self) -> Arrays:
        """What resuming needs besides the weights."""
        return {}

    def load_progress(self, progress: Arrays) -> None:
        return

    def before_check(self) -> None:
        return

    def after_check(self, checks_without_gain: int) -> None:
        return


FAMILIES: dict[str, type["Model"]] = {}


@dataclass(frozen=True, kw_only=True)
class Model(Settings, ABC):
    """The settings of one row. A subclass that names a `family` is registered under that name."""

    # Both are part of run ids. Raise `revision` when the same settings would train differently.
    family: ClassVar[str]
    revision: ClassVar[int]
    predicts_with_pretrained: ClassVar[bool] = False  # as against only starting from them
    trains: ClassVar[bool] = True  # whether it learns from the train split at all
    takes_multi_label: ClassVar[bool] = True
    feature_settings: ClassVar[tuple[str, ...]] = ()  # all that `featurizer` depends on

    pinned: Pinned | None = field(default=None, repr=False)  # set by `located`; not a setting
    # A `Row`'s ablations of the data. As settings they are `preprocess` and `train_rows`.
    preprocess_code: Code | None = field(default=None, repr=False)
    train_rows_limit: int | None = field(default=None, repr=False)
    from_design: Design | None = field(default=None, repr=False, compare=False)  # not a setting

    def __init_subclass__(cls) -> None:
        if "family" in vars(cls):
            FAMILIES[cls.family] = cls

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

    def data_settings(self) -> dict[str, Any]:
        """The row's ablations of the data; None where it has none."""
        preprocess = self.preprocess_code and self.preprocess_code.title
        return {"preprocess": preprocess, "train_rows": self.train_rows_limit}

    def source(self) -> Source | None:
        """Where its pretrained weights or vectors come from, if it has any."""
        return None

    def answers(self) -> Answers | None:
        """The predictions of a row that was run elsewhere, which take the place of training."""
        return None

    def onnx_graph(self, classifier: Classifier) -> Graph | None:
        """The restored classifier as one torch module over token ids, if it can be that."""
        return None

    def located(self, folder: Path | None) -> Self:
        source = self.source()
        return self.but(pinned=Pinned.of(source, folder)) if source else self

    def for_data(self, train: "Split") -> "Model":
        """The model that stands for this row on a train split, if that depends on its texts."""
        return self

    def default_space(self) -> Space | None:
        """A search space that the model brings with it, in place of the study's."""
        return None

    def own_ranges(self) -> Space | None:
        """What a built-in model searches where the study's range leaves out its default.

        None for a model that takes any range.
        """
        return None

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        """These settings with the open ones (None) taken from a dataset's defaults.

        Once the data has been read, `defaults` also holds its `classes`, in order.
        """
        open_names = [name for name, value in self.settings().items() if value is None]
        return self.but(**{name: defaults[name] for name in open_names if name in defaults})

    def capped(self, max_epochs: int | None) -> Self:
        own = self.settings().get("max_epochs")
        return self.but(max_epochs=min(own, max_epochs)) if own and max_epochs else self

    def unused_settings(self) -> set[str]:
        """Settings that this variant ignores. They stay out of run ids and cannot be searched."""
        return set()

    def remarks(self) -> list[str]:
        """What the plan should say about the resolved model, beyond its settings."""
        return []

    def codes(self) -> dict[str, Code]:
        """The user's code in it, by field."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Code)}

    def code_keys(self) -> dict[str, str]:
        return {name: code.key() for name, code in self.codes().items()}

    def as_formerly_hashed(self) -> Self | None:
        """The model with its code as an earlier release spelt it here, if that was different."""
        former = {name: code.former for name, code in self.codes().items() if code.former}
        return self.but(**former) if former else None

    def identity(self) -> dict[str, Any]:
        """All about the model that decides a run's result."""
        return {
            "family": self.family,
            "revision": self.revision,
            "features": self.featurizer().key(),
            "settings": self.hashed_settings(without=self.unused_settings()),
            **({"pretrained": self.pinned.key} if self.pinned else {}),
            **({"code": self.code_keys()} if self.codes() else {}),
            **({"train_rows": self.train_rows_limit} if self.train_rows_limit else {}),
        }

    @property
    def gpu_share(self) -> float:
        """The part of a GPU that a run takes unless the command says otherwise."""
        return DEFAULT_GPU_SHARE

    @property
    def deterministic(self) -> bool:
        """Whether every seed gives the same result. A sample of the rows varies with the seed."""
        return self.fits_alike and not self.train_rows_limit

    @property
    def fits_alike(self) -> bool:
        """Whether fitting on given rows has no randomness."""
        return False

    def runs_for(self, seeds: int) -> int:
        """The runs that so many seeds take."""
        return 1 if self.deterministic else seeds

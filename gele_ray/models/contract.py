"""What the rest of the package knows about a model, whatever its family.

A `Model` is settings only: cheap to import, hash and send. On a worker it starts a `Learner`,
which holds the weights of one run; from saved weights it restores a `Classifier`. What only
some families can do, a `Model` gains by also inheriting from one of the classes that follow it.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import DEFAULT_GPU_SHARE, Hardware
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Pinned, Source
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.settings import Settings
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.inputs import ONE_TEXT, Inputs, Parts
from gele_ray.task.tasks import Task


@dataclass(frozen=True)
class Design:
    """One call of `grid` or `leave_one_out`. Its rows carry it, so that a study finds the factors
    however the rows are merged with others, renamed or wrapped."""

    factors: tuple[str, ...]
    call: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class TrainingSchedule:
    """How the training loop drives a learner. The defaults fit all rows in one step."""

    batch_size: int | None = None
    max_epochs: int = 1
    check_every: int | None = None  # steps; the end of an epoch is always a check
    patience: int | None = None  # checks without a gain before stopping
    own: bool = False  # the learner has its own loop, so the rest is only a guess

    @property
    def is_one_step(self) -> bool:
        """Whether it is a single fit, which needs no early stopping. The others are networks."""
        return self.batch_size is None and self.max_epochs == 1 and not self.own


FAMILIES: dict[str, type["Model"]] = {}


@dataclass(frozen=True, kw_only=True)
class Model(Settings, ABC):
    """The settings of something that trains. A subclass that names a `family` is registered.

    These mean the same in every family that has them.

    Attributes:
        lr: The learning rate.
        batch_size: The texts in a training step.
        max_epochs: The most passes over the training rows.
        patience: Training stops after so many checks on validation without a gain.
        dropout: The dropout rate.
        weight_decay: The weight decay.
        clip: The largest norm of a gradient.
        C: scikit-learn's `C`: smaller regularises more.
        class_weight: "balanced", or a dict from labels to weights, as in scikit-learn.
        precision: "float32", or "bf16" to train under autocast.
    """

    # Both are part of run ids. Raise `revision` when the same settings would train differently.
    family: ClassVar[str]
    revision: ClassVar[int]
    method: ClassVar[str] = "a model of our own"  # what a paper's methods call it
    predicts_with_pretrained: ClassVar[bool] = False  # as against only starting from them
    feature_settings: ClassVar[tuple[str, ...]] = ()  # all that `featurizer` depends on
    # Whether `featurizer` takes a pair's two sides, and the columns. If not, it is given the sides
    # joined, and no columns.
    reads_pairs: ClassVar[bool] = False
    reads_columns: ClassVar[bool] = False
    reads_sides_apart: ClassVar[bool] = False  # its featurizer then takes each side as a text
    settings_are_users: ClassVar[bool] = False  # so one named `lr` need not be a learning rate

    pinned: Pinned | None = field(default=None, repr=False)  # set by `located`; not a setting
    preprocess_code: Code | None = field(default=None, repr=False)  # a `Row`'s `preprocess`
    input_fields: dict[str, Any] | None = field(default=None, repr=False)  # see `inputs`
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
    def schedule(self) -> TrainingSchedule: ...

    @abstractmethod
    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner: ...

    @abstractmethod
    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier: ...

    @abstractmethod
    def flops(self, words: float) -> float:
        """Rough arithmetic of training once on one text of that many words, for the plan."""

    @property
    def inputs(self) -> Inputs:
        """The fields of its dataset's inputs, which `for_inputs` tells it."""
        return Inputs.from_json(self.input_fields)

    def for_inputs(self, inputs: Inputs) -> Self:
        return self.but(input_fields=stored) if (stored := inputs.to_json()) else self

    def text_featurizer(self) -> Featurizer:
        """The featurizer for whole inputs: the family's own, after any preprocessing."""
        code = self.preprocess_code
        if not (code or self.input_fields):
            return self.featurizer()
        if self.reads_sides_apart and self.inputs.is_pair:
            own = self.featurizer()
            own = Preprocessed(own, ONE_TEXT, False, False, code.key(), code) if code else own
            return replace(own, apart=self.inputs)
        reads = self.reads_pairs and self.inputs.is_pair, self.reads_columns
        key = code.key() if code else None
        return Preprocessed(self.featurizer(), self.inputs, *reads, key, code)

    def restore_obstacle(self) -> str | None:
        """Says why `restore` cannot work, if it cannot."""
        return None

    def source(self) -> Source | None:
        """Where its pretrained weights or vectors come from, if it has any."""
        return None

    def located(self, folder: Path | None) -> Self:
        source = self.source()
        return self.but(pinned=Pinned.of(source, folder)) if source else self

    def pretrained_bytes(self) -> int:
        """The size of the pretrained files that its export holds."""
        if not (self.pinned and self.predicts_with_pretrained):
            return 0
        return sum((self.pinned.folder / name).stat().st_size for name in self.pinned.names)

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

    def input_remarks(self) -> list[str]:
        """What the plan should say about the fields that it cannot read as they are."""
        remarks = []
        if self.inputs.is_pair and not (self.reads_pairs or self.reads_sides_apart):
            remarks.append("It cannot take a pair, so it reads the two sides joined into one text.")
        if self.inputs.columns and not self.reads_columns:
            remarks.append("It reads only the text, and leaves out the columns.")
        return remarks

    def identity(self) -> dict[str, Any]:
        """All about the model that decides a run's result."""
        return {
            "family": self.family,
            "revision": self.revision,
            "features": self.featurizer().key(),
            "settings": self.hashed_settings(without=self.unused_settings()),
            **({"pretrained": self.pinned.key} if self.pinned else {}),
            **({"code": self.code_keys()} if self.codes() else {}),
            **({"inputs": self.input_fields} if self.input_fields else {}),
        }

    @property
    def epochs_setting(self) -> str:
        """The setting that --max-epochs limits, if the model has it."""
        return "max_epochs"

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


class FittedPerClass(ABC):
    """Its whole fit is repeated for every class, so with many classes `flops` is too low."""

    @abstractmethod
    def class_flops(self, words: float) -> float:
        """Rough arithmetic of training on one text of that many words, for one class."""


class AdaptsToData(ABC):
    @abstractmethod
    def for_data(self, train: Split) -> Model:
        """Returns the model that stands for it on a train split, or raises if none can."""


class HasUsualRanges(ABC):
    """It takes the study's search space, but not a range that leaves out its default."""

    @abstractmethod
    def usual_ranges(self) -> Space:
        """What it then searches."""


class LearnsNothing:
    """It only reads the classes' names, so neither the train split's size nor its labels count."""


class HasOwnLoop:
    """It starts an `OwnLoopLearner`, and is scored as that ends, not at its best check."""


class Checked(NamedTuple):
    """What a learner with its own loop is told of a check."""

    score: float
    is_best: bool
    goes_on: bool


class OwnLoopLearner(Learner):
    @abstractmethod
    def train(self, classes: list[str], check: Callable[[float], Checked]) -> None:
        """Trains to its end. It may call `check`, with a loss, whenever it can predict."""

    @abstractmethod
    def close(self) -> dict[str, bytes]:
        """Frees what it holds, and returns the files to keep with its run."""


@dataclass(frozen=True)
class Graph:
    """What an ONNX export needs."""

    module: Any  # maps `input_ids` and `attention_mask` to logits, (texts, classes)
    tokenizer: Any  # transformers' own
    max_length: int | None  # None if the module cuts long texts itself
    prefix: str = ""


class HasOnnxGraph(ABC):
    @abstractmethod
    def onnx_graph(self, classifier: Classifier) -> Graph:
        """The restored classifier as one torch module over token ids."""


@dataclass(frozen=True)
class Preprocessed(Featurizer):
    """Gives a model's own featurizer the fields that it reads, each text after a user's function.

    Its features are cached under the whole input, and a key that has the function's hash.
    """

    inner: Featurizer
    inputs: Inputs
    keeps_pair: bool
    keeps_columns: bool
    code_key: str | None
    code: Code | None = field(compare=False)

    def __post_init__(self) -> None:
        for name in ("shard_rows", "activity", "gpu_share", "load_seconds"):
            object.__setattr__(self, name, getattr(self.inner, name))

    def key(self) -> str:
        stored = self.inputs.to_json()
        fields = stored and digest(stored, self.keeps_pair, self.keeps_columns)
        return "-".join(filter(None, [self.inner.key(), fields or None, self.code_key]))

    def columns(self) -> frozenset[str]:
        return self.inner.columns()

    def joined(self, other: Self) -> Self:
        return replace(self, inner=self.inner.joined(other.inner))

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        function, given = self.code and self.code.load(), []
        for sides, columns in map(self.inputs.parts, texts):
            sides = [self._changed(side, function) for side in sides] if function else sides
            sides = sides if self.keeps_pair else [" ".join(filter(None, sides))]
            parts = Parts(sides, columns if self.keeps_columns else [])
            is_one_text = len(sides) == 1 and not parts.columns
            given.append(sides[0] if is_one_text else self.inputs.of_parts(parts))
        return self.inner.compute(given, hardware)

    def _changed(self, text: str, function: Callable[[str], Any]) -> str:
        assert self.code
        try:
            if not isinstance(changed := function(text), str):
                raise TypeError(f"it returned a {type(changed).__name__}, not a text")
        except Exception as error:
            raise InputError(
                f"The preprocessing {self.code.title} failed on {text[:60]!r}: {error!r}"
            ) from error
        return changed

    def load(self, hardware: Hardware) -> object:
        return self.inner.load(hardware)

    def flops(self, words: float) -> float:
        return self.inner.flops(words)

    def about(self) -> str:
        return (self.inner.about() + (f" after {self.code.title}" if self.code else "")).strip()

    def stored_bytes(self, words: float) -> float:
        return self.inner.stored_bytes(words)

    def pretrained(self) -> Pinned | None:
        return self.inner.pretrained()

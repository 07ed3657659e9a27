"""GELE's settings. Importing this file does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

from gele_ray.common import paths
from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.data.readers.word_vectors import choose_member
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Source
from gele_ray.features.tokenizers import NltkWords
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.capabilities import HasUsualRanges
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import Model, Schedule
from gele_ray.models.gele.vectors import VectorFile
from gele_ray.models.published import VECTORS
from gele_ray.models.settings import setting
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Range, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

# For a dataset that has no settings of its own.
FALLBACKS = {
    "word_dim": 300,
    "vocabulary": 50_000,
    "max_length": 256,
    "window": 15,
    "batch_size": 128,
}


@dataclass(frozen=True, kw_only=True)
class Gele(Model, HasUsualRanges):
    """A CNN or DRNN text classifier, alone or guided by a global encoder.

    A setting left at None comes from the dataset. See docs/models.md for each one.
    """

    family = "gele"
    method = "the model of Niu et al. 2019, trained with AdaDelta (Zeiler 2012)"
    revision = 1

    encoder1: Literal["cnn", "rnn", "attention"] | Code | None = None
    encoder2: Literal["cnn", "drnn"] | Code = "cnn"
    mode: Literal["same", "attend", "concat"] = "same"

    vocabulary: int | None = setting(None, least=3)
    max_length: int | None = setting(None, least=1)
    word_dim: int | None = setting(None, least=1)
    vectors: str | None = setting(None, locates=True)
    filters: int = setting(128, least=1)
    encoder1_widths: tuple[int, ...] = setting((3, 5, 7), least=1)
    widths: tuple[int, ...] = setting((3, 5, 7), least=1)
    rnn_size: int = setting(128, least=1)
    drnn_size: int = setting(300, least=1)
    window: int | None = setting(None, least=1)
    attention_pooling: Literal["max", "sum"] = "max"
    head: Literal["linear", "deep"] = "linear"

    lr: float = setting(1.0, above=0)
    dropout: float = setting(0.2, least=0, below=1)
    weight_decay: float | None = setting(None, least=0)
    clip: float = setting(5.0, above=0)
    batch_size: int | None = setting(None, least=2)
    max_epochs: int = setting(15, least=1)
    check_every: int = setting(2000, least=1)
    patience: int = setting(10, least=1)
    precision: Literal["float32", "bf16"] = setting("float32", added_later=True)
    class_weight: ClassWeight = setting(None, added_later=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vectors is not None and self.vectors not in VECTORS:
            object.__setattr__(self, "vectors", str(paths.resolve(self.vectors)))
        if self.precision == "bf16" and self.has_own_encoder:
            raise InputError("Gele's precision must be 'float32' with an encoder of your own.")
        for name in ("widths", "encoder1_widths"):
            if any(width % 2 == 0 for width in getattr(self, name)):
                raise InputError(
                    f"Gele's {name} must be odd, as windows are centred, not {getattr(self, name)}."
                )

    @property
    def name(self) -> str:
        """The paper's name for this variant, such as RNN-CNN-S."""
        first, second = (
            encoder.title
            if isinstance(encoder, Code)
            else str(encoder).upper().replace("ATTENTION", "Attention")
            for encoder in (self.encoder1, self.encoder2)
        )
        return second if self.encoder1 is None else f"{first}-{second}-{self.mode[0].upper()}"

    @property
    def guided(self) -> bool:
        return self.encoder1 is not None and self.mode != "concat"

    @property
    def d(self) -> int:
        """The word width, once it is resolved."""
        assert self.word_dim
        return self.word_dim

    def source(self) -> Source | None:
        return VectorFile(self.vectors) if self.vectors else None

    def located(self, folder: Path | None) -> Self:
        model = super().located(folder)
        if model.pinned is None:
            return model
        _, width = choose_member((model.pinned.folder / "vectors").resolve(), self.word_dim)
        return model.but(word_dim=width)

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        has_gru = self.encoder2 == "drnn" or self.encoder1 in ("rnn", "attention")
        return super().resolved(
            {**FALLBACKS, "weight_decay": 0.001 if has_gru else 0.0, **defaults}
        )

    def usual_ranges(self) -> Space:
        return {"lr": Range(0.1, 1.5, log=True, step=None, integer=False)}  # AdaDelta's

    def unused_settings(self) -> set[str]:
        used = {
            "mode": self.encoder1 is not None,
            "filters": "cnn" in (self.encoder1, self.encoder2),
            "encoder1_widths": self.encoder1 == "cnn",
            "rnn_size": self.encoder1 in ("rnn", "attention"),
            "attention_pooling": self.encoder1 == "attention",
            "widths": self.encoder2 == "cnn",
            "drnn_size": self.encoder2 == "drnn",
            "window": self.encoder2 == "drnn",
        }
        return {name for name, is_used in used.items() if not is_used}

    @property
    def has_own_encoder(self) -> bool:
        return bool(self.codes().keys() & {"encoder1", "encoder2"})

    def featurizer(self) -> Featurizer:
        return NltkWords()

    def schedule(self) -> Schedule:
        return Schedule(self.batch_size, self.max_epochs, self.check_every, self.patience)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.gele.learner import GeleLearner

        return GeleLearner(self, train.weighted(self.class_weight), seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.gele.classifier import GeleClassifier

        vocabulary = Vocabulary.from_array(weights["vocabulary"])
        return GeleClassifier(self, vocabulary, task, None, hardware).loaded(weights)

    def flops(self, words: float) -> float:
        d, on_cnn = self.d, self.encoder2 != "drnn"
        # Multiply-adds per token, forward and backward together.
        per_token = (
            d * self.filters * sum(self.widths)
            if on_cnn
            else 7 * self.drnn_size**2 * (self.window or 1)
        )
        width = 0
        if self.encoder1 == "cnn":
            per_token += d * self.filters * sum(self.encoder1_widths)
            width = self.filters * len(self.encoder1_widths)
        elif self.encoder1:
            per_token += 9 * self.rnn_size * (self.rnn_size + d // 2)
            width = self.rnn_size
        if self.guided and self.mode == "attend":
            per_token += 4 * d * (width + self.filters) * (len(self.widths) + 1 if on_cnn else 2)
        return 2.0 * per_token * min(words, self.max_length or words)


def gele_grid(base: Gele | None = None) -> dict[str, Gele]:
    """The 14 rows of the paper's Table 5, by name, each otherwise set like `base`."""
    factors = product(("cnn", "drnn"), (None, "cnn", "rnn", "attention"), ("same", "attend"))
    models = [
        (base or Gele()).but(encoder2=second, encoder1=first, mode=mode)
        for second, first, mode in factors
        if first or mode == "same"
    ]
    return {model.name: model for model in models}

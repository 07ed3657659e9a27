"""The row `Gele`, and the paper's grid of them. Importing this file does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.data.corpus import Split
from gele_ray.data.download import Download
from gele_ray.data.readers.word_vectors import choose_member
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import VECTORS, Source
from gele_ray.features.tokenizers import NltkWords
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import AdaptsToData, HasUsualRanges, TrainingSchedule
from gele_ray.models.gele.settings import GeleSettings
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Range, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task

# For a dataset that has no settings of its own.
FALLBACKS = {
    "word_dim": 300,
    "vocabulary": 50_000,
    "max_length": 256,
    "window": 15,
    "batch_size": 128,
}
# Where the average text is longer than the first, only the second is tokenized. Both decide ids.
LONG_TEXT_WORDS, MOST_WORDS_BY_DEFAULT = 2048, 1024


@dataclass(frozen=True, kw_only=True)
class Gele(GeleSettings, HasUsualRanges, AdaptsToData):
    """The model of Niu et al. (2019): a local encoder of windows, guided by a global encoder.

    It is trained with AdaDelta. Sizes left at None come from the dataset. `weight_decay` is by
    default 0.001 with a GRU, and otherwise 0.

    Attributes:
        encoder1: The global encoder: "cnn", "rnn", "attention", a class of yours, or None.
        encoder2: The local encoder: "cnn", "drnn" (a GRU over each window), or a class of yours.
        mode: "same" gives all windows one global word, and "attend" each its own. "concat" only
            joins the two encoders' outputs.
        vocabulary: The words kept; by default 50,000.
        max_length: The words read; by default 256.
        max_words: The words tokenized; by default all, or 1,024 of very long texts.
        word_dim: The width of the word vectors; by default 300, or that of `vectors`.
        vectors: A GloVe, `.vec` or word2vec text file, or a download: "glove.6B",
            "glove.42B.300d" or "glove.840B.300d".
        filters: A CNN's filters for each width.
        widths: The local CNN's widths, which are odd.
        encoder1_widths: The global CNN's widths.
        rnn_size: The width of a global GRU.
        drnn_size: The width of the DRNN.
        window: The DRNN's window; by default 15.
        attention_pooling: "max", or "sum" as in the authors' code.
        head: "linear", or "deep" as in the authors' code.
        check_every: The steps between checks on validation. Each epoch also ends with one.
    """

    family = "gele"
    method = "the model of Niu et al. 2019, trained with AdaDelta (Zeiler 2012)"
    revision = 1
    feature_settings = ("max_words", "max_length")

    max_words: int | None = setting(None, least=1, added_later=True)

    def for_data(self, train: Split) -> Self:
        is_long = self.max_words is None and train.mean_words > LONG_TEXT_WORDS
        return self.but(max_words=MOST_WORDS_BY_DEFAULT) if is_long else self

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

    def featurizer(self) -> Featurizer:
        return NltkWords(self.max_words and max(self.max_words, self.max_length or 0))

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs, self.check_every, self.patience)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.gele.learner import GeleLearner

        return GeleLearner(self, train.weighted(self.class_weight), seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.gele.learner import GeleClassifier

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
    """The 14 models of the paper's Table 5, by name, each otherwise set like `base`."""
    factors = product(("cnn", "drnn"), (None, "cnn", "rnn", "attention"), ("same", "attend"))
    models = [
        (base or Gele()).but(encoder2=second, encoder1=first, mode=mode)
        for second, first, mode in factors
        if first or mode == "same"
    ]
    return {model.name: model for model in models}


@dataclass(frozen=True)
class VectorFile(Source):
    """Pretrained word vectors."""

    name: str  # a published name, or a path

    @property
    def title(self) -> str:
        return self.name

    def downloads(self, folder: Path | None) -> list[Download]:
        return VECTORS[self.name].downloads(folder) if self.name in VECTORS else []

    def files(self, folder: Path | None) -> dict[str, Path]:
        path = VECTORS[self.name].paths(folder)[0] if self.name in VECTORS else Path(self.name)
        if not path.is_file():
            raise InputError(
                f"The word vectors {path} do not exist. Give a file, or one of: "
                f"{', '.join(VECTORS)}."
            )
        return {"vectors": path}

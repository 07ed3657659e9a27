"""The rows on a sentence encoder: `Embeddings` and `ZeroShot` freeze it, and the others tune it."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.hardware import FINE_TUNING_GPU_SHARE, Hardware
from gele_ray.data.corpus import Split
from gele_ray.encoders.config import TYPICAL_TOKEN_FLOPS
from gele_ray.encoders.files import MODULES, SentenceEncoderFiles, located
from gele_ray.encoders.known_encoders import MINILM
from gele_ray.encoders.outputs import VECTOR, Output
from gele_ray.encoders.sentences import PieceVectors, SentenceVectors, facts_of, prompt_of
from gele_ray.encoders.tokens import Pieces
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.pretrained import Source
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import (
    AdaptsToData,
    FittedPerClass,
    Graph,
    HasOnnxGraph,
    LearnsNothing,
    Model,
    TrainingSchedule,
)
from gele_ray.models.embeddings.classifiers import (
    COSINE_SCALE,
    LogisticClassifier,
    NearestDescription,
    PiecesClassifier,
)
from gele_ray.models.embeddings.kernel import GAMMA, KernelClassifier
from gele_ray.models.linear.base import LinearClassifier, LinearModel
from gele_ray.models.own_training.model import Functions
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Choice, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

LONGEST_BY_DEFAULT = 512  # tokens
MOST_WORDS_BY_DEFAULT = 4000
LEAST_TUNED_TEXTS, MOST_TUNED_EPOCHS = 2500, 5  # the texts of all epochs together
TOP_LAYERS_OF_PAIRS, TUNED_WORDS_OF_PAIRS = 4, 200_000  # under three minutes of one core
WARMUP, WEIGHT_DECAY, CLIP = 0.1, 0.01, 1.0
_POOLED: dict[str, tuple[Literal["maxima", "means"], ...]] = {
    "mean": ("means",),
    "max": ("maxima",),
    "both": ("maxima", "means"),
}
_NUMBER = re.compile(r"(label[ _-]?)?[-+]?\d+(\.\d*)?", re.IGNORECASE)


@dataclass(frozen=True)
class SentenceEncoder(Model):
    """A model on the vectors of a sentence encoder.

    Attributes:
        encoder: A Hub name or a folder that sentence-transformers can load. A plain encoder gets
            the mean of its tokens, and a PEFT adapter must be merged first.
        prefix: Text to put before each input. By default it is the prompt that the encoder
            publishes or is known for by its name, such as "query: " for e5. The plan shows it.
        max_length: The tokens read; by default the encoder's limit, and at most 512.
    """

    predicts_with_pretrained = True
    feature_settings: ClassVar[tuple[str, ...]] = ("prefix", "max_length")

    encoder: str = setting(MINILM, locates=True)
    _: KW_ONLY
    prefix: str | None = None
    max_length: int | None = setting(None, least=3)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "encoder", located(self.encoder))

    def source(self) -> Source:
        return SentenceEncoderFiles(self.encoder)

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        """The open settings come from the encoder, so that every dataset shares its vectors."""
        if self.pinned is None:
            return self
        facts, longest = facts_of(self.pinned), None
        if facts.architecture:
            longest = min(facts.max_length or LONGEST_BY_DEFAULT, LONGEST_BY_DEFAULT)
            longest = facts.architecture.within_limit(longest)
            facts.architecture.check_length(self.max_length or longest)
        elif self.max_length:
            raise InputError(
                f"{self.pinned.origin} is no transformer, and has no max_length. Leave it out."
            )
        prefix = prompt_of(facts, self.pinned.origin)
        return super().resolved({"max_length": longest, "prefix": prefix})

    def featurizer(self) -> Featurizer:
        return self.sentence_vectors()

    def sentence_vectors(self, outputs: Iterable[Output] = (VECTOR,)) -> SentenceVectors:
        assert self.pinned and self.prefix is not None
        return SentenceVectors(
            self.pinned, self.prefix, self.max_length, outputs=frozenset(outputs)
        )

    def depth_for(self, setting: str) -> int:
        """Returns the encoder's number of layers, which that setting needs."""
        assert self.pinned
        if (architecture := facts_of(self.pinned).architecture) and architecture.depth:
            return architecture.depth
        raise InputError(f"{self.pinned.origin} is no transformer, so {setting} has no meaning.")

    def remarks(self) -> list[str]:
        remarks = []
        if self.prefix:
            remarks.append(f"Each text is encoded after the prefix {self.prefix!r}.")
        if self.pinned and MODULES not in self.pinned.names:
            remarks.append(
                "Its files name no pooling, so a text's vector is the mean of its tokens'."
            )
        return remarks


@dataclass(frozen=True, kw_only=True)
class Embeddings(SentenceEncoder, LinearModel, FittedPerClass, HasOnnxGraph, AdaptsToData):
    """A classifier on a frozen sentence encoder. It searches `C` by itself.

    Attributes:
        max_words: Read so many words, in pieces. Long texts get 4,000 unless `max_length` is given.
        piece_words: The most words in such a piece.
        layers: Read so many evenly spaced layers, in place of the encoder's own vector.
        pooling: Take each layer's "mean" over the tokens, its "max", or "both".
        head: "linear" for logistic regression, or "kernel" for ridge under an RBF kernel.
        int8: Round the encoder's products to 8 bits, which answers one text sooner on a CPU.
    """

    family = "embeddings"
    feature_settings = (
        "prefix",
        "max_length",
        "max_words",
        "piece_words",
        "layers",
        "pooling",
        "head",
        "int8",
    )

    C: float = setting(3.0, above=0)
    class_weight: ClassWeight = None
    max_words: int | None = setting(None, least=1, added_later=True)
    piece_words: int = setting(50, least=1, added_later=True)
    layers: int | None = setting(None, least=1, added_later=True)
    pooling: Literal["mean", "max", "both"] = setting("mean", added_later=True)
    head: Literal["linear", "kernel"] = setting("linear", added_later=True)
    int8: bool = setting(False, added_later=True)

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        head, read = "logistic regression", "a frozen sentence encoder (Reimers and Gurevych 2019)"
        if settings.get("head") == "kernel":
            head = "ridge regression with an RBF kernel, by Nyström's method,"
        if layers := settings.get("layers"):
            pooled = " and ".join(_POOLED[settings.get("pooling", "mean")])
            read = f"the tokens' {pooled} in {layers} layers of {read}"
        return f"{head} on {read}{', quantized to int8' if settings.get('int8') else ''}"

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        if self.pinned and self.layers and self.layers > (depth := self.depth_for("layers")):
            return self.but(layers=depth).resolved(defaults)
        return super().resolved(defaults)

    def unused_settings(self) -> set[str]:
        return set() if self.layers else {"pooling"}

    @property
    def outputs(self) -> tuple[Output, ...]:
        """What its head reads; nothing, if that is each piece's vector."""
        if self.layers:
            return tuple(Output(kind, self.layers) for kind in _POOLED[self.pooling])
        by_piece = self.max_words and self.head == "linear" and not self.inputs.is_pair
        return () if by_piece else (VECTOR,)

    def for_data(self, train: Split) -> Model:
        if self.max_words or self.max_length or not (limit := self.resolved({}).max_length):
            return self
        return self.but(max_words=MOST_WORDS_BY_DEFAULT) if train.is_often_longer(limit) else self

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.piece_words, self.max_words or 0)

    def featurizer(self) -> Featurizer:
        whole = replace(self.sentence_vectors(self.outputs), int8=self.int8)
        return PieceVectors(**vars(whole), pieces=self.pieces) if self.max_words else whole

    def reading_limit(self) -> tuple[str, int] | None:
        return ("max_words", self.max_words) if self.max_words else super().reading_limit()

    def remarks(self) -> list[str]:
        if not self.max_words:
            return super().remarks()
        pieces = (
            f"It reads a text's first {self.max_words:,} words, in pieces of {self.piece_words}."
        )
        return [*super().remarks(), pieces]

    def default_space(self) -> Space:
        # Finer steps would mostly choose between equally good fits by the validation set's noise.
        linear, kernel = [0.03, 0.3, 3.0, 30.0, 300.0], [0.3, 1.0, 3.0, 10.0, 30.0]
        return {"C": Choice(kernel if self.head == "kernel" else linear)}

    def classifier(self, task: Task) -> LinearClassifier:
        if not self.outputs:
            return PiecesClassifier(task, self.C, self.class_weight)
        kind = KernelClassifier if self.head == "kernel" else LogisticClassifier
        return kind(task, self.C, self.class_weight, self.outputs)

    def onnx_graph(self, classifier: Classifier) -> Graph:
        from gele_ray.encoders.sentence_network import LinearHead, SentenceClassifier, load_encoder

        assert self.pinned
        if self.max_length is None:
            raise InputError("--onnx is for encoders that are transformers. Leave it out.")
        if self.int8:
            raise InputError(
                "--onnx writes float32, and this model is in int8. Choose another --model."
            )
        if self.max_words:
            raise InputError(
                "--onnx cannot read a long text in pieces. Leave it out, or give the model a "
                "max_length, so that it reads only a text's start."
            )
        encoder = load_encoder(self.pinned.folder)
        module = SentenceClassifier(encoder, LinearHead(classifier.weights(), GAMMA), self.outputs)
        return Graph(module, encoder.tokenizer, self.max_length, self.prefix or "")

    def flops(self, words: float) -> float:
        return 3e6 * self._vectors(words)

    def class_flops(self, words: float) -> float:
        return 2e3 if self.head == "kernel" else 4e4 * self._vectors(words)

    def _vectors(self, words: float) -> float:
        """Its work on a text, in that of logistic regression on one vector."""
        if self.head == "kernel":
            return 1.5
        return sum(output.number or 1 for output in self.outputs) or self.pieces.expected(words)


@dataclass(frozen=True)
class ZeroShot(SentenceEncoder, LinearModel, AdaptsToData, LearnsNothing):
    """Gives each text the class whose description is nearest by cosine. It trains nothing.

    Attributes:
        labels: A dict from classes to descriptions. A class without one is described by its name.
    """

    family = "zero_shot"
    method = "the nearest class description by a sentence encoder (Reimers and Gurevych 2019)"

    labels: dict[str, str] | None = None
    _: KW_ONLY
    descriptions: tuple[str, ...] | None = field(default=None, repr=False)  # in the classes' order

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels is None:
            return
        for label, description in self.labels.items():
            if not isinstance(description, str) or not description.strip():
                raise InputError(
                    f"ZeroShot needs words to describe {label!r}, not {description!r}."
                )
        object.__setattr__(self, "labels", {str(k): v for k, v in self.labels.items()})

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        model = super().resolved(defaults)
        if not (classes := defaults.get("classes")):
            return model
        given = self.labels or {}
        undescribed = [name for name in classes if name not in given]
        # Descriptions for a study's other datasets are no fault; a misspelt class is.
        if undescribed and (strays := [name for name in given if name not in classes]):
            raise unknown("class", strays[0], classes, "ZeroShot's labels")
        if numbers := [name for name in undescribed if _NUMBER.fullmatch(name)]:
            raise InputError(
                f"ZeroShot compares each text with a description of each class, and "
                f"{numbers[0]!r} describes nothing. In a study file, give it "
                f'labels={{{numbers[0]!r}: "what this class is about", ...}}.'
            )
        labels = {name: given.get(name, name.replace("_", " ")) for name in classes}
        return model.but(labels=labels, descriptions=tuple(labels.values()))

    def for_data(self, train: Split) -> Model:
        if not train.task.classes_compete:
            raise InputError("it gives each text one class, and the data is multi-label")
        if train.inputs.is_pair:
            raise InputError("it compares one text with each class's name, and the data has pairs")
        return self

    def default_space(self) -> Space:
        return {}

    def classifier(self, task: Task) -> LinearClassifier:
        return NearestDescription(task)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> LinearClassifier:
        assert self.descriptions
        classifier = super().start(train, seed, hardware)
        vectors = Features.of(self.featurizer(), list(self.descriptions), hardware)
        weights = COSINE_SCALE * classifier.inputs(vectors)
        classifier.keep_linear({"coefficients": weights, "intercepts": np.zeros(len(weights))})
        return classifier

    def flops(self, words: float) -> float:
        return 1e5


@dataclass(frozen=True, kw_only=True)
class SetFit(SentenceEncoder):
    """For few labels: it tunes the encoder so that texts of one class lie close, and fits a head.

    Where Tunstall et al. (2022) sample pairs, it uses all pairs in a batch. It searches `lr`.
    """

    family = "setfit"
    method = "SetFit (Tunstall et al. 2022), tuned with AdamW (Loshchilov and Hutter 2019)"
    revision = 1
    feature_settings = ()

    lr: float = setting(5e-5, above=0)
    batch_size: int = setting(16, least=2)
    max_epochs: int = setting(10, least=1)
    patience: int = setting(4, least=1)
    C: float = setting(3.0, above=0)
    class_weight: ClassWeight = None

    def default_space(self) -> Space:
        return {"lr": Choice([2e-5, 5e-5, 2e-4])}

    def featurizer(self) -> Featurizer:
        return WholeText()

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs, patience=self.patience)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.embeddings.setfit import SetFitLearner

        head = LogisticClassifier(train.task, self.C, self.class_weight)
        return SetFitLearner(self.sentence_vectors(), head, self.lr, train, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.embeddings.setfit import SetFitClassifier

        head = LogisticClassifier(task, self.C, self.class_weight)
        return SetFitClassifier(self.sentence_vectors(), head, None, hardware).loaded(weights)

    def flops(self, words: float) -> float:
        # In an epoch, a text and its partner each take three passes, and the head's fit one more.
        one = self.sentence_vectors().flops(words) if self.pinned else TYPICAL_TOKEN_FLOPS * words
        return 7 * one

    @property
    def gpu_share(self) -> float:
        return FINE_TUNING_GPU_SHARE


@dataclass(frozen=True, kw_only=True)
class TunedEmbeddings(SentenceEncoder, HasOnnxGraph, AdaptsToData):
    """Fine-tuning that a CPU finishes in minutes: it starts as `Embeddings`, and tunes the top.

    The output of the layers below is computed once, for all trials and seeds. It trains for one
    epoch, or up to five on few rows, and searches `lr`.

    Attributes:
        top_layers: How many layers to tune; by default half. Of a pair, they read both sides.
    """

    family = "tuned_embeddings"
    revision = 1
    feature_settings = ("prefix", "max_length", "top_layers")
    reads_sides_apart = True

    top_layers: int | None = setting(None, least=1)
    lr: float = setting(3e-4, above=0)
    batch_size: int = setting(16, least=1)
    max_epochs: int | None = setting(None, least=1)
    C: float = setting(1.0, above=0)
    class_weight: ClassWeight = None

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        return (
            "a sentence encoder (Reimers and Gurevych 2019) whose top layers were tuned with AdamW "
            "(Loshchilov and Hutter 2019), from logistic regression on its frozen vectors"
        )

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        if self.pinned is None:
            return self
        depth = self.depth_for("top_layers")
        usual = min(TOP_LAYERS_OF_PAIRS, depth - 1) if self.inputs.is_pair else depth // 2
        if (top_layers := self.top_layers or max(usual, 1)) >= depth:
            raise InputError(
                f"top_layers is {top_layers}, and {self.pinned.origin} has {depth} layers. One "
                "must stay frozen. To tune them all, use FineTuned."
            )
        return super().resolved(defaults).but(top_layers=top_layers)

    def for_data(self, train: Split) -> Model:
        epochs = math.ceil(LEAST_TUNED_TEXTS / train.rows)
        if self.inputs.is_pair:  # the new head and the marks need more than one, if time allows
            epochs = max(epochs, int(TUNED_WORDS_OF_PAIRS / max(train.rows * train.mean_words, 1)))
        return self.but(max_epochs=self.max_epochs or min(epochs, MOST_TUNED_EPOCHS))

    @property
    def frozen_layers(self) -> int:
        assert self.top_layers
        return self.depth_for("top_layers") - self.top_layers

    def default_space(self) -> Space:
        return {"lr": Choice([1e-4, 3e-4, 1e-3])}

    def featurizer(self) -> Featurizer:
        return self.sentence_vectors([VECTOR, Output("states", self.frozen_layers)])

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs or 1)

    def new_network(self, classes: int) -> Any:
        from gele_ray.encoders.top_layers import TopLayers, TopLayersOfPairs

        assert self.pinned and self.max_length
        if self.inputs.is_pair:
            return TopLayersOfPairs(
                self.pinned.folder, self.frozen_layers, classes, self.max_length
            )
        return TopLayers(self.pinned.folder, self.frozen_layers, classes)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.embeddings.top_layers import PairLearner, TopLayersLearner
        from gele_ray.models.fine_tuned.learner import Recipe

        steps = self.batch_size, self.schedule().max_epochs
        recipe = Recipe(self.lr, WARMUP, WEIGHT_DECAY, CLIP, *steps, "float32", Functions)
        head = LogisticClassifier(train.task, self.C, self.class_weight)
        kind = PairLearner if self.inputs.is_pair else TopLayersLearner
        return kind(self.new_network, recipe, head, train, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.embeddings.top_layers import PairClassifier, TopLayersClassifier

        kind = PairClassifier if self.inputs.is_pair else TopLayersClassifier
        return kind(self.new_network, task, None, hardware).loaded(weights)

    def onnx_graph(self, classifier: Any) -> Graph:
        module = classifier.network
        return Graph(module, module.network.tokenizer, self.max_length, self.prefix or "")

    def flops(self, words: float) -> float:
        if self.pinned is None or self.top_layers is None:
            return TYPICAL_TOKEN_FLOPS * words
        tuned = self.top_layers / self.depth_for("top_layers")
        return 3 * tuned * self.sentence_vectors().flops(words)  # a step is three passes

    @property
    def gpu_share(self) -> float:
        return FINE_TUNING_GPU_SHARE

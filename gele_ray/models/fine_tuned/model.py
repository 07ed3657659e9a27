"""The row `FineTuned`, and the recipe that it shares with users' modules over a tokenizer.

Importing this file imports neither torch nor transformers.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, Self

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import FINE_TUNING_GPU_SHARE, Hardware
from gele_ray.data.corpus import Split
from gele_ray.encoders.config import TYPICAL_TOKEN_FLOPS, Architecture
from gele_ray.encoders.files import ModelFiles, located
from gele_ray.encoders.known_encoders import DISTILBERT
from gele_ray.encoders.tokens import TokenIds
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Source
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import AdaptsToData, Graph, HasOnnxGraph, Model, TrainingSchedule
from gele_ray.models.own_training.model import OwnTraining, functions_in_words
from gele_ray.models.settings import setting
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Range, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

USUAL_RANK = 8
USUAL_TAIL = 0.5


@dataclass(frozen=True, kw_only=True)
class FineTuning(OwnTraining, HasOnnxGraph, AdaptsToData):
    """A network over a tokenizer's ids, trained with AdamW, warm-up, linear decay and clipping.

    Attributes:
        max_length: The tokens read; by default 256.
        tail: The share of a cut text's tokens that come from its end; 0.5 for long texts.
        warmup: The share of all steps over which the learning rate rises.
    """

    revision = 1
    predicts_with_pretrained = True
    feature_settings = ("max_length", "tail")
    reads_pairs = True

    max_length: int | None = setting(None, least=3)
    tail: float | None = setting(None, least=0, below=1, added_later=True)
    lr: float | None = setting(None, above=0)
    warmup: float = setting(0.1, least=0, below=1)
    weight_decay: float = setting(0.01, least=0)
    clip: float = setting(1.0, above=0)
    batch_size: int = setting(32, least=1)
    max_epochs: int = setting(3, least=1)
    precision: Literal["float32", "bf16"] = "float32"
    class_weight: ClassWeight = None

    @property
    @abstractmethod
    def usual_lr(self) -> float: ...

    @property
    def architecture(self) -> Architecture | None:
        return Architecture.of(self.pinned) if self.pinned else None

    @property
    def passes(self) -> float:
        """The arithmetic of a training step, in forward passes."""
        return 3

    @staticmethod
    def recipe_in_words(settings: Mapping[str, Any]) -> str:
        adamw = "AdamW (Loshchilov and Hutter 2019)"
        return functions_in_words(settings, adamw, "a linear warm-up and decay")

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        longest = defaults.get("max_length", 256)
        if architecture := self.architecture:
            longest = architecture.within_limit(longest)
            architecture.check_length(self.max_length or longest)
        return super().resolved({"max_length": longest, "lr": self.usual_lr})

    def for_data(self, train: Split) -> Model:
        """On texts that fit, a tail would only change the ids of stored runs."""
        if self.inputs.is_pair:
            if self.tail:
                raise InputError("tail is for one text, and a pair's longer side is cut at its end")
            return self
        is_long = train.is_often_longer(self.resolved({}).max_length or 0)
        return self.but(tail=USUAL_TAIL) if self.tail is None and is_long else self

    @property
    def tail_tokens(self) -> int:
        return int((self.tail or 0) * (self.max_length or 0))

    def remarks(self) -> list[str]:
        tail = f"Of a text that is cut, it also reads the last {self.tail_tokens} tokens."
        return [*super().remarks(), *([tail] if self.tail_tokens else [])]

    def featurizer(self) -> Featurizer:
        assert self.pinned and self.max_length
        if self.inputs.is_pair:
            return TokenIds(self.pinned, self.max_length, pair=self.inputs)
        return TokenIds(self.pinned, self.max_length, self.tail_tokens)

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs)

    def onnx_graph(self, classifier: Classifier) -> Graph:
        from gele_ray.encoders.fine_tuning import ClassifierGraph
        from gele_ray.encoders.transformer import load_tokenizer
        from gele_ray.models.fine_tuned.learner import FineTunedClassifier

        assert isinstance(classifier, FineTunedClassifier) and self.pinned and self.max_length
        module = ClassifierGraph(classifier.network, self.max_length, self.tail_tokens)
        limit = None if self.tail_tokens else self.max_length
        return Graph(module, load_tokenizer(self.pinned.folder), limit)

    def flops(self, words: float) -> float:
        forward = self.architecture.token_flops if self.architecture else TYPICAL_TOKEN_FLOPS
        return self.passes * forward * min(1.2 * words + 2, self.max_length or words)

    @property
    def gpu_share(self) -> float:
        return FINE_TUNING_GPU_SHARE


@dataclass(frozen=True)
class FineTuned(FineTuning):
    """An encoder or a small decoder, fine-tuned as transformers' `Trainer` does it.

    It searches `lr`, which is 5e-5 by default, 2e-4 with `top_layers` and 5e-4 with `lora`.
    `loss(logits, labels)` takes the place of cross-entropy, and its further arguments are settings.

    Attributes:
        encoder: A Hub name or a folder.
        lora: A rank, such as 8. Only adapters of that rank and the head are then trained.
        top_layers: Train only so many layers below the head.
    """

    family = "fine_tuned"
    function_fields: ClassVar[Mapping[str, str]] = {"loss": "loss"}

    encoder: str = setting(DISTILBERT, locates=True)
    lora: int | None = setting(None, least=1)
    _: KW_ONLY
    top_layers: int | None = setting(None, least=1, added_later=True)
    dropout: float | None = setting(None, least=0, below=1)
    loss: Code | None = field(default=None, repr=False)  # given as a function
    revised_dropout: bool = field(default=False, repr=False)  # set by `resolved`; not a setting

    def __post_init__(self) -> None:
        if isinstance(self.lora, bool):
            object.__setattr__(self, "lora", USUAL_RANK if self.lora else None)
        if (loss := self.loss) is not None and "loss" not in self.function_takes:
            object.__setattr__(self, "loss", None)
            vars(self).update(self.as_fields({"loss": loss}))
        super().__post_init__()
        object.__setattr__(self, "encoder", located(self.encoder))

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        method = f"a transformer (Wolf et al. 2020) fine-tuned with {cls.recipe_in_words(settings)}"
        if rank := settings.get("lora"):
            return f"{method}, through LoRA adapters of rank {rank} (Hu et al. 2022)"
        layers = settings.get("top_layers")
        return f"{method}, in its top {layers} layers" if layers else method

    def source(self) -> Source:
        return ModelFiles(self.encoder)

    @property
    def usual_lr(self) -> float:
        return 5e-4 if self.lora else 2e-4 if self.top_layers else 5e-5

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        model, is_revised = super().resolved(defaults), False
        if self.pinned and self.dropout is not None:
            from gele_ray.encoders.fine_tuning import dropout_was_set_otherwise

            is_revised = dropout_was_set_otherwise(self.pinned, self.dropout)
        return model.but(revised_dropout=is_revised)

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"revised_dropout": True} if self.revised_dropout else {})

    def remarks(self) -> list[str]:
        revised = (
            "Its dropout reaches all of the encoder's dropout layers, and not LayerDrop. Runs "
            "that were stored when it did otherwise are trained again."
        )
        return [*super().remarks(), *([revised] if self.revised_dropout else [])]

    def default_space(self) -> Space:
        low, high = (1e-4, 2e-3) if self.lora else (5e-5, 1e-3) if self.top_layers else (1e-5, 1e-4)
        return {"lr": Range(low, high, log=True, step=None, integer=False)}

    def new_network(self, classes: int) -> Any:
        from gele_ray.encoders.fine_tuning import new_classifier

        assert self.pinned
        return new_classifier(self.pinned.folder, classes, self.dropout, self.lora, self.top_layers)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.fine_tuned.learner import CrossEncoderLearner, FineTunedLearner, Recipe

        recipe, weighted = self.values_for(Recipe), train.weighted(self.class_weight)
        kind = CrossEncoderLearner if self.inputs.is_pair else FineTunedLearner
        return kind(self.new_network, recipe, weighted, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.fine_tuned.learner import CrossEncoder, FineTunedClassifier

        kind = CrossEncoder if self.inputs.is_pair else FineTunedClassifier
        return kind(self.new_network, task, None, hardware).loaded(weights)

    @property
    def passes(self) -> float:
        depth = self.architecture.depth if self.architecture else 0
        trained = min(self.top_layers / depth, 1) if self.top_layers and depth else 1
        return 1 + trained * (1 if self.lora else 2)  # frozen weights need no gradient

    @property
    def may_fail(self) -> bool:
        return True

"""The row `FineTuned`. Importing this file imports neither torch nor transformers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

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
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Range, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

USUAL_RANK = 8
USUAL_TAIL = 0.5


@dataclass(frozen=True)
class FineTuned(Model, HasOnnxGraph, AdaptsToData):
    """A Hub model or a folder, fine-tuned with AdamW, warm-up, linear decay and clipping.

    `lora` is the rank of the adapters that train in place of the model's own weights. With
    `top_layers`, only so many layers below the head train. `tail` is the share of a long text's
    tokens that are taken from its end.
    docs/models.md has the other settings.
    """

    family = "fine_tuned"
    method = (
        "a transformer (Wolf et al. 2020) fine-tuned with AdamW (Loshchilov and Hutter "
        "2019), a linear warm-up and decay"
    )
    revision = 1
    predicts_with_pretrained = True
    feature_settings = ("max_length", "tail")

    encoder: str = setting(DISTILBERT, locates=True)
    lora: int | None = setting(None, least=1)
    _: KW_ONLY
    top_layers: int | None = setting(None, least=1, added_later=True)
    max_length: int | None = setting(None, least=3)
    tail: float | None = setting(None, least=0, below=1, added_later=True)
    lr: float | None = setting(None, above=0)
    warmup: float = setting(0.1, least=0, below=1)
    weight_decay: float = setting(0.01, least=0)
    clip: float = setting(1.0, above=0)
    dropout: float | None = setting(None, least=0, below=1)
    batch_size: int = setting(32, least=1)
    max_epochs: int = setting(3, least=1)
    precision: Literal["float32", "bf16"] = "float32"
    class_weight: ClassWeight = None
    revised_dropout: bool = field(default=False, repr=False)  # set by `resolved`; not a setting

    def __post_init__(self) -> None:
        if isinstance(self.lora, bool):
            object.__setattr__(self, "lora", USUAL_RANK if self.lora else None)
        super().__post_init__()
        object.__setattr__(self, "encoder", located(self.encoder))

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        if rank := settings.get("lora"):
            return f"{cls.method}, through LoRA adapters of rank {rank} (Hu et al. 2022)"
        layers = settings.get("top_layers")
        return f"{cls.method}, in its top {layers} layers" if layers else cls.method

    def source(self) -> Source:
        return ModelFiles(self.encoder)

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        longest, is_revised = defaults.get("max_length", 256), False
        if self.pinned:
            architecture = Architecture.of(self.pinned)
            longest = architecture.within_limit(longest)
            architecture.check_length(self.max_length or longest)
        if self.pinned and self.dropout is not None:
            from gele_ray.encoders.fine_tuning import dropout_was_set_otherwise

            is_revised = dropout_was_set_otherwise(self.pinned, self.dropout)
        lr = 5e-4 if self.lora else 2e-4 if self.top_layers else 5e-5
        return super().resolved({"max_length": longest, "lr": lr}).but(revised_dropout=is_revised)

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"revised_dropout": True} if self.revised_dropout else {})

    def for_data(self, train: Split) -> Model:
        """On texts that fit, a tail would only change the ids of stored runs."""
        is_long = train.is_often_longer(self.resolved({}).max_length or 0)
        return self.but(tail=USUAL_TAIL) if self.tail is None and is_long else self

    @property
    def tail_tokens(self) -> int:
        return int((self.tail or 0) * (self.max_length or 0))

    def remarks(self) -> list[str]:
        remarks = []
        if self.tail_tokens:
            remarks.append(
                f"Of a text that is cut, it also reads the last {self.tail_tokens} tokens."
            )
        if self.revised_dropout:
            remarks.append(
                "Its dropout reaches all of the encoder's dropout layers, and not LayerDrop. Runs "
                "that were stored when it did otherwise are trained again."
            )
        return remarks

    def default_space(self) -> Space:
        low, high = (1e-4, 2e-3) if self.lora else (5e-5, 1e-3) if self.top_layers else (1e-5, 1e-4)
        return {"lr": Range(low, high, log=True, step=None, integer=False)}

    def featurizer(self) -> Featurizer:
        assert self.pinned and self.max_length
        return TokenIds(self.pinned, self.max_length, self.tail_tokens)

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs)

    def new_network(self, classes: int) -> Any:
        from gele_ray.encoders.fine_tuning import new_classifier

        assert self.pinned
        return new_classifier(self.pinned.folder, classes, self.dropout, self.lora, self.top_layers)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.fine_tuned.learner import FineTunedLearner, Recipe

        recipe, weighted = self.values_for(Recipe), train.weighted(self.class_weight)
        return FineTunedLearner(self.new_network, recipe, weighted, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.fine_tuned.learner import FineTunedClassifier

        return FineTunedClassifier(self.new_network, task, None, hardware).loaded(weights)

    def onnx_graph(self, classifier: Classifier) -> Graph:
        from gele_ray.encoders.fine_tuning import ClassifierGraph
        from gele_ray.encoders.transformer import load_tokenizer
        from gele_ray.models.fine_tuned.learner import FineTunedClassifier

        assert isinstance(classifier, FineTunedClassifier) and self.pinned and self.max_length
        module = ClassifierGraph(classifier.network, self.max_length, self.tail_tokens)
        limit = None if self.tail_tokens else self.max_length
        return Graph(module, load_tokenizer(self.pinned.folder), limit)

    def flops(self, words: float) -> float:
        forward = Architecture.of(self.pinned).token_flops if self.pinned else TYPICAL_TOKEN_FLOPS
        depth = Architecture.of(self.pinned).depth if self.pinned else 0
        trained = min(self.top_layers / depth, 1) if self.top_layers and depth else 1
        passes = 1 + trained * (1 if self.lora else 2)  # frozen weights need no gradient
        return passes * forward * min(1.2 * words + 2, self.max_length or words)

    @property
    def may_fail(self) -> bool:
        return not (self.lora or self.top_layers)

    @property
    def gpu_share(self) -> float:
        return FINE_TUNING_GPU_SHARE

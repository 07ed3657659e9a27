"""The rows `Transformer` and `Elmo`. Importing this file imports neither torch nor transformers."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from gele_ray.common import paths
from gele_ray.common.hardware import FINE_TUNING_GPU_SHARE, Hardware
from gele_ray.encoders.config import TYPICAL_TOKEN_FLOPS
from gele_ray.encoders.elmo_files import ElmoFiles
from gele_ray.encoders.files import ModelFiles, located
from gele_ray.encoders.known_encoders import DISTILBERT
from gele_ray.encoders.states import ElmoStates, States, TransformerStates, scales_differ
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Source
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import HasUsualRanges, Model, TrainingSchedule
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Range, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task


@dataclass(frozen=True, kw_only=True)
class Contextual(Model, HasUsualRanges):
    """A pretrained encoder under a head of Büyüköz et al. (2020), trained with Adam.

    Attributes:
        fine_tune: Train the encoder too. `lr` is then 5e-5 by default, and otherwise 1e-3.
        head: "ffnn" or "bilstm", each of two layers.
        hidden_size: The head's width.
        max_length: The words or word pieces read; by default the dataset's limit, or 256.
        lr_decay: The share of `lr` that goes after each three epochs without a gain.
        relu: Whether the head has a ReLU.
    """

    revision = 1
    predicts_with_pretrained = True
    feature_settings = ("fine_tune", "head", "max_length", "layers")

    fine_tune: bool = False
    head: Literal["ffnn", "bilstm"] = "ffnn"
    hidden_size: int = setting(512, least=1)
    max_length: int | None = setting(None, least=3)

    lr: float | None = setting(None, above=0)
    lr_decay: float = setting(0.0, least=0, below=1)
    dropout: float = setting(0.25, least=0, below=1)
    weight_decay: float = setting(0.0, least=0)
    relu: bool = True
    batch_size: int = setting(32, least=1)
    max_epochs: int = setting(10, least=1)
    precision: Literal["float32", "bf16"] = setting("float32", added_later=True)
    class_weight: ClassWeight = setting(None, added_later=True)

    @abstractmethod
    def states(self) -> States:
        """What its head reads. The model must be located and resolved."""

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        lr = 5e-5 if self.fine_tune else 1e-3
        model = super().resolved({"max_length": 256, "lr": lr, **defaults})
        if model.pinned:
            model.states().shape()  # refuses files or a length that cannot work, before Ray starts
        return model

    def usual_ranges(self) -> Space:
        low, high = (1e-5, 1e-4) if self.fine_tune else (1e-4, 1e-2)
        return {"lr": Range(low, high, log=True, step=None, integer=False)}

    def featurizer(self) -> Featurizer:
        if self.fine_tune:
            return WholeText()
        return replace(self.states(), token_states=self.head == "bilstm")

    @property
    def gpu_share(self) -> float:
        return FINE_TUNING_GPU_SHARE if self.fine_tune else super().gpu_share

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.contextual.learner import ContextualLearner, Recipe

        recipe, weighted = self.values_for(Recipe), train.weighted(self.class_weight)
        return ContextualLearner(self.states(), recipe, weighted, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.contextual.learner import ContextualClassifier, Recipe

        recipe = self.values_for(Recipe)
        return ContextualClassifier(self.states(), recipe, task, None, hardware).loaded(weights)

    def flops(self, words: float) -> float:
        shape = self.states().shape() if self.pinned else None
        width, size = shape.width if shape else 768, self.hidden_size
        tokens = min(1.2 * words + 2, self.max_length or words)
        head = width * size if self.head == "ffnn" else tokens * 8 * size * (width + 4 * size)
        encoder = tokens * (shape.token_flops if shape else TYPICAL_TOKEN_FLOPS)
        return 6 * head + (3 * encoder if self.fine_tune else 0)


@dataclass(frozen=True, kw_only=True)
class Transformer(Contextual):
    """A Hugging Face encoder in the recipe of Büyüköz et al. (2020).

    That recipe's weight decay wears pretrained weights away. For your own work, use `FineTuned`.

    Attributes:
        encoder: A Hub name or a folder.
        layers: The last so many layers are averaged.
    """

    family = "transformer"
    method = (
        "a transformer under a head of Büyüköz et al. 2020, trained with Adam (Kingma and Ba 2015)"
    )

    encoder: str = setting(DISTILBERT, locates=True)
    layers: int = setting(4, least=1)
    normalise_layers: bool = field(default=False, repr=False)  # set by `resolved`; not a setting

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "encoder", located(self.encoder))

    def source(self) -> Source:
        return ModelFiles(self.encoder)

    def states(self) -> States:
        assert self.pinned and self.max_length
        return TransformerStates(self.pinned, self.max_length, self.layers, self.normalise_layers)

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        model = super().resolved(defaults)
        differ = model.pinned is not None and scales_differ(model.pinned, model.layers)
        return model.but(normalise_layers=differ)

    def identity(self) -> dict[str, Any]:
        return super().identity() | ({"normalise_layers": True} if self.normalise_layers else {})

    def remarks(self) -> list[str]:
        remark = f"Its last {self.layers} layers differ in scale, so each is normalised first."
        return [remark] if self.normalise_layers else []

    @property
    def may_fail(self) -> bool:
        return self.fine_tune


@dataclass(frozen=True, kw_only=True)
class Elmo(Contextual):
    """ELMo with a learned mix of its layers, in the same recipe. It needs the `elmo` extra.

    Attributes:
        weights: A folder with `*options.json` and `*weights.hdf5`; by default the original model.
    """

    family = "elmo"
    method = (
        "ELMo (Peters et al. 2018) under a head of Büyüköz et al. 2020, trained with Adam "
        "(Kingma and Ba 2015)"
    )

    weights: str | None = setting(None, locates=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            object.__setattr__(self, "weights", str(paths.resolve(self.weights)))

    def source(self) -> Source:
        return ElmoFiles(self.weights)

    def states(self) -> States:
        assert self.pinned and self.max_length
        return ElmoStates(self.pinned, self.max_length)


def contextual_grid(encoders: Mapping[str, Contextual] | None = None) -> dict[str, Contextual]:
    """Each encoder frozen and fine-tuned (`-ft`), under the FFNN and the BiLSTM (`-BiLSTM`)."""
    return {
        f"{name}{tuned}{suffix}": model.but(fine_tune=fine_tune, head=head)
        for name, model in (encoders or {"ELMo": Elmo(), "DBERT": Transformer()}).items()
        for suffix, head in (("", "ffnn"), ("-BiLSTM", "bilstm"))
        for tuned, fine_tune in (("", False), ("-ft", True))
    }

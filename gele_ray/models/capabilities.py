"""What only some families can do. A `Model` gains each by also inheriting from its class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from gele_ray.data.corpus import Split
from gele_ray.models.classifier import Classifier
from gele_ray.models.contract import Model
from gele_ray.models.spaces import Space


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

"""Builds a user's module over a tokenizer's ids, and gives it to `FineTuned`'s learner."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import padded
from gele_ray.encoders.by_name import loading_from
from gele_ray.encoders.devices import upload
from gele_ray.encoders.modules import called_with_tokens, logits_and_loss
from gele_ray.encoders.tokens import padding_id, token_ids
from gele_ray.encoders.transformer import load_tokenizer
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays
from gele_ray.models.custom.fields import Reading
from gele_ray.models.custom.module import unnoticed
from gele_ray.models.custom.outputs import ReadsOutputs, checked_output
from gele_ray.models.fine_tuned.learner import FineTunedClassifier, FineTunedLearner, Recipe
from gele_ray.models.source.code import Code
from gele_ray.models.training_set import TrainingSet

_TRIED_TEXTS, _TRIED_LENGTH = ["It was a good film, and not too long. " * 4, "So it was."], 32


@dataclass(frozen=True)
class Builder:
    """Builds the module for a number of classes."""

    code: Code
    arguments_for: Callable[[Iterable[inspect.Parameter], int], dict[str, Any]]
    tokenizer: Path
    folders: Mapping[str, Path]  # by the names that the module may load
    loads_sentence_encoder: bool
    reading: Reading

    def __call__(self, classes: int) -> Any:
        tokenizer = load_tokenizer(self.tokenizer)
        with loading_from(self.folder_of, self.loads_sentence_encoder):
            module = self.code.load()
            wanted = inspect.signature(module).parameters
            words = {"words": len(tokenizer)} if "words" in wanted else {}
            arguments = self.arguments_for(list(wanted.values())[1:], self.reading.width)
            return module(classes, **words, **arguments)

    def folder_of(self, name: str) -> Path:
        if Path(name) in self.folders.values():  # as a loaded model's `name_or_path` is
            return Path(name)
        if normpath(name) not in self.folders:
            raise InputError(
                f"{self.code.title} loads {name!r}, which is not its tokenizer, "
                f"{next(iter(self.folders))!r}. Use one name for both, or give from_torch "
                f"also_loads=[{name!r}], so that those files are hashed and travel with the model."
            )
        return self.folders[normpath(name)]


def try_out(build: Builder) -> None:
    """Raises what would refuse every run. Other faults are left to the run, and its traceback."""
    title, tokenizer = build.code.title, load_tokenizer(build.tokenizer)

    def too_late(name: str) -> Path:
        raise InputError(f"{title} loads {name!r} as it is called. Load it in __init__.")

    inputs = padded(token_ids(tokenizer, _TRIED_TEXTS, _TRIED_LENGTH), padding_id(tokenizer))
    try:
        with unnoticed():
            network = build(3).eval()
            with loading_from(too_late), torch.no_grad():
                output = called_with_tokens(network, *map(torch.from_numpy, inputs.values()))
    except InputError:
        raise
    except (Exception, SystemExit):
        return
    # The width is left to the run, as a module may be written for its data's classes alone.
    shape: Any = getattr(logits_and_loss(output)[0], "shape", ())
    checked_output(output, (2, shape[1] if len(shape) == 2 else 3), title)


class _Input(NamedTuple):
    ids: NDArray[Any]
    types: NDArray[Any] | None  # of a pair's tokens
    columns: NDArray[np.float32] | None


class TokenClassifier(ReadsOutputs, FineTunedClassifier):
    """Its weights are all of the module's, as its frozen ones need not be the pretrained ones."""

    def __init__(self, build: Builder, *arguments: Any) -> None:
        self.title, self.padding = build.code.title, padding_id(load_tokenizer(build.tokenizer))
        self.reading = build.reading
        super().__init__(build, *arguments)

    def reader(self, features: Features) -> Callable[[int], _Input]:
        ids, is_pair = features.numbers("ids"), self.reading.inputs.is_pair
        has_types = (
            is_pair and "token_type_ids" in inspect.signature(self.network.forward).parameters
        )
        types = features.numbers("types") if has_types else lambda row: None
        columns = self.reading.columns(features) if self.reading.has_columns else None
        return lambda row: _Input(ids(row), types(row), None if columns is None else columns[row])

    def lengths(self, texts: Sequence[Any]) -> NDArray[np.int64]:
        return super().lengths([text.ids for text in texts])

    def logits(self, texts: Sequence[Any]) -> Tensor:
        tokens, types, columns = zip(*texts, strict=True)
        ids, mask = upload(np.stack(list(padded(tokens, self.padding).values())), self.place)
        more = {}
        if types[0] is not None:
            more["token_type_ids"] = upload(padded(types, 0)["input_ids"], self.place)
        if columns[0] is not None:
            more["columns"] = upload(np.stack(columns), self.place)
        return self.read(called_with_tokens(self.network, ids, mask, **more), len(texts))

    def weights(self) -> Arrays:
        return super().weights() | self.reading.weights()

    def stored(self) -> Mapping[str, Tensor]:
        network: nn.Module = self.network
        return network.state_dict()


class TokenLearner(TokenClassifier, FineTunedLearner):
    """A batch stays whole where its texts may affect each other: under batch norm, or in a loss
    of the module's own, such as a contrastive one."""

    def __init__(
        self, build: Builder, recipe: Recipe, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        super().__init__(build, recipe, train, seed, hardware)
        self.trains_in_pieces = False
        if not any(isinstance(layer, _BatchNorm) for layer in self.network.modules()):
            self.network.train()
            next(self.train_logits(np.arange(2)))
            self.trains_in_pieces, self.own_loss = not self.has_own_loss, 0
            self.reseed(seed)

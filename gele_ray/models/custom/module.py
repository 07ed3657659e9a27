"""Trains a user's torch module on word ids, unless it looks them up in a table that was
not made for them.

Its attributes do not tell that, as it may keep an encoder in a list or a global, or load it late.
So copies of it are built and called, and their look-ups are watched.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from secrets import randbits
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.devices import upload
from gele_ray.features.featurizer import Features
from gele_ray.features.vocabulary import RESERVED, Vocabulary, WordIds
from gele_ray.models.callers_process import generators_restored
from gele_ray.models.custom.hub_code import (
    HUB_ADVICE,
    is_from_the_hub,
    may_load_weights,
    names_hub_library,
)
from gele_ray.models.custom.outputs import ReadsOutputs
from gele_ray.models.own_training.learner import OwnLearner
from gele_ray.models.own_training.model import Functions
from gele_ray.models.source.code import Code
from gele_ray.models.torch_learner import WordClassifier
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task

TRIED_WORDS, TRIED_LENGTH = 64, 32
_TRIED_IDS = torch.arange(RESERVED, RESERVED + 4)
_LOOK_UP = re.compile(r"_?embedding(_bag(_forward_only)?)?|index(_select)?")


class Recipe(NamedTuple):
    code: Code
    new_module: Callable[..., nn.Module]  # from the numbers of words and of classes
    vocabulary: int
    max_length: int
    batch_size: int
    lr: float
    weight_decay: float
    max_epochs: int
    functions: Callable[[], Functions]


class ModuleClassifier(ReadsOutputs, WordClassifier):
    def __init__(
        self,
        recipe: Recipe,
        vocabulary: Vocabulary,
        task: Task,
        seed: int | None,
        hardware: Hardware,
    ) -> None:
        super().__init__(vocabulary, recipe.max_length, recipe.batch_size, task, seed, hardware)
        self.title = recipe.code.title
        self.network = recipe.new_module(len(vocabulary), task.classes).to(self.place)

    def logits(self, texts: WordIds, rows: NDArray[np.int64]) -> Tensor:
        return self.read(self.network(self.padded(texts, rows)), len(rows))

    def padded(self, texts: WordIds, rows: NDArray[np.int64]) -> Tensor:
        lengths = texts.lengths(rows)
        real = np.arange(lengths.max()) < lengths[:, None]
        ids = texts.ids.take(texts.offsets[rows, None] + np.arange(lengths.max()), mode="clip")
        return upload((ids * real).astype(np.int64), self.place)


class ModuleLearner(ModuleClassifier, OwnLearner):
    def __init__(self, recipe: Recipe, train: TrainingSet, seed: int, hardware: Hardware) -> None:
        vocabulary = Vocabulary.fit(self.training_words(train.features), recipe.vocabulary)
        super().__init__(recipe, vocabulary, train.task, seed, hardware)
        if may_load_weights(recipe.code) or not _has_only_own_tables(self.network, len(vocabulary)):
            check_word_tables(recipe, self.task.classes, len(vocabulary))
        self.texts, self.labels = self.encoded(train.features), train.labels
        self.recipe, rows = recipe, len(train.labels)
        self.prepare(recipe.functions(), recipe.lr, rows, recipe.batch_size, recipe.max_epochs)

    def training_words(self, features: Features) -> Features:
        return features

    def use_usual_optimiser(self) -> None:
        self.use_adam(self.recipe.lr, self.recipe.weight_decay)

    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        self.network.train()
        labels = upload(self.labels[rows], self.place)
        loss = self.loss_of(self.logits(self.texts, rows), labels, reduction="mean")
        torch.autograd.backward(loss)
        return self.finish_step(loss.detach().double() * len(rows))


def _has_only_own_tables(network: nn.Module, words: int) -> bool:
    """Whether its vectors are plainly for our words, so that no copy need be tried."""
    tables = [m for m in network.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    holds_hub_model = any(is_from_the_hub(type(layer)) for layer in network.modules())
    return {table.num_embeddings for table in tables} == {words} and not holds_hub_model


def check_word_tables(recipe: Recipe, classes: int = 2, words: int | None = None) -> None:
    """Raises if its word vectors are pretrained, or too few for `words`, once that is known.

    Any other fault is left to the run, which reports it with its traceback.
    """
    title, size = recipe.code.title, words or TRIED_WORDS
    first = _Trial.of(recipe, size, classes)
    holds_hub_model = any(is_from_the_hub(type(layer)) for layer in first.layers)
    uses_hub = holds_hub_model or names_hub_library(recipe.code)
    if not first.tables and not first.has_answered and any(map(_is_pretrained, first.layers)):
        raise InputError(f"{title} gives our word ids to a pretrained encoder. {HUB_ADVICE}")
    others = _Trial.of(recipe, size + 1, classes).tables if first.tables else []
    for table, other in zip(first.tables, others, strict=False):
        # A table that grows with our vocabulary may be a formula's, or else a resized encoder's.
        if not table.is_like(other) or (table.rows != other.rows and not uses_hub):
            continue
        if uses_hub:
            raise InputError(f"{title} gives our word ids to a pretrained encoder. {HUB_ADVICE}")
        raise InputError(
            f"{title} looks our word ids up in {table.rows:,} ready-made vectors. The ids number "
            "the words of the train split, so each word would get another word's vector. For "
            "pretrained word vectors use Gele(vectors=FILE), and for an encoder tokenizer=NAME."
        )
    if words and (short := first.rows_if_too_few):
        raise InputError(
            f"{title} has vectors for {short:,} words, but there are {words:,}. Make its table "
            f"with its first argument, as in nn.Embedding(words, ...), or give vocabulary={short}."
        )


@dataclass(frozen=True)
class _LookUp:
    rows: int  # of the table
    vectors: Tensor  # those of the tried ids
    index: Tensor

    def is_like(self, other: "_LookUp") -> bool:
        """Tables of zeros, or of one-hot vectors, are alike without being anybody's."""
        is_rich = len(self.vectors.unique()) > 2
        return is_rich and torch.equal(self.vectors, other.vectors)


@dataclass
class _Trial:
    """What a new copy of the module did with some ids."""

    layers: list[nn.Module] = field(default_factory=list)
    tables: list[_LookUp] = field(default_factory=list)  # those that the words lead to
    has_answered: bool = False
    rows_if_too_few: int | None = None

    @classmethod
    def of(cls, recipe: Recipe, words: int, classes: int) -> "_Trial":
        length = min(recipe.max_length, TRIED_LENGTH)
        trial, ids = cls(), _TRIED_IDS.repeat(length)[: 2 * length].view(2, length)
        with unnoticed(), suppress(Exception, SystemExit):
            with _Watch():
                network = recipe.new_module(words, classes).eval()
            trial.layers = list(network.modules())
            one, another, last = (
                trial._call(network, own) for own in (ids, ids + 1, torch.full_like(ids, words - 1))
            )
            # Those of positions and the like are the same for any words.
            pairs = zip(one, another, strict=False)
            trial.tables = [a for a, b in pairs if not torch.equal(a.index, b.index)]
            too_few = (own.rows for own in last if own.rows < words <= own.index.max() + 1)
            trial.rows_if_too_few = next(too_few, None) if trial.tables else None
        return trial

    def _call(self, network: nn.Module, ids: Tensor) -> list[_LookUp]:
        with _Watch() as watch, torch.no_grad(), suppress(Exception):
            network(ids.clone())
            self.has_answered = True
        return list(watch.look_ups)


class _Watch(TorchDispatchMode):
    """Notes look-ups. Random numbers are new each time, even in a module that seeds itself."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.look_ups: list[_LookUp] = []

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        if torch.Tag.nondeterministic_seeded in operation.tags:
            (options.get("generator") or torch.default_generator).manual_seed(randbits(32))
        if _LOOK_UP.fullmatch(name := operation.overloadpacket.__name__):
            self._note(arguments[0], arguments[2 if name == "index_select" else 1])
        return operation(*arguments, **options)

    def _note(self, table: Tensor, index: Any) -> None:
        index = index[0] if isinstance(index, list | tuple) else index
        if table.dim() == 2 and table.is_floating_point() and index is not None and index.numel():
            vectors = table[RESERVED : RESERVED + len(_TRIED_IDS)].cpu().clone()
            self.look_ups.append(_LookUp(len(table), vectors, index.cpu().clone()))


def _is_pretrained(layer: nn.Module) -> bool:
    return is_from_the_hub(type(layer)) and bool(getattr(layer, "name_or_path", None))


@contextmanager
def unnoticed() -> Iterator[None]:
    """A trial moves no generator, prints no result and opens no debugger."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        with generators_restored(), redirect_stdout(sys.stderr):
            yield
    finally:
        sys.breakpointhook = hook

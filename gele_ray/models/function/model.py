"""The row that `from_function` makes. Importing this file does not import torch."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.hardware import DEFAULT_GPU_SHARE, FINE_TUNING_GPU_SHARE, Hardware
from gele_ray.encoders.config import TYPICAL_TOKEN_FLOPS
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import HasOwnLoop, Model, TrainingSchedule
from gele_ray.models.custom.hub_code import may_load_weights
from gele_ray.models.custom.model import Custom
from gele_ray.models.settings import NOT_PLAIN, plain, with_tuples
from gele_ray.models.source.code import Code
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import Task

GUESSED_EPOCHS = 3
_NO_DEFAULT = "(no default)"
_EPOCHS = re.compile(r"(max_|n_|num_|num_train_)?epochs")
_SETS_A_SEED = re.compile(r"(_seed|\.seed|seed_everything|TrainingArguments)\(")
_READS_THE_SEED = re.compile(r"\.seed\b(?!\()")


@dataclass(frozen=True, kw_only=True)
class CustomFunction(Custom, HasOwnLoop):
    family = "function"
    method = "a model trained by a function of our own"
    settings_are_users = True

    load_code: Code | None = field(default=None, repr=False)
    takes_table: bool = field(default=False, repr=False)

    @property
    def fields_read(self) -> tuple[bool, bool]:
        return self.takes_table, self.takes_table

    @property
    def table_of(self) -> Inputs | None:
        return self.inputs if self.takes_table else None

    def hashed_settings(self, without: Any = ()) -> dict[str, Any]:
        return super().hashed_settings(without) | ({"table": True} if self.takes_table else {})

    def but(self, **changes: Any) -> Self:
        for name, value in changes.items():
            if name in self.written and not _is_setting(value):
                raise InputError(
                    f"To be varied, {self.code.title}'s {name} must be a number, text, True, "
                    "False, None or a list of them. Vary a name, and look it up in the function."
                )
        return super().but(**changes)

    def featurizer(self) -> Featurizer:
        return WholeText()

    @property
    def epochs_setting(self) -> str:
        return next(filter(_EPOCHS.fullmatch, self.written), "max_epochs")

    def schedule(self) -> TrainingSchedule:
        """A guess, for the forecast and the progress bar."""
        epochs = self.settings().get(self.epochs_setting)
        is_known = isinstance(epochs, int | float) and epochs >= 1
        return TrainingSchedule(None, round(epochs or 1) if is_known else GUESSED_EPOCHS, own=True)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.function.learner import FunctionLearner

        code = self._train, self._load, self.code.title
        return FunctionLearner(*code, train, seed, hardware, self.table_of)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.function.learner import FunctionClassifier

        classifier = FunctionClassifier(self._load, self.code.title, task, hardware, self.table_of)
        return classifier.loaded(weights)

    def restore_obstacle(self) -> str | None:
        if self.load_code:
            return None
        return (
            f"{self.code.title} has no `load`. Save the model in run.folder, and give "
            "from_function a load(folder) that returns `predict` again."
        )

    def _train(self, run: Any) -> Any:
        train = self.code.load()
        return train(run, **self._arguments(train, self.changed))

    def _load(self, folder: Any, device: str) -> Any:
        assert self.load_code
        load = self.load_code.load()
        arguments = self._arguments(self.code.load(), self.written) | {"device": device}
        return load(folder, **{k: v for k, v in arguments.items() if k in _keywords(load)})

    def _arguments(self, train: Callable[..., Any], names: Iterable[str]) -> dict[str, Any]:
        """Settings hold lists. They are given as tuples, unless the default is a list."""
        lists = [p.name for p in _keywords(train).values() if isinstance(p.default, list)]
        values = plain(self.settings())  # a copy, which the function may change
        return {n: values[n] if n in lists else with_tuples(values[n]) for n in names}

    def reading_limit(self) -> None:
        """Only the function knows what its `max_length` counts."""

    def remarks(self) -> list[str]:
        source = "".join(self.code.files.values())
        if not _SETS_A_SEED.search(source) or _READS_THE_SEED.search(source):
            return []
        return [
            f"{self.code.title} sets a seed of its own and never reads run.seed, so its seeds "
            "will agree more than they should. Use run.seed, in TrainingArguments too."
        ]

    def flops(self, words: float) -> float:
        """A guess: about DistilBERT, or a small CNN."""
        return words * (3 * TYPICAL_TOKEN_FLOPS if self.may_fail else 1e6)

    @property
    def may_fail(self) -> bool:
        """Code that names a pretrained model may well fine-tune it."""
        return may_load_weights(self.code)

    @property
    def gpu_share(self) -> float:
        return FINE_TUNING_GPU_SHARE if self.may_fail else DEFAULT_GPU_SHARE


def from_function(
    train: Callable[..., Any], load: Callable[..., Any] | None = None, **settings: Any
) -> Model:
    """Makes a model of your own training function, whose keyword arguments are its settings.

    `train(run, **settings)` is given a `TrainingRun`. It returns `predict`, which maps a list of
    texts to probabilities or logits, (texts, classes). `load(folder)` makes `predict` again from
    what `train` left in `run.folder`, for an export. With `table=True`, `run.table` has a
    pair's sides and the columns as a pandas frame, and `predict` is given such a frame.
    """
    parameters = _checked_keywords(train, "train(run, ...)")
    name = getattr(train, "__name__", "train")
    revision = None if "revision" in parameters else settings.pop("revision", None)
    takes_table = "table" not in parameters and settings.get("table") is True
    if takes_table:
        del settings["table"]
    every = inspect.signature(train).parameters.values()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in every)
    for given in settings.keys() - parameters.keys() if not takes_any else ():
        raise unknown("setting", given, parameters, name)
    for parameter in parameters.values():
        if parameter.default is parameter.empty and parameter.name not in settings:
            raise InputError(
                f"{name} needs a value for {parameter.name}: give it to from_function."
            )

    # Any other value, such as a loss function, is part of the code, and so is hashed with it.
    ours = {item.name for item in fields(CustomFunction)}
    bound = {k: v for k, v in settings.items() if k in ours or not _is_setting(v)}
    settings = {k: v for k, v in settings.items() if k not in bound}
    written = {
        parameter.name: plain(parameter.default)
        for parameter in parameters.values()
        if _is_setting(parameter.default) and parameter.name not in (*ours, *bound)
    }
    # A setting with no plain default gets one that no value equals, so that it is always passed.
    written |= {given: _NO_DEFAULT for given in settings if given not in written}
    code = _code_of(partial(train, **bound) if bound else train, revision)
    load_code = None if load is None else _code_of(_checked_load(load, written), revision)
    row = CustomFunction(code=code, load_code=load_code, written=written, takes_table=takes_table)
    return row.but(**settings)


def _keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters after its first that can be given by name."""
    later = list(inspect.signature(function).parameters.values())[1:]
    return {p.name: p for p in later if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _checked_keywords(function: Any, form: str) -> dict[str, inspect.Parameter]:
    try:
        inspect.signature(function).bind_partial("first")
    except (TypeError, ValueError):
        shown = getattr(function, "__name__", None) or f"a {type(function).__name__}"
        raise InputError(
            f"from_function needs a function that is called as {form}, and {shown} is not one."
        ) from None
    return _keywords(function)


def _checked_load(load: Any, written: Mapping[str, Any]) -> Any:
    for parameter in _checked_keywords(load, "load(folder)").values():
        if parameter.default is parameter.empty and parameter.name not in (*written, "device"):
            raise InputError(
                f"load needs {parameter.name}, which is no setting. After the folder it can take "
                "`device` and the model's settings; save anything else in run.folder."
            )
    return load


def _is_setting(value: Any) -> bool:
    """Whether JSON holds it. That would turn a dict's numbered keys into text."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_setting(item) for key, item in value.items())
    return plain(value) is not NOT_PLAIN


def _code_of(function: Any, revision: object) -> Code:
    """A `folder / "model.pt"` is not the file of that name that a script once left here."""
    code = Code.of(function, revision)
    source = "".join(code.files.values())
    outside = {
        name: hashed
        for name, hashed in code.named_files.items()
        if not re.search(rf"\bfolder(\)? /|,) {re.escape(repr(name))}", source)
    }
    return replace(code, named_files=outside)

"""The rows that wrap a user's torch module or scikit-learn estimator."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from os.path import normpath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import pyarrow as pa

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.config import Architecture
from gele_ray.encoders.files import (
    ModelFiles,
    SentenceEncoderFiles,
    SeveralModels,
    TokenizerFiles,
    WeightFiles,
    located,
)
from gele_ray.encoders.tokens import TokenIds
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Source
from gele_ray.features.tokenizers import NltkWords, SpacyWords, WholeText
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.columns import NO_COLUMNS
from gele_ray.models.contract import Graph, Model, TrainingSchedule
from gele_ray.models.custom.hub_code import Loads, is_from_the_hub, may_load_weights, what_it_loads
from gele_ray.models.fine_tuned.model import FineTuning
from gele_ray.models.own_training.model import MODULES_FIELDS, OwnTraining, functions_in_words
from gele_ray.models.settings import (
    NOT_PLAIN,
    checked_class_weight,
    plain,
    required_plain,
    setting,
    with_tuples,
)
from gele_ray.models.source.code import Code
from gele_ray.models.source.definitions import is_users
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import ClassWeight, Task

if TYPE_CHECKING:
    from gele_ray.models.custom.fields import Reading
    from gele_ray.models.custom.token_module import Builder

SMALL_NETWORK_FLOPS = 1e6  # for a word; a guess, about a small CNN's
_FILES = {
    "tokenizer": TokenizerFiles,
    "weights": ModelFiles,
    "sentence encoder": SentenceEncoderFiles,
}


@dataclass(frozen=True, kw_only=True)
class Custom(Model):
    """The user's own arguments are settings like ours: they can be changed and searched."""

    revision = 1

    code: Code = field(repr=False)
    written: dict[str, Any] = field(repr=False)  # the arguments' values in the code
    changed: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def fields_read(self) -> tuple[bool, bool]:
        """Whether it takes a pair's sides, and the columns. The user's code decides that."""
        return False, False

    @property
    def reads_pairs(self) -> bool:  # type: ignore[override]
        return self.fields_read[0]

    @property
    def reads_columns(self) -> bool:  # type: ignore[override]
        return self.fields_read[1]

    def but(self, **changes: Any) -> Self:
        ours = {item.name for item in fields(self)}
        changed = dict(self.changed)
        for name in changes.keys() - ours:
            if name not in self.written:
                raise unknown("setting", name, self.settings(), self.code.title)
            changed[name] = required_plain(changes.pop(name), f"{self.code.title}'s {name}")
        differing = {name: v for name, v in sorted(changed.items()) if v != self.written[name]}
        code = self.code.with_arguments(differing)
        return replace(self, **{"changed": differing, "code": code, **changes})

    def settings(self) -> dict[str, Any]:
        return {**self.written, **self.changed, **super().settings()}

    def hashed_settings(self, without: Any = ()) -> dict[str, Any]:
        """What is as written is in the code's hash already."""
        return super().hashed_settings({*without, *(self.written.keys() - self.changed.keys())})


@dataclass(frozen=True, kw_only=True)
class TorchModule(OwnTraining, Custom):
    """What the rows of a user's torch module share, whichever ids it reads."""

    function_fields = MODULES_FIELDS

    loss_code: Code | None = field(default=None, repr=False)
    optimizer_code: Code | None = field(default=None, repr=False)
    schedule_code: Code | None = field(default=None, repr=False)
    asks_for: tuple[str, ...] | None = field(default=None, repr=False)  # its arguments' names
    needs: tuple[str, ...] | None = field(
        default=None, repr=False
    )  # by its forward, beside the ids

    @property
    def fields_read(self) -> tuple[bool, bool]:
        return "second" in (self.needs or ()), "columns" in (self.needs or ())

    def reading(self) -> "Reading":
        from gele_ray.models.custom.fields import Reading

        return Reading(self.inputs, self.needs or ())

    def for_inputs(self, inputs: Inputs) -> Self:
        for name in set(self.needs or ()) - {"columns"} if not inputs.is_pair else ():
            raise InputError(f"{self.owner}.forward needs `{name}`, and the data has no --pair")
        if self.reads_columns and not inputs.columns:
            raise InputError(f"{self.owner}.forward needs `columns`, and {NO_COLUMNS}")
        return super().for_inputs(inputs)

    @property
    def owner(self) -> str:
        return self.code.title

    def unused_settings(self) -> set[str]:
        return super().unused_settings() - set(self.asks_for or ())

    def arguments_for(
        self, parameters: Iterable[inspect.Parameter], columns: int = 1
    ) -> dict[str, Any]:
        """One of our settings, such as max_length, is passed too if the module asks for it. So is
        the width of the `columns`."""
        settings, ours = self.settings(), {item.name for item in fields(self) if item.repr}
        if self.reads_columns:
            settings, ours = settings | {"columns": columns}, ours | {"columns"}
        return {
            name: with_tuples(settings[name])
            for parameter in parameters
            if (name := parameter.name) in {*ours, *self.changed}
            or (name in self.written and parameter.default is parameter.empty)
        }


@dataclass(frozen=True, kw_only=True)
class CustomModule(TorchModule):
    """A user's module over the ids of the train split's words."""

    family = "torch"

    vocabulary: int | None = setting(None, least=3)
    max_length: int | None = setting(None, least=1)
    lr: float = setting(1e-3, above=0)
    weight_decay: float = setting(0.0, least=0)
    batch_size: int = setting(32, least=2)
    max_epochs: int = setting(10, least=1)
    patience: int = setting(3, least=1)
    # `class_weight` is kept with the module's arguments, as it may be one of them.
    weights_loss: bool = field(default=False, repr=False)

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        recipe = functions_in_words(settings, "Adam (Kingma and Ba 2015)")
        return f"a network of our own, trained with {recipe}"

    def but(self, **changes: Any) -> Self:
        if self.weights_loss and "class_weight" in changes:
            label = f"{self.code.title}'s class_weight"
            changes["class_weight"] = checked_class_weight(changes["class_weight"], label)
        return super().but(**changes)

    @property
    def class_weight(self) -> ClassWeight:
        """How training weights the classes. None where the module has such an argument itself."""
        return self.changed.get("class_weight") if self.weights_loss else None

    def located(self, folder: Path | None) -> Self:
        """Refuses a pretrained encoder before anything trains, or a stored run of it is reused."""
        if may_load_weights(self.code):  # no other module is run outside the workers
            from gele_ray.models.custom.module import Recipe, check_word_tables

            check_word_tables(self.resolved({}).values_for(Recipe))
        return self

    def resolved(self, defaults: Mapping[str, Any]) -> Self:
        known = {"vocabulary": 50_000, "max_length": 256, **defaults}
        return super().resolved({name: known[name] for name in ("vocabulary", "max_length")})

    def featurizer(self) -> Featurizer:
        return WholeText() if self.needs else NltkWords()

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs, patience=self.patience)

    def new_module(self, words: int, classes: int, columns: int = 1) -> Any:
        module = self.code.load()
        wanted = list(inspect.signature(module).parameters.values())[2:]
        return module(words, classes, **self.arguments_for(wanted, columns))

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.custom.module import ModuleLearner, Recipe

        recipe, weighted = self.values_for(Recipe), train.weighted(self.class_weight)
        if self.needs:
            from gele_ray.models.custom.fields import FieldsLearner

            return FieldsLearner(self.reading(), recipe, weighted, seed, hardware)
        return ModuleLearner(recipe, weighted, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.custom.module import ModuleClassifier, Recipe

        recipe, vocabulary = self.values_for(Recipe), Vocabulary.from_array(weights["vocabulary"])
        if self.needs:
            from gele_ray.models.custom.fields import FieldsClassifier

            known = self.reading().loaded(weights), recipe, vocabulary, task
            return FieldsClassifier(*known, None, hardware).loaded(weights)
        return ModuleClassifier(recipe, vocabulary, task, None, hardware).loaded(weights)

    def flops(self, words: float) -> float:
        return SMALL_NETWORK_FLOPS * words


@dataclass(frozen=True, kw_only=True)
class _TokensAndInput(TokenIds):
    """The ids of an input's text, and the whole input as `text`, for its columns."""

    inputs: Inputs

    def columns(self) -> frozenset[str]:
        return super().columns() | {"text"}

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        own = texts if self.inputs.is_pair else [self.inputs.parts(text).texts[0] for text in texts]
        whole = pa.array(texts, pa.large_string())
        return super().compute(own, hardware).append_column("text", whole)


@dataclass(frozen=True, kw_only=True)
class TokenModule(FineTuning, TorchModule):
    """A user's module over a Hub tokenizer's ids.

    The files of `tokenizer`, and of each model in `also_loads`, are the row's pretrained files. So
    they are downloaded, hashed, sent and exported as any are, and the module loads them by name.
    """

    family = "torch_tokens"

    tokenizer: str = setting("", locates=True)
    also_loads: tuple[str, ...] | None = setting(None, locates=True)
    files_loaded: Loads = field(default="weights", repr=False)  # of the tokenizer's files
    # Each relative path as the module may spell it, with the folder that it meant.
    path_spellings: dict[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        places = {name: located(name) for name in (self.tokenizer, *(self.also_loads or ()))}
        moved = {normpath(name): place for name, place in places.items() if name != place}
        object.__setattr__(self, "path_spellings", self.path_spellings | moved)
        object.__setattr__(self, "tokenizer", places[self.tokenizer])
        object.__setattr__(
            self, "also_loads", self.also_loads and tuple(places[name] for name in self.also_loads)
        )

    @classmethod
    def method_with(cls, settings: Mapping[str, Any]) -> str:
        network = "a network of our own over a pretrained tokenizer (Wolf et al. 2020)"
        return f"{network}, trained with {cls.recipe_in_words(settings)}"

    def source(self) -> Source:
        first = _FILES[self.files_loaded](self.tokenizer)
        if Path(self.tokenizer).is_absolute() and not first.found():
            first = TokenizerFiles(self.tokenizer)
        return (
            SeveralModels((first, *map(WeightFiles, self.also_loads))) if self.also_loads else first
        )

    def located(self, folder: Path | None) -> Self:
        """Refuses a module that loads other files, or returns no logits, before anything trains."""
        model = super().located(folder)
        if self.code.copy is not None:  # the code in a results folder is never run unasked
            from gele_ray.models.custom.token_module import try_out

            try_out(model.resolved({}).builder(self.reading()))
        return model

    def builder(self, reading: "Reading") -> "Builder":
        from gele_ray.models.custom.token_module import Builder

        assert self.pinned
        home = self.pinned.folder
        folders = {normpath(self.tokenizer): home}
        folders |= {
            normpath(name): home / str(i) for i, name in enumerate(self.also_loads or (), 1)
        }
        for spelling, place in self.path_spellings.items():
            if normpath(place) in folders:
                folders[spelling] = folders[normpath(place)]
        is_sentence_encoder = self.files_loaded == "sentence encoder"
        return Builder(self.code, self.arguments_for, home, folders, is_sentence_encoder, reading)

    def featurizer(self) -> Featurizer:
        tokens = super().featurizer()
        return _TokensAndInput(**vars(tokens), inputs=self.inputs) if self.reads_columns else tokens

    def onnx_graph(self, classifier: Classifier) -> Graph:
        if self.needs:
            raise InputError("--onnx is for models of the text alone. Leave it out.")
        return super().onnx_graph(classifier)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.custom.token_module import TokenLearner
        from gele_ray.models.fine_tuned.learner import Recipe

        recipe, weighted = self.values_for(Recipe), train.weighted(self.class_weight)
        build = self.builder(self.reading().fitted(train.features))
        return TokenLearner(build, recipe, weighted, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.custom.token_module import TokenClassifier

        build = self.builder(self.reading().loaded(weights))
        return TokenClassifier(build, task, None, hardware).loaded(weights)

    @property
    def has_encoder(self) -> bool:
        if self.pinned:
            return any(name.endswith((".safetensors", ".bin")) for name in self.pinned.names)
        return self.files_loaded != "tokenizer" or bool(self.also_loads)

    @property
    def usual_lr(self) -> float:
        return 5e-5 if self.has_encoder else 1e-3

    @property
    def architecture(self) -> Architecture | None:
        with suppress(InputError):  # a tokenizer may come without a model's sizes
            return super().architecture if self.has_encoder else None
        return None

    def flops(self, words: float) -> float:
        return super().flops(words) if self.has_encoder else SMALL_NETWORK_FLOPS * words

    @property
    def may_fail(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class CustomEstimator(Custom):
    family = "sklearn"
    method = "an estimator with the interface of scikit-learn (Pedregosa et al. 2011)"
    settings_are_users = True
    feature_settings = ("features",)

    features: Literal["text", "table", "tfidf", "counts"] = "text"
    seedless: bool = field(default=False, repr=False)

    @property
    def fields_read(self) -> tuple[bool, bool]:
        return self.features == "table", self.features == "table"

    def featurizer(self) -> Featurizer:
        return WholeText() if self.features in ("text", "table") else SpacyWords()

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.custom.estimator import EstimatorLearner

        changed = {name: with_tuples(value) for name, value in self.changed.items()}
        return EstimatorLearner(self.code, self.features, self.inputs, changed, train, seed)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.custom.estimator import EstimatorClassifier

        return EstimatorClassifier(self.code, self.features, self.inputs, task).loaded(weights)

    def flops(self, words: float) -> float:
        return 1e5 * words

    @property
    def gpu_share(self) -> float:
        return 0

    @property
    def deterministic(self) -> bool:
        return self.seedless


def from_torch(module: type, *, revision: object = None, **settings: Any) -> Model:
    """Makes a model of a `torch.nn.Module` class, whose `forward` returns logits, (texts, classes).

    With `tokenizer=NAME`, a Hub name or a folder, it is built as `module(classes, ...)`, called
    with `input_ids` and `attention_mask`, and trained as `FineTuned` is. Without, it is built as
    `module(words, classes, ...)`, and called with word ids, (texts, length) with 0 as padding.

    `settings` are the module's own arguments, those of training, and your `loss`, `optimizer` and
    `schedule`. A `revision` is hashed in place of its source.
    """
    kind = module if isinstance(module, type) else type(module)
    if is_from_the_hub(kind) and not is_users(kind.__module__):
        raise InputError(
            f"from_torch cannot take {kind.__name__}. Load it in a module of your own, and give "
            "tokenizer=NAME. Or use FineTuned(NAME), or Embeddings(NAME) to keep it frozen."
        )
    is_module = isinstance(module, type) and hasattr(module, "state_dict")
    parameters = list(inspect.signature(module).parameters.values()) if is_module else []
    names, over_tokens = [p.name for p in parameters], settings.get("tokenizer") is not None
    if "tokenizer" not in names[2:] and not over_tokens:
        settings.pop("tokenizer", None)
    elif "tokenizer" in names[2:] and _cannot_take(module, "ids", "mask"):
        over_tokens = False  # a module over word ids may have an argument of that name
    if len(names) < (1 if over_tokens else 2) or (over_tokens and names[1:2] == ["classes"]):
        raise InputError(
            "from_torch takes a torch.nn.Module class that is built from (words, classes), or "
            f"with tokenizer=NAME from (classes), not {module!r:.80}."
        )
    if over_tokens:
        return _over_tokens(module, parameters[1:], revision, settings)
    needs = _needed_fields(module, "second", "columns")
    if error := _cannot_take(module, "ids", **needs):
        raise InputError(
            f"{module.__name__}.forward must take the word ids and nothing else ({error}). Their "
            "mask is `ids != 0`. For a Hub encoder's ids and mask, give tokenizer=NAME. For a "
            "pair's second text and the columns, name its further arguments `second` and `columns`."
        )
    parameters = [p for p in parameters[2:] if p.name not in needs.keys() & {"columns"}]
    written = _as_written(module, parameters, CustomModule, settings)
    if weights_loss := "class_weight" not in names:
        written["class_weight"] = None
    row = CustomModule(code=Code.of(module, revision), written=written, weights_loss=weights_loss)
    return row.but(asks_for=names, needs=list(needs) or None, **settings)


def _over_tokens(
    module: type, parameters: list[inspect.Parameter], revision: object, settings: dict[str, Any]
) -> Model:
    needs = _needed_fields(module, "token_type_ids", "columns")
    error = _cannot_take(module, "ids", "mask", **needs)
    if error and _cannot_take(module, input_ids="ids", attention_mask="mask", **needs):
        raise InputError(
            f"With a tokenizer, {module.__name__}.forward must take input_ids and attention_mask, "
            f"and need nothing else ({error})."
        )
    parameters = [parameter for parameter in parameters if parameter.name not in ("words", *needs)]
    written = _as_written(module, parameters, TokenModule, settings)
    # Where the module has a default for one of our settings, that is the row's.
    ours = {item.name for item in fields(TokenModule) if item.repr}
    defaults = {
        p.name: p.default for p in parameters if p.name in ours and p.default is not p.empty
    }
    code = Code.of(module, revision)
    row = TokenModule(
        code=code,
        written=written,
        files_loaded=what_it_loads(code),
        tokenizer=settings["tokenizer"],
        needs=tuple(needs) or None,
    )
    return row.but(asks_for=[p.name for p in parameters] or None, **defaults | settings)


def _as_written(
    module: type, parameters: list[inspect.Parameter], row: type[Model], settings: dict[str, Any]
) -> dict[str, Any]:
    """Returns the defaults of the module's arguments that become settings."""
    ours, written = {item.name for item in fields(row)}, {}
    for parameter in parameters:
        name, default = parameter.name, plain(parameter.default)
        if name in ours or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f"{module.__name__} needs a value for {name}: give it to from_torch.")
        if default is not NOT_PLAIN or name in settings:
            written[name] = None if default is NOT_PLAIN else default
    return written


def _needed_fields(module: Any, *names: str) -> dict[str, object]:
    """Returns those of the names that `forward` has without a default, as keywords for it."""
    forward = inspect.getattr_static(module, "forward", None)
    own = inspect.signature(forward).parameters.values() if inspect.isfunction(forward) else ()
    return {p.name: None for p in list(own)[2:] if p.name in names and p.default is p.empty}


def _cannot_take(module: Any, *inputs: object, **named: object) -> TypeError | None:
    """Says why the module cannot be called with these, where its `forward` shows that."""
    if any("__call__" in vars(base) for base in module.__mro__ if is_users(base.__module__)):
        return None
    if inspect.isfunction(forward := inspect.getattr_static(module, "forward", None)):
        try:
            inspect.signature(forward, follow_wrapped=False).bind("self", *inputs, **named)
        except TypeError as error:
            return error
    return None


def from_sklearn(estimator: Any, *, features: str | None = None, revision: object = None) -> Model:
    """Makes a model of a scikit-learn classifier or pipeline, whose parameters are its settings.

    `features` is what it is given: "text", "tfidf", "counts", or "table", a pandas frame with a
    pair's sides and the columns. By default a pipeline that begins with a vectorizer or with your
    own class gets text, one that begins with a `ColumnTransformer` the table, and any other tf-idf.
    """
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import FeatureUnion
    from sklearn.preprocessing import FunctionTransformer

    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(
            "from_sklearn takes an estimator such as LogisticRegression(), "
            f"not {_shown(estimator)}."
        )
    for method in ("fit", "predict"):
        if not hasattr(estimator, method):
            raise InputError(
                f"{type(estimator).__name__} has no `{method}`, so it cannot classify. Give "
                "from_sklearn a classifier, or a pipeline that ends in one."
            )
    first = estimator
    while hasattr(first, "steps"):
        first = first.steps[0][1]
    reads_text = hasattr(first, "build_analyzer") or is_users(type(first).__module__)
    reads_text |= type(first) in (FeatureUnion, FunctionTransformer)
    params, code = estimator.get_params(), Code.of(_unfitted(estimator), revision)
    written = {name: value for name, v in params.items() if (value := plain(v)) is not NOT_PLAIN}
    seedless = not code.defines_anything and not any(n.endswith("random_state") for n in params)
    model = CustomEstimator(code=code, written=written, seedless=seedless)
    usual = "text" if reads_text else "table" if isinstance(first, ColumnTransformer) else "tfidf"
    return model.but(features=features or usual)


def _unfitted(estimator: Any) -> Any:
    """Returns it without what an earlier fit left in it, which may have seen the test texts."""
    from sklearn.base import clone

    try:
        return clone(estimator)
    except RuntimeError:  # its constructor changes an argument, which `clone` forbids
        return type(estimator)(**estimator.get_params(deep=False))


def _shown(value: Any) -> str:
    """Without its own `repr`, which fails for a half-made estimator."""
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return f"a {type(value).__name__}, which has no `get_params`"

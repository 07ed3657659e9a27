"""The rows that wrap a user's torch module or scikit-learn estimator."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.tokenizers import NltkWords, SpacyWords, WholeText
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.contract import Model, TrainingSchedule
from gele_ray.models.custom.hub_code import HUB_ADVICE, is_from_the_hub, may_load_weights
from gele_ray.models.settings import setting
from gele_ray.models.source.code import Code
from gele_ray.models.source.definitions import is_users
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task


@dataclass(frozen=True, kw_only=True)
class Custom(Model):
    """The user's own arguments are settings like ours: they can be changed and searched."""

    revision = 1

    code: Code = field(repr=False)
    written: dict[str, Any] = field(repr=False)  # the arguments' values in the code
    changed: dict[str, Any] = field(default_factory=dict, repr=False)

    def but(self, **changes: Any) -> Self:
        ours = {item.name for item in fields(self)}
        changed = dict(self.changed)
        for name in changes.keys() - ours:
            if name not in self.written:
                raise unknown("setting", name, self.settings(), self.code.title)
            changed[name] = _plain(changes.pop(name))
            if changed[name] is _NOT_PLAIN:
                raise InputError(
                    f"{self.code.title}'s {name} must be a number, text, True, False, None or a "
                    "list of them."
                )
        differing = {name: v for name, v in sorted(changed.items()) if v != self.written[name]}
        code = self.code.with_arguments(differing)
        return replace(self, **{"changed": differing, "code": code, **changes})

    def settings(self) -> dict[str, Any]:
        return {**self.written, **self.changed, **super().settings()}

    def hashed_settings(self, without: Any = ()) -> dict[str, Any]:
        """What is as written is in the code's hash already."""
        return super().hashed_settings({*without, *(self.written.keys() - self.changed.keys())})


@dataclass(frozen=True, kw_only=True)
class CustomModule(Custom):
    family = "torch"
    method = "a network of our own, trained with Adam (Kingma and Ba 2015)"

    vocabulary: int | None = setting(None, least=3)
    max_length: int | None = setting(None, least=1)
    lr: float = setting(1e-3, above=0)
    weight_decay: float = setting(0.0, least=0)
    batch_size: int = setting(32, least=2)
    max_epochs: int = setting(10, least=1)
    patience: int = setting(3, least=1)
    # `class_weight` is kept with the module's arguments, as it may be one of them.
    weights_loss: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.class_weight not in (None, "balanced"):
            raise InputError(
                f"{self.code.title}'s class_weight must be 'balanced' or None, "
                f"not {self.class_weight!r}."
            )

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
        return NltkWords()

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule(self.batch_size, self.max_epochs, patience=self.patience)

    def new_module(self, words: int, classes: int) -> Any:
        module, settings = self.code.load(), self.settings()
        wanted = list(inspect.signature(module).parameters.values())[2:]
        # One of our settings, such as max_length, is passed too if the module asks for it.
        arguments = {
            parameter.name: _with_tuples(settings[parameter.name])
            for parameter in wanted
            if parameter.name in settings
            and (
                parameter.name in self.changed
                or parameter.name not in self.written
                or parameter.default is parameter.empty
            )
        }
        return module(words, classes, **arguments)

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.custom.module import ModuleLearner, Recipe

        recipe, weighted = self.values_for(Recipe), train.weighted(self.class_weight)
        return ModuleLearner(recipe, weighted, seed, hardware)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.custom.module import ModuleClassifier, Recipe

        recipe, vocabulary = self.values_for(Recipe), Vocabulary.from_array(weights["vocabulary"])
        return ModuleClassifier(recipe, vocabulary, task, None, hardware).loaded(weights)

    def flops(self, words: float) -> float:
        return 1e6 * words  # a guess: about a small CNN


@dataclass(frozen=True, kw_only=True)
class CustomEstimator(Custom):
    family = "sklearn"
    method = "an estimator with the interface of scikit-learn (Pedregosa et al. 2011)"
    settings_are_users = True
    feature_settings = ("features",)

    features: Literal["text", "tfidf", "counts"] = "text"
    seedless: bool = field(default=False, repr=False)

    def featurizer(self) -> Featurizer:
        return WholeText() if self.features == "text" else SpacyWords()

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        from gele_ray.models.custom.estimator import EstimatorLearner

        changed = {name: _with_tuples(value) for name, value in self.changed.items()}
        return EstimatorLearner(self.code, self.features, changed, train, seed)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        from gele_ray.models.custom.estimator import EstimatorClassifier

        return EstimatorClassifier(self.code, self.features, task).loaded(weights)

    def flops(self, words: float) -> float:
        return 1e5 * words

    @property
    def gpu_share(self) -> float:
        return 0

    @property
    def deterministic(self) -> bool:
        return self.seedless


def from_torch(module: type, *, revision: object = None, **settings: Any) -> Model:
    """A row for a `torch.nn.Module` class.

    It is built as `module(words, classes, ...)`, and `forward` maps word ids, (texts, length) with
    0 as padding, to logits, (texts, classes). `settings` are its further arguments and those of
    training; docs/own-models.md lists them. A `revision` is hashed in place of its source.
    """
    kind = module if isinstance(module, type) else type(module)
    if is_from_the_hub(kind) and not is_users(kind.__module__):
        raise InputError(f"from_torch cannot take {kind.__name__}. {HUB_ADVICE}")
    parameters = (
        list(inspect.signature(module).parameters.values()) if isinstance(module, type) else []
    )
    if len(parameters) < 2 or not hasattr(module, "state_dict"):
        raise InputError(
            f"from_torch takes a torch.nn.Module class that is built from (words, classes), "
            f"not {module!r:.80}."
        )
    _check_forward(module)
    ours, written = {item.name for item in fields(CustomModule)}, {}
    for parameter in parameters[2:]:
        name, default = parameter.name, _plain(parameter.default)
        if name in ours or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if parameter.default is parameter.empty and name not in settings:
            raise InputError(f"{module.__name__} needs a value for {name}: give it to from_torch.")
        if default is not _NOT_PLAIN or name in settings:
            written[name] = None if default is _NOT_PLAIN else default
    if weights_loss := all(parameter.name != "class_weight" for parameter in parameters):
        written["class_weight"] = None
    code = Code.of(module, revision)
    return CustomModule(code=code, written=written, weights_loss=weights_loss).but(**settings)


def _check_forward(module: Any) -> None:
    """Refuses a module that cannot be called with the word ids alone."""
    if any("__call__" in vars(base) for base in module.__mro__ if is_users(base.__module__)):
        return
    if not inspect.isfunction(forward := inspect.getattr_static(module, "forward", None)):
        return
    try:
        inspect.signature(forward, follow_wrapped=False).bind("self", "ids")
    except TypeError as error:
        raise InputError(
            f"{module.__name__}.forward must take the word ids and nothing else ({error}). Their "
            "mask is `ids != 0`. For a Hub encoder, use FineTuned(NAME) or Embeddings(NAME)."
        ) from None


def from_sklearn(estimator: Any, *, features: str | None = None, revision: object = None) -> Model:
    """A row for a scikit-learn classifier or pipeline. Its parameters are the row's settings.

    `features` is what it is given: "text", "tfidf" or "counts". By default a pipeline that begins
    with a vectorizer or with your own class gets text, and anything else tf-idf.
    """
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
    written = {name: plain for name, v in params.items() if (plain := _plain(v)) is not _NOT_PLAIN}
    seedless = not code.defines_anything and not any(n.endswith("random_state") for n in params)
    model = CustomEstimator(code=code, written=written, seedless=seedless)
    return model.but(features=features or ("text" if reads_text else "tfidf"))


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


_NOT_PLAIN = object()


def _plain(value: Any) -> Any:
    """As JSON would hold it."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda v: v.item()))
    except (TypeError, ValueError, AttributeError):
        return _NOT_PLAIN


def _with_tuples(value: Any) -> Any:
    """Settings hold lists, but arguments such as `ngram_range` must be tuples."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value

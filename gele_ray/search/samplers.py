"""Runs an Optuna sampler of the user's choice, so that its search repeats and can be resumed."""

import pickle
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.models.source.contents import Contents, pickled
from gele_ray.models.spaces import Choice, Space, describe, in_words
from gele_ray.store.index import Params

MOST_REPEATS = 50  # in a row, before a sampler counts as having nothing new


def seeded(sampler: Any, search: int = 0, key: str = "") -> Any:
    """Returns a copy whose draws repeat. A seed of its own holds for the first search alone, as
    repeated searches must be independent. Optuna can reseed a sampler only at random."""
    from optuna.samplers import QMCSampler
    from optuna.samplers._lazy_random_state import LazyRandomState

    copy = pickle.loads(pickled(sampler, Contents(sampler)))  # a genetic one holds a lock
    if search:
        copy.reseed_rng()  # for any generator that is not found below
    random = [part for part in _parts(copy) if isinstance(part, LazyRandomState | QMCSampler)]
    for number, part in enumerate(random):
        seed = int(digest(key, search, number)[:8], 16)
        if isinstance(part, QMCSampler):
            if search or part._seed >= 2**32:  # given none, it has drawn 64 bits
                part._seed = seed
        elif search or part._rng is None:
            part.rng.seed(seed)
    return copy


def _parts(sampler: Any) -> list[Any]:
    """The sampler, and the objects that it holds at any depth."""
    parts = [sampler]
    for part in parts:
        for held in vars(part).values():
            is_object = hasattr(held, "__dict__") and not isinstance(held, type | ModuleType)
            if is_object and all(held is not known for known in parts):
                parts.append(held)
    return parts


class SamplerSearch:
    """Asks and tells one Optuna study, in which samplers such as CMA-ES keep their state.

    `same` gives equal keys to settings that train the same run.
    """

    def __init__(self, study: Any, distributions: Any, space: Space, same: Callable[[Params], str]):
        self.study, self.distributions, self.space, self.same = study, distributions, space, same
        self.trials: dict[str, Any] = {}
        self.scores: dict[str, float] = {}
        study.stop = lambda: None  # a grid calls it at its end, and outside `optimize` it raises

    def draw(self) -> Params | None:
        """Returns settings that are new, or None if the sampler has none."""
        for _ in range(MOST_REPEATS):
            trial = self._ask()
            params = {name: self._checked(name, trial.params[name]) for name in self.space}
            if (key := self.same(params)) not in self.trials:
                self.trials[key] = trial
                return params
            self._end(trial, self.scores.get(key))
        return None

    def replay(self, params: Params, was_drawn: bool) -> None:
        """Takes a trial as it stands. A drawn one is drawn again, for the sampler's state."""
        if was_drawn and (drawn := self.draw()):
            if self.same(drawn) == self.same(params):
                return
            self._end(self.trials.pop(self.same(drawn)), None)
        self.study.enqueue_trial(params)
        self.trials[self.same(params)] = self._ask()

    def tell(self, params: Params, score: float) -> None:
        self.scores[key := self.same(params)] = score
        self._end(self.trials[key], score)

    def _ask(self) -> Any:
        return self._calling(self.study.ask, self.distributions)

    def _end(self, trial: Any, score: float | None) -> None:
        self._calling(self.study.tell, trial, score)  # without a score, it counts as failed

    def _calling(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                return method(*arguments)
        except Exception as error:
            raise self._refusal(f"{type(error).__name__}: {error}") from None

    def _checked(self, name: str, value: Any) -> Any:
        if not (dimension := self.space[name]).holds(value):
            raise self._refusal(f"It gives {name} the value {value!r}, which lies outside.")
        if isinstance(dimension, Choice):
            return dimension.values[dimension.values.index(value)]
        return dimension.snap(value)

    def _refusal(self, cause: str) -> InputError:
        name, space = type(self.study.sampler).__name__, in_words(describe(self.space))
        return InputError(f"{name} cannot search the space ({space}). {cause}")

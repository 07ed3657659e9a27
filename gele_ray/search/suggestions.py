"""Suggests a cell's trials with Optuna. Each suggestion depends only on earlier scores."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any

from gele_ray.common.hashing import digest
from gele_ray.models.spaces import Choice, Range, Space, size
from gele_ray.search.samplers import SamplerSearch
from gele_ray.store.index import RANDOM_TRIALS, Params

TPE_ASKS, RANDOM_ASKS = 8, 200  # for something new, before giving up


class Suggestions:
    """Suggests settings in batches. `same` gives equal keys to settings that train the same run.

    `recorded` holds the trials of an earlier command. They are used as they stand, so that a new
    Optuna release cannot make a finished search run again. Without a `sampler` it uses TPE.
    """

    def __init__(
        self,
        space: Space,
        written: Params,
        budget: int,
        batch: int,
        same: Callable[[Params], str],
        recorded: list[Params],
        seed: int = 0,
        in_batches: bool = False,
        sampler: Any = None,
    ) -> None:
        self.space, self.batch, self.same, self.seed = space, batch, same, seed
        self.budget = int(min(budget, size(space)))
        self.enumerated = size(space) <= budget
        self.at_once = self.enumerated and not in_batches
        self.asked: dict[str, Params] = {}
        # What Optuna is yet to hear of: scores, and without one, the trials that it did not draw.
        self.untold: list[tuple[Params, float | None]] = []
        self.queued, self.sampler = list(recorded), sampler
        self.written = {name: written[name] for name in space}
        if all(dimension.holds(written[name]) for name, dimension in space.items()):
            self.queued.insert(0, self.written)
        if self.enumerated:
            points = product(*(dimension.points() for dimension in space.values()))
            self.queued += [dict(zip(space, point, strict=True)) for point in points]

    def ask(self) -> list[Params]:
        """Returns the next batch, empty once the budget is spent. Call `tell` between batches."""
        batch: list[Params] = []
        while len(self.asked) < self.budget and (self.at_once or len(batch) < self.batch):
            params = self._next()
            if params is None:
                self.budget = len(self.asked)
            else:
                self.asked[self.same(params)] = params
                batch.append(params)
        if len(self.asked) >= self.budget:
            for name in ("_optuna", "_sampled"):  # a study of many cells would hold them all
                vars(self).pop(name, None)
        return batch

    @property
    def tpe_trials(self) -> int:
        """Counts the trials so far that were asked for once TPE had enough scores to go by."""
        random = math.ceil(RANDOM_TRIALS / self.batch) * self.batch
        return 0 if self.enumerated or self.sampler else max(len(self.asked) - random, 0)

    def tell(self, params: Params, score: float) -> None:
        self.untold.append((params, score))

    def _next(self) -> Params | None:
        while self.queued:
            if self.same(params := self.queued.pop(0)) not in self.asked:
                self.untold.append((params, None))
                return params
        if self.enumerated:
            return None
        if self.sampler:
            return self._sample()
        for attempt in range(TPE_ASKS + RANDOM_ASKS):
            if self.same(params := self._draw(attempt)) not in self.asked:
                return params
        return None

    def _sample(self) -> Params | None:
        for params, score in self.untold:
            if score is None:
                self._sampled.replay(params, was_drawn=params is not self.written)
            else:
                self._sampled.tell(params, score)
        self.untold.clear()
        return self._sampled.draw()

    def _draw(self, attempt: int) -> Params:
        from optuna.samplers import RandomSampler, TPESampler
        from optuna.trial import TrialState

        study = self._optuna
        for params, score in self.untold:
            if score is not None:
                study.add_trial(scored_trial(self.space, params, score))
        self.untold.clear()

        # Seeded by its place in the search, so that recorded trials need no replay of the sampler.
        seed = int(digest(self.seed, len(self.asked), attempt)[:8], 16)
        study.sampler = (
            TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=False, constant_liar=False
            )
            if attempt < TPE_ASKS
            else RandomSampler(seed)
        )
        trial = study.ask(distributions_of(self.space))
        study.tell(trial, state=TrialState.FAIL)  # TPE ignores it; the scored trial comes above
        return settings_of(self.space, trial.params)

    @cached_property
    def _optuna(self) -> Any:
        return new_study()

    @cached_property
    def _sampled(self) -> SamplerSearch:
        distributions = distributions_of(self.space, by_value=True)
        return SamplerSearch(new_study(self.sampler), distributions, self.space, self.same)


def distributions_of(space: Space, by_value: bool = False) -> dict[str, Any]:
    """A choice is among the values' numbers, or `by_value` among them, as a user's grid has it."""
    from optuna import distributions as kinds

    def convert(dimension: Choice | Range) -> kinds.BaseDistribution:
        if isinstance(dimension, Choice):
            choices = dimension.values if by_value else range(len(dimension.values))
            with warnings.catch_warnings(action="ignore"):  # that a database could hold no list
                return kinds.CategoricalDistribution(choices)
        if dimension.integer:
            return kinds.IntDistribution(
                int(dimension.low), int(dimension.high), dimension.log, int(dimension.step or 1)
            )
        return kinds.FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)

    return {name: convert(dimension) for name, dimension in space.items()}


def scored_trial(space: Space, params: Params, score: float) -> Any:
    from optuna.trial import create_trial

    point = {
        name: dimension.values.index(params[name])
        if isinstance(dimension, Choice)
        else params[name]
        for name, dimension in space.items()
    }
    return create_trial(params=point, distributions=distributions_of(space), value=score)


def settings_of(space: Space, point: Params) -> Params:
    return {
        name: dimension.values[point[name]]
        if isinstance(dimension, Choice)
        else dimension.snap(point[name])
        for name, dimension in space.items()
    }


def new_study(sampler: Any = None) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(direction="maximize", sampler=sampler)

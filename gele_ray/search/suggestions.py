"""Suggests a cell's trials with Optuna's TPE. Each suggestion depends only on earlier scores."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any

from gele_ray.common.hashing import digest
from gele_ray.models.spaces import Choice, Range, Space, size
from gele_ray.store.index import RANDOM_TRIALS, Params

TPE_ASKS, RANDOM_ASKS = 8, 200  # for something new, before giving up


class Suggestions:
    """Suggests settings in batches. `same` gives equal keys to settings that train the same run.

    `recorded` holds the trials of an earlier command. They are used as they stand, so that a new
    Optuna release cannot make a finished search run again.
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
    ) -> None:
        self.space, self.batch, self.same, self.seed = space, batch, same, seed
        self.budget = int(min(budget, size(space)))
        self.enumerated = size(space) <= budget
        self.at_once = self.enumerated and not in_batches
        self.asked: dict[str, Params] = {}
        self.untold: list[tuple[Params, float]] = []
        self.queued = list(recorded)
        if all(dimension.holds(written[name]) for name, dimension in space.items()):
            self.queued.insert(0, {name: written[name] for name in space})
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
            vars(self).pop("_optuna", None)  # a study of many cells would hold them all
        return batch

    @property
    def tpe_trials(self) -> int:
        """Counts the trials so far that were asked for once TPE had enough scores to go by."""
        random = math.ceil(RANDOM_TRIALS / self.batch) * self.batch
        return 0 if self.enumerated else max(len(self.asked) - random, 0)

    def tell(self, params: Params, score: float) -> None:
        self.untold.append((params, score))

    def _next(self) -> Params | None:
        while self.queued:
            if self.same(params := self.queued.pop(0)) not in self.asked:
                return params
        for attempt in range(0 if self.enumerated else TPE_ASKS + RANDOM_ASKS):
            if self.same(params := self._draw(attempt)) not in self.asked:
                return params
        return None

    def _draw(self, attempt: int) -> Params:
        from optuna.samplers import RandomSampler, TPESampler
        from optuna.trial import TrialState

        study = self._optuna
        for params, score in self.untold:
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


def distributions_of(space: Space) -> dict[str, Any]:
    from optuna import distributions as kinds

    def convert(dimension: Choice | Range) -> kinds.BaseDistribution:
        if isinstance(dimension, Choice):
            return kinds.CategoricalDistribution(range(len(dimension.values)))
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


def new_study() -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(direction="maximize")

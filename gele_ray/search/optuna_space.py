"""A search space and its settings as Optuna spells them."""

from typing import Any

from gele_ray.models.spaces import Choice, Range, Space
from gele_ray.store.index import Params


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

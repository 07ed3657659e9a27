"""What a researcher writes. All of it is checked here, before anything starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gele_ray.data.dataset import Dataset
from gele_ray.errors import InputError, require_count, unknown
from gele_ray.models.contract import Model
from gele_ray.spaces import Space, read_space
from gele_ray.stats.metrics import check_metric


@dataclass(frozen=True)
class Search:
    """The settings to tune, as Ray Tune's primitives, and the budget that every cell gets.

    `batch` suggestions are asked for at a time. A larger batch keeps more workers busy on one
    cell, and gives TPE less to go on.
    """

    space: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 12
    batch: int = 2

    def __post_init__(self) -> None:
        read_space(self.space)
        require_count("Search's trials", self.trials, 0)
        require_count("Search's batch", self.batch, 1)


@dataclass(frozen=True)
class Row:
    """A model with a search space of its own, in place of the study's. The budget stays equal."""

    model: Model
    space: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Study:
    """Named models on named datasets, tuned alike and compared on one metric."""

    datasets: Sequence[Dataset]
    models: Mapping[str, Model | Row]
    metric: str = "accuracy"
    search: Search | None = None
    seeds: int = 5
    baseline: str | None = None

    def __post_init__(self) -> None:
        self._check_datasets()
        if not isinstance(self.models, Mapping) or not self.models:
            raise InputError('Study\'s models must be a dict, such as {"CNN": Gele()}.')
        if not isinstance(self.search, Search | None):
            raise InputError(f"Study's search must be a Search, not {self.search!r}.")
        check_metric(self.metric)
        require_count("Study's seeds", self.seeds, 1)
        for name in self.models:
            self._check_row(name)
        if self.baseline is not None and self.baseline not in self.models:
            raise unknown("baseline", self.baseline, self.models)

    def _check_datasets(self) -> None:
        listed = isinstance(self.datasets, list | tuple) and len(self.datasets) > 0
        if not listed or not all(isinstance(dataset, Dataset) for dataset in self.datasets):
            raise InputError(
                'Study\'s datasets must be a list, such as [benchmark("ag_news")], '
                f"not {self.datasets!r}."
            )
        names = [dataset.name for dataset in self.datasets]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"Two datasets are named {name!r}; each needs its own name.")

    def _check_row(self, name: str) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A model's name must be text, not {name!r}.")
        model = model_of(self, name)
        if not isinstance(model, Model):
            raise InputError(f"Model {name!r} must be a model such as Gele(), not {model!r}.")
        if self.search is None and getattr(self.models[name], "space", None):
            raise InputError(f"{name!r} has a space, so the study needs search=Search(trials=N).")
        for setting, dimension in _declared_space(self, name).items():
            if setting not in model.settings():
                raise unknown("setting", setting, model.settings(), f"the search of {name!r}")
            for value in dimension.extremes():
                try:
                    varied = model.but(**{setting: value})
                except InputError as error:
                    raise InputError(
                        f"The search space of {name!r} goes too far: {error}"
                    ) from None
                if varied.source() != model.source():
                    raise InputError(
                        f"{setting!r} cannot be searched for {name!r}. Give each choice of "
                        "pretrained files a row of its own."
                    )


def model_of(study: Study, name: str) -> Model:
    row = study.models[name]
    return row.model if isinstance(row, Row) else row


def space_of(study: Study, name: str) -> Space:
    """A row's space, less the settings that would change nothing in its model."""
    declared, model = _declared_space(study, name), model_of(study, name)
    unused = model.unused_settings()
    for setting, dimension in declared.items():  # searching one setting can bring another into use
        for value in dimension.extremes():
            unused &= model.but(**{setting: value}).unused_settings()
    return {setting: dimension for setting, dimension in declared.items() if setting not in unused}


def _declared_space(study: Study, name: str) -> Space:
    row = study.models[name]
    if isinstance(row, Row) and row.space is not None:
        return read_space(row.space)
    own = model_of(study, name).own_space()
    return own or read_space(study.search.space if study.search else {})

"""What a researcher writes. All of it is checked here, before anything starts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

from gele_ray.common.errors import InputError, require_count, unknown
from gele_ray.data.dataset import Dataset
from gele_ray.models.contract import Model
from gele_ray.models.design import Design
from gele_ray.models.source.code import Code
from gele_ray.models.spaces import Space, read_space
from gele_ray.stats.factors import level_name, row_title
from gele_ray.stats.metrics import check_metric
from gele_ray.study.options import MAX_FOLDS, MAX_SEARCHES, check_margin
from gele_ray.study.shared_space import share_of

LOOP_ADVICE = (
    "If a loop made them, give each its own value as a default argument, as in "
    "`lambda text, n=n: ...`."
)


@dataclass(frozen=True)
class Search:
    """The settings to tune, as Ray Tune's primitives, and the budget that every cell gets.

    `batch` suggestions are asked for at a time. A larger batch keeps more workers busy on one
    cell, and gives TPE less to go on. With `prune`, a trial stops once it lags behind the median
    of its cell's earlier batches. `repeats` is the number of independent searches; from three on,
    verdicts cover luck in the search too.
    """

    space: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 12
    batch: int = 2
    prune: bool = False
    repeats: int = 1

    def __post_init__(self) -> None:
        read_space(self.space)
        require_count("Search's trials", self.trials, 0)
        require_count("Search's batch", self.batch, 1)
        require_count("Search's repeats", self.repeats, 1, MAX_SEARCHES)
        if not isinstance(self.prune, bool):
            raise InputError(f"Search's prune must be True or False, not {self.prune!r}.")


@dataclass(frozen=True)
class Row:
    """A model with a search space of its own, or with an ablation of the data.

    `space` takes the place of the study's; the budget stays equal. `preprocess` is a function from
    a text to a text, which the model sees in its place. `train_rows` trains on a stratified sample
    of that size, which varies with the seed.
    """

    model: Model
    space: Mapping[str, Any] | None = None
    preprocess: Callable[[str], str] | None = None
    train_rows: int | None = None

    def __post_init__(self) -> None:
        if self.train_rows is not None:
            require_count("A row's train_rows", self.train_rows, 2)
        if self.preprocess is not None and not callable(self.preprocess):
            raise InputError(f"A row's preprocess must be a function, not {self.preprocess!r:.80}.")

    @cached_property
    def ablated(self) -> Model:
        """The model with the row's ablations of the data."""
        if not (self.preprocess or self.train_rows) or not isinstance(self.model, Model):
            return self.model
        code = Code.of(self.preprocess) if self.preprocess else None
        return self.model.but(preprocess_code=code, train_rows_limit=self.train_rows)


@dataclass(frozen=True, kw_only=True)
class Study:
    """Named models on named datasets, tuned alike and compared on one metric.

    Every model is compared with `baseline`, the first unless named; `comparisons`, pairs of a model
    and its baseline, take the place of that. `factors` names the settings that the models form a
    grid of, as a list or as a dict from a title to the setting; `family` counts as a setting.
    `folds` cross-validates. With a `margin`, in points, verdicts also say "no worse" or
    "equivalent".
    """

    datasets: Sequence[Dataset]
    models: Mapping[str, Model | Row]
    metric: str = "accuracy"
    search: Search | None = None
    seeds: int = 5
    baseline: str | None = None
    comparisons: Sequence[tuple[str, str]] | None = None
    factors: Sequence[str] | Mapping[str, str] = ()
    folds: int | None = None
    margin: float | None = None

    def __post_init__(self) -> None:
        self._check_datasets()
        if not isinstance(self.models, Mapping) or not self.models:
            raise InputError('Study\'s models must be a dict, such as {"CNN": Gele()}.')
        if not isinstance(self.search, Search | None):
            raise InputError(f"Study's search must be a Search, not {self.search!r}.")
        check_metric(self.metric)
        require_count("Study's seeds", self.seeds, 1)
        if self.folds is not None:
            require_count("Study's folds", self.folds, 2, MAX_FOLDS)
        if self.margin is not None:
            check_margin("Study's margin", self.margin)
        for name in self.models:
            self._check_row(name)
        if self.baseline is not None and self.baseline not in self.models:
            raise unknown("baseline", self.baseline, self.models)
        self._check_comparisons()
        self._check_functions_differ()
        grid_of(self)

    def _check_comparisons(self) -> None:
        seen = set()
        for pair in self.comparisons or ():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"A comparison must be a pair, (model, baseline), not {pair!r}.")
            for name in pair:
                if name not in self.models:
                    raise unknown("model", name, self.models, "a comparison")
            if frozenset(pair) in seen:
                raise InputError(f"{pair[0]!r} and {pair[1]!r} are compared twice. Keep one pair.")
            seen.add(frozenset(pair))

    def _check_functions_differ(self) -> None:
        """Functions that were made in a loop all see its variable's last value."""
        rows = {n: row for n, row in self.models.items() if isinstance(row, Row) and row.preprocess}
        for (name, row), (other_name, other) in combinations(rows.items(), 2):
            is_same = row.ablated == other.ablated and row.space == other.space
            if is_same and row.preprocess is not other.preprocess:
                raise InputError(
                    f"{name!r} and {other_name!r} have two preprocess functions that do the same. "
                    + LOOP_ADVICE
                )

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
                problem = unknown("setting", setting, model.settings(), f"the search of {name!r}")
                raise InputError(
                    f"{problem} Or give it a space of its own: Row(model, space={{...}})."
                )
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
    return row.ablated if isinstance(row, Row) else row


def comparisons_of(study: Study) -> list[tuple[str, str]]:
    if study.comparisons is not None:
        return [(model, baseline) for model, baseline in study.comparisons]
    baseline = study.baseline or next(iter(study.models))
    return [(model, baseline) for model in study.models if model != baseline]


def factors_of(study: Study) -> dict[str, str]:
    """Title -> setting."""
    if isinstance(study.factors, Mapping):
        return dict(study.factors)
    if isinstance(study.factors, str):
        raise InputError(f"Study's factors must be a list, such as [{study.factors!r}].")
    designed = [setting for design in _designs_of(study) for setting in design.factors]
    return {setting: setting for setting in study.factors or designed}


def _designs_of(study: Study) -> list[Design]:
    """The calls of `grid` and `leave_one_out` from which the study has two rows or more."""
    counts = Counter(model_of(study, name).from_design for name in study.models)
    return [design for design, rows in counts.items() if design and rows > 1]


def grid_of(study: Study) -> dict[str, dict[str, str]]:
    """The levels of each row that is in the grid, less those of factors that it does not use."""
    if study.factors:
        return _declared_grid(study)
    designs, grid = _designs_of(study), dict[str, dict[str, str]]()
    for name in study.models:
        if (design := model_of(study, name).from_design) and design in designs:
            levels = _levels(study, name, {setting: setting for setting in design.factors})
            if len(designs) > 1:  # a level that is no factor's, so that pairs stay within a design
                levels["(design)"] = str(designs.index(design))
            if levels not in grid.values():  # else it is a variant that differs in something else
                grid[name] = levels
    return grid


def _declared_grid(study: Study) -> dict[str, dict[str, str]]:
    """Every row that has all the study's factors is in it."""
    factors = factors_of(study)
    values = {name: _factor_values(model_of(study, name)) for name in study.models}
    known = [setting for settings in values.values() for setting in settings]
    for setting in factors.values():
        if setting not in known:
            raise unknown("setting", setting, known, "a factor")
    grid: dict[str, dict[str, str]] = {}
    for name in (name for name in values if set(factors.values()) <= values[name].keys()):
        levels = _levels(study, name, factors)
        if twins := [other for other in grid if grid[other] == levels]:
            raise InputError(
                f"{twins[0]!r} and {name!r} differ in none of the factors. Add the setting that "
                "tells them apart to the study's factors."
            )
        grid[name] = levels
    return grid


def _levels(study: Study, name: str, factors: dict[str, str]) -> dict[str, str]:
    if searched := set(factors.values()) & space_of(study, name).keys():
        raise InputError(f"{min(searched)!r} is a factor, so it cannot be searched for {name!r}.")
    model = model_of(study, name)
    values, unused = _factor_values(model), model.unused_settings()
    return {title: level_name(values[key]) for title, key in factors.items() if key not in unused}


def _factor_values(model: Model) -> dict[str, Any]:
    return {**model.data_settings(), **model.settings(), "family": model.family}


def titles_of(study: Study) -> dict[str, str]:
    """Each row's name, by the title that a report shows for it."""
    levels = grid_of(study)
    resolved = {name: model_of(study, name).resolved({}).settings() for name in levels}
    return {row_title(name, levels[name], [resolved[name]]): name for name in levels}


def space_of(study: Study, name: str) -> Space:
    """A row's space, less the settings that would change nothing in its model."""
    declared, model = _declared_space(study, name), model_of(study, name)
    unused = model.unused_settings()
    for setting, dimension in declared.items():  # searching one setting can bring another into use
        for value in dimension.extremes():
            unused &= model.but(**{setting: value}).unused_settings()
    return {setting: dimension for setting, dimension in declared.items() if setting not in unused}


def withheld_settings(study: Study, name: str) -> list[str]:
    """The settings whose range in the study's space does not apply to this row."""
    if name not in _sharing_rows(study):
        return []
    shared, declared = (
        read_space(study.search.space if study.search else {}),
        _declared_space(study, name),
    )
    return [setting for setting in shared if declared.get(setting) != shared[setting]]


def _sharing_rows(study: Study) -> list[str]:
    """The rows that have no space of their own."""
    return [
        name
        for name, row in study.models.items()
        if getattr(row, "space", None) is None
        and isinstance(model := model_of(study, name), Model)
        and model.default_space() is None
    ]


def _sharing_models(study: Study) -> list[Model]:
    return [model_of(study, name) for name in _sharing_rows(study)]


def _declared_space(study: Study, name: str) -> Space:
    row = study.models[name]
    if isinstance(row, Row) and row.space is not None:
        return read_space(row.space)
    model, shared = model_of(study, name), read_space(study.search.space if study.search else {})
    if (own := model.default_space()) is None:
        return share_of(shared, model, _sharing_models(study))
    if "class_weight" in shared and "class_weight" in model.settings():  # fair only if all have it
        return {**own, "class_weight": shared["class_weight"]}
    return own

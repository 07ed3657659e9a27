"""What a researcher writes. All of it is checked here, before anything starts."""

import pickle
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

from gele_ray.common.errors import InputError, require_count, unknown
from gele_ray.common.time_limit import latency_seconds
from gele_ray.data.corpus import Split
from gele_ray.data.dataset import Dataset
from gele_ray.models.contract import Model
from gele_ray.models.derived import Combination, Derived
from gele_ray.models.source.code import Code
from gele_ray.models.source.contents import Contents, pickled
from gele_ray.models.spaces import Space, read_space
from gele_ray.models.trees.model import Stack
from gele_ray.stats.function_metric import MetricFunction
from gele_ray.stats.metrics import check_metric
from gele_ray.study.designs import Levels, declared_grid, designed_grid, designs_of
from gele_ray.study.options import MAX_FOLDS, MAX_SEARCHES, check_margin
from gele_ray.study.plugins import check_callbacks, check_sampler, check_scheduler
from gele_ray.study.row import LOOP_ADVICE, Row, checked_space, declared_space, shares


@dataclass(frozen=True)
class Search:
    """The settings to tune, and the budget that each model gets on each dataset.

    Attributes:
        space: A dict from settings to `tune.choice`, `uniform`, `loguniform`, `quniform`,
            `randint`, `lograndint` or `qrandint`. A model searches only those that it uses.
        trials: How many combinations to try.
        batch: How many trials can run at once. More keeps more workers busy, and tells TPE less.
        prune: Stop a trial once it is behind the median of the earlier batches.
        repeats: How many independent searches; by default one, or three to confirm a difference.
        halving: Try networks on part of the rows first, and drop the poor trials and models.
            With "trials", no model is dropped.
        sampler: An Optuna sampler, in place of TPE.
        scheduler: A Ray Tune scheduler that stops trials, such as ASHA.
    """

    space: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 12
    batch: int = 2
    prune: bool = False
    repeats: int | None = None
    halving: bool | Literal["trials"] = False
    sampler: Any = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        read_space(self.space)
        require_count("Search's trials", self.trials, 0)
        require_count("Search's batch", self.batch, 1)
        if self.repeats is not None:
            require_count("Search's repeats", self.repeats, 1, MAX_SEARCHES)
        if not isinstance(self.prune, bool):
            raise InputError(f"Search's prune must be True or False, not {self.prune!r}.")
        if not isinstance(self.halving, bool) and self.halving != "trials":
            raise InputError(
                f"Search's halving must be True, False or 'trials', not {self.halving!r}."
            )
        if self.sampler is not None:
            check_sampler(self.sampler)
        if self.scheduler is not None:
            check_scheduler(self.scheduler)
            if self.prune:
                raise InputError("Search's prune and its scheduler both stop trials. Keep one.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets `run_study` send it to the driver, though its sampler may hold a lock."""
        return _unpickled_search, (pickled(vars(self), Contents(self.sampler)),)


def _unpickled_search(content: bytes) -> Search:
    return Search(**pickle.loads(content))


@dataclass(frozen=True, kw_only=True)
class Study:
    """Named models on named datasets, tuned alike and compared on one metric.

    Attributes:
        datasets: A list of datasets.
        models: A dict from names to models.
        metric: A name, or a `function(labels, predicted)` of which higher is better. By default
            it suits the data, as in `compare`.
        search: A `Search`. Without one, the settings stay as written.
        seeds: How often each model's best setting is trained. A verdict needs three.
        baseline: The model to test the others against; by default the first.
        comparisons: Pairs `(model, baseline)` to test instead.
        factors: The settings that the models form a grid of, as a list or as a dict from titles.
            `family` counts as one. `grid` and `leave_one_out` need none.
        folds: Cross-validate in so many folds.
        margin: Also test for "no worse" and "equivalent", within so many points.
        confirm: Give models that seem to differ the searches and seeds that a verdict needs.
        callbacks: Ray Tune's callbacks, which hear of every run that is trained.
        max_latency: Such as "5ms". Only a model that answers one text in that time is recommended.
        leader: A model that was chosen on other data, and is recommended whatever validation says.
    """

    datasets: Sequence[Dataset]
    models: Mapping[str, Model | Row | Derived]
    metric: str | MetricFunction | None = None
    search: Search | None = None
    seeds: int = 5
    baseline: str | None = None
    comparisons: Sequence[tuple[str, str]] | None = None
    factors: Sequence[str] | Mapping[str, str] = ()
    folds: int | None = None
    margin: float | None = None
    confirm: bool = True
    callbacks: Sequence[Any] = ()
    max_latency: str | float | None = None
    leader: str | None = None
    # A metric function with its copy. As a field it outlives `replace`, also in another process.
    _copied: tuple[object, Code] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._check_datasets()
        if not isinstance(self.models, Mapping) or not self.models:
            raise InputError('Study\'s models must be a dict, such as {"CNN": Gele()}.')
        if not isinstance(self.search, Search | None):
            raise InputError(f"Study's search must be a Search, not {self.search!r}.")
        self._check_metric()
        require_count("Study's seeds", self.seeds, 1)
        if self.folds is not None:
            require_count("Study's folds", self.folds, 2, MAX_FOLDS)
        if self.margin is not None:
            check_margin("Study's margin", self.margin)
        if not isinstance(self.confirm, bool):
            raise InputError(f"Study's confirm must be True or False, not {self.confirm!r}.")
        check_callbacks(self.callbacks)
        self._check_rows()
        if self.baseline is not None and self.baseline not in self.models:
            raise unknown("baseline", self.baseline, self.models)
        if self.leader is not None and self.leader not in self.models:
            raise unknown("leader", self.leader, self.models)
        latency_seconds(self.max_latency)
        self._check_comparisons()
        self._check_factors()

    @property
    def metric_code(self) -> Code | None:
        """A copy of the metric, if that is a function."""
        return self._copied[1] if self._copied and self._copied[0] is self.metric else None

    @cached_property
    def rows(self) -> dict[str, Row]:
        """The rows that are trained."""
        return {
            name: row if isinstance(row, Row) else Row(row)
            for name, row in self.models.items()
            if isinstance(row, Row | Model)
        }

    @property
    def derived(self) -> dict[str, Derived]:
        return {name: row for name, row in self.models.items() if isinstance(row, Derived)}

    def members_of(self, name: str) -> list[str]:
        """The trained rows whose scores this row is made of."""
        row = self.models[name]
        if not isinstance(row, Combination):
            return []
        usual = [name for name, other in self.rows.items() if not other.adapt]
        if isinstance(row, Stack):  # whose trees read the columns
            usual = [name for name in usual if not self.rows[name].model.reads_columns]
        return list(dict.fromkeys(row.rows or usual))

    @property
    def stacked_rows(self) -> set[str]:
        """The rows that give some `Stack` their out-of-fold scores."""
        stacks = (name for name, row in self.models.items() if isinstance(row, Stack))
        return {m for name in stacks for m in self.members_of(name) if self.rows[m].can_be_stacked}

    def needed_rows(self, names: Collection[str]) -> dict[str, Row]:
        """The trained rows that have these names, or are members of a row that has."""
        members = {m for name in self.derived if name in names for m in self.members_of(name)}
        return {name: row for name, row in self.rows.items() if name in names or name in members}

    @property
    def shared_space(self) -> Space:
        return read_space(self.search.space if self.search else {})

    @cached_property
    def spaces(self) -> dict[str, Space]:
        return {
            name: checked_space(name, row.ablated, self._declared_space(name))
            for name, row in self.rows.items()
        }

    def withheld_settings(self, name: str) -> list[str]:
        """The settings whose range in the study's space does not apply to this row."""
        shared = self.shared_space if shares(self.rows[name]) else {}
        declared = self._declared_space(name)
        return [setting for setting in shared if declared.get(setting) != shared[setting]]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each model that is compared, with its baseline."""
        if self.comparisons is not None:
            return [(model, baseline) for model, baseline in self.comparisons]
        baseline = self.baseline or next(iter(self.models))
        return [(model, baseline) for model in self.models if model != baseline]

    @property
    def factor_settings(self) -> dict[str, str]:
        """Each factor's setting, by its title."""
        if isinstance(self.factors, Mapping):
            return dict(self.factors)
        designed = [setting for design in designs_of(self.rows) for setting in design.factors]
        return {setting: setting for setting in self.factors or designed}

    @cached_property
    def grid(self) -> dict[str, Levels]:
        if self.factors:
            return declared_grid(self.rows, self.factor_settings)
        return designed_grid(self.rows)

    def _declared_space(self, name: str) -> Space:
        return declared_space(self.rows[name], self.shared_space, self.rows.values())

    def _check_metric(self) -> None:
        if self.metric is None or self.metric_code:
            return
        if not callable(self.metric):
            return check_metric(self.metric)
        try:
            object.__setattr__(self, "_copied", (self.metric, Code.of(self.metric)))
        except InputError as error:
            raise InputError(str(error).replace("in a model", "as a metric", 1)) from None

    def _check_rows(self) -> None:
        for name, row in self.models.items():
            if not isinstance(name, str) or not name.strip():
                raise InputError(f"A model's name must be text, not {name!r}.")
            if not isinstance(row, Model | Row | Derived):
                raise InputError(f"Model {name!r} must be a model such as Gele(), not {row!r}.")
            if self.search is None and isinstance(row, Row) and row.space:
                raise InputError(
                    f"{name!r} has a space, so the study needs search=Search(trials=N)."
                )
            for member in set(self.members_of(name)) - self.rows.keys():
                raise unknown("trained model", member, self.rows, f"the models of {name!r}")
            if isinstance(row, Stack):
                if not any(self.rows[member].can_be_stacked for member in self.members_of(name)):
                    raise InputError(
                        f"{name!r} needs a model on the text that is fitted in one step to all "
                        "training rows, such as NgramSvm() or Embeddings(). Add one."
                    )
            elif isinstance(row, Combination) and len(set(self.members_of(name))) < 2:
                raise InputError(f"{name!r} needs two or more trained models to combine.")
        # Functions that were made in a loop all see its variable's last value.
        rows = {name: row for name, row in self.rows.items() if row.preprocess}
        for (name, row), (other_name, other) in combinations(rows.items(), 2):
            is_same = row.ablated == other.ablated and row == replace(
                other, preprocess=row.preprocess
            )
            if is_same and row.preprocess is not other.preprocess:
                raise InputError(
                    f"{name!r} and {other_name!r} have two preprocess functions that do the same. "
                    + LOOP_ADVICE
                )

    def _check_factors(self) -> None:
        if isinstance(self.factors, str):
            raise InputError(f"Study's factors must be a list, such as [{self.factors!r}].")
        for name, space in self.spaces.items():
            factors = {self.factor_settings.get(title) for title in self.grid.get(name, ())}
            if searched := [setting for setting in space if setting in factors]:
                raise InputError(
                    f"{searched[0]!r} is a factor, so it cannot be searched for {name!r}."
                )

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


def default_metric(train_splits: Collection[Split]) -> str:
    """Returns the one metric that suits all these datasets, as a study has only one."""
    own = {train.task.default_metric(train.labels.values()) for train in train_splits}
    if own == {"kappa"}:
        return "kappa"
    return next((metric for metric in ("macro_f1", "micro_f1") if metric in own), "accuracy")

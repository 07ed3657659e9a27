"""What determines a cell's jobs: its model, data, search space and budget."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus
from gele_ray.features.featurizer import Featurizer
from gele_ray.models.contract import Model
from gele_ray.models.spaces import Space, describe, settings_in_words, size
from gele_ray.store.index import (
    SEEDS_PER_SEARCH,
    BudgetEntry,
    CellKey,
    Confirmation,
    Params,
)
from gele_ray.training.job import Adaptation, Job, StoppingRule, TrainingRows

MAX_FEATURIZERS = 16


@dataclass(frozen=True)
class Budget:
    trials: int
    batch: int
    seeds: int
    prune: bool = False
    searches: int = 1
    halving: bool | Literal["trials"] = False

    def searches_for(self, is_deterministic: bool, space: Space) -> int:
        """Returns the searches to run: one, where every search would end in the same run."""
        is_fixed = is_deterministic and (not self.trials or size(space) <= self.trials)
        return 1 if is_fixed else self.searches


@dataclass(frozen=True, kw_only=True)
class CellSpec:
    """The model, data, search space and budget that determine a cell's jobs."""

    key: CellKey
    model: Model  # as written
    defaults: dict[str, Any]  # the dataset's
    space: Space
    corpus: Corpus
    metric: str
    budget: Budget
    rows: TrainingRows = field(default_factory=TrainingRows)
    adaptation: Adaptation | None = None  # of its final runs; its search is the plain row's
    max_epochs: int | None = None
    keep_weights: str = "first"
    checkpoint_seconds: float | None = None
    rungs: tuple[int, ...] = ()  # with halving, the training rows of each
    competes: bool = False  # whether halving may drop it
    can_refit: bool = False  # whether it is trained again with the validation rows, if it leads
    confirmation: Confirmation = field(default_factory=Confirmation)

    @property
    def seeds(self) -> int:
        return self.budget.seeds + self.confirmation.added_seeds

    @property
    def budget_entry(self) -> BudgetEntry:
        return BudgetEntry(self.budget.trials if self.space else 0, self.budget.seeds)

    @property
    def deterministic(self) -> bool:
        return self.rows.repeats_exactly(self.model)

    @property
    def search_seed(self) -> int:
        """The trials' seed. A deterministic model keeps one, so its searches share their runs."""
        return 0 if self.deterministic else self.key.search * SEEDS_PER_SEARCH

    def with_params(self, params: Params) -> Model:
        defaults = {**self.defaults, "classes": list(self.corpus.splits["train"].labels)}
        return capped(self.model.but(**params).resolved(defaults), self.max_epochs)

    def rows_at(self, rung: int) -> TrainingRows:
        """What a search run trains on, in the rung with this number, from 0."""
        if self.rungs and self.rungs[rung] < self.rows.count(self.corpus.splits):
            return TrainingRows(limit=self.rungs[rung])
        return self.rows

    def search_job(
        self, params: Params, trial: int = 0, floor: tuple[float, ...] = (), rung: int = 0
    ) -> Job:
        on_rung = f", rung {rung + 1}" if self.rungs else ""
        settings = f" ({settings_in_words(params)})" if params else ""
        return Job(
            model=self.with_params(params),
            stage="search",
            seed=self.search_seed,
            metric=self.metric,
            splits={name: self.corpus.splits[name] for name in ("train", "validation")},
            rows=self.rows_at(rung),
            stop=StoppingRule(floor),
            title=f"{self.key.title}{on_rung}, trial {trial}{settings}",
            checkpoint_seconds=self.checkpoint_seconds,
        )

    def final_job(self, params: Params, number: int) -> Job:
        """Returns the job of the cell's seed with this number, from 1."""
        seed, is_first = self.search_seed + number, number == 1 and not self.key.fold
        return Job(
            model=self.with_params(params),
            stage="final",
            seed=seed,
            metric=self.metric,
            splits=self.corpus.splits,
            rows=self.rows,
            adaptation=self.adaptation,
            title=f"{self.key.title}, seed {seed}",
            keep_weights=self.keep_weights == "all" or (self.keep_weights == "first" and is_first),
            checkpoint_seconds=self.checkpoint_seconds,
        )

    def featurizers(self) -> set[Featurizer]:
        """Returns every featurizer that a trial may need, over all values of searched settings."""
        searched = self.space if self.budget.trials else {}
        space = {name: searched[name] for name in self.model.feature_settings if name in searched}
        too_many = [name for name, dimension in space.items() if dimension.size() > MAX_FEATURIZERS]
        values = [
            dimension.extremes() if name in too_many else dimension.points()
            for name, dimension in space.items()
        ]
        points = [dict(zip(space, point, strict=True)) for point in product(*values)]
        found = [self.with_params(point).text_featurizer() for point in points]
        varies_widely = any(
            self.with_params({**point, name: space[name].extremes()[0]}).text_featurizer()
            != featurizer
            for name in too_many
            for point, featurizer in zip(points, found, strict=True)
        )
        if varies_widely or len(set(found)) > MAX_FEATURIZERS:
            raise InputError(
                f"Searching {', '.join(space)} for {self.key.model!r} would compute the features "
                f"of every text over {MAX_FEATURIZERS} times. Use a tune.choice of a few values."
            )
        return set(found)

    def search_key(self) -> str:
        """Returns a key that is equal for searches with the same trials, whatever their budgets."""
        extras = filter(None, [self.budget.prune and "pruned", self.key.search])
        adapted = [self.final_job({}, 1).run_id] if self.adaptation else []
        return digest(
            self.search_job({}).run_id, describe(self.space), self.budget.batch, *extras, *adapted
        )


def with_validation_rows(job: Job) -> Job:
    """Returns the job that trains on validation too. Its score there means nothing."""
    rows = TrainingRows(("train", "validation"))
    return replace(job, rows=rows, title=f"{job.title}, with validation", keep_weights=False)


def capped(model: Model, max_epochs: int | None) -> Model:
    epochs = model.settings().get("max_epochs")
    return model.but(max_epochs=min(epochs, max_epochs)) if epochs and max_epochs else model

"""What determines a cell's jobs: its model, data, search space and budget."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus, Split
from gele_ray.data.dataset import Dataset
from gele_ray.features.featurizer import Featurizer
from gele_ray.models.contract import AdaptsToData, LearnsNothing, Model
from gele_ray.models.spaces import Space, describe, settings_in_words
from gele_ray.models.training_set import INNER_FOLDS
from gele_ray.schedule.cost import flops
from gele_ray.schedule.scope import Budget, Plugin, Scope
from gele_ray.stats.metrics import AnyMetric, metric_of
from gele_ray.store.index import (
    SEEDS_PER_SEARCH,
    BudgetEntry,
    CellKey,
    Confirmation,
    Params,
)
from gele_ray.study.row import Row
from gele_ray.task.tasks import check_weighted_labels
from gele_ray.training.job import Adaptation, Job, StoppingRule, TrainingRows

MAX_FEATURIZERS = 16
TIMED_CHECKPOINT_SECONDS = 15  # a pause loses the work since a run's last checkpoint
MOST_REFIT_FLOPS = 60 * flops.CORE_FLOPS  # counted and not timed, so that every machine agrees
RUNG_FACTOR = 3  # a rung has so many times the rows of the one below, and that share of its trials
LEAST_RUNG_ROWS, LEAST_RUNG_ROWS_PER_CLASS = 200, 4  # fewer say too little about the whole split


@dataclass(frozen=True, kw_only=True)
class CellSpec:
    """The model, data, search space and budget that determine a cell's jobs."""

    key: CellKey
    model: Model  # as written
    defaults: dict[str, Any]  # the dataset's
    space: Space
    corpus: Corpus
    metric: AnyMetric
    budget: Budget
    rows: TrainingRows = field(default_factory=TrainingRows)
    adaptation: Adaptation | None = None  # of its final runs; its search is the plain row's
    max_epochs: int | None = None
    keep_weights: str = "first"
    checkpoint_seconds: float | None = None
    rungs: tuple[int, ...] = ()  # with halving, the training rows of each
    competes: bool = False  # whether halving may drop it
    can_refit: bool = False  # whether it is trained again with the validation rows, if it leads
    is_stacked: bool = False  # whether its final runs give a `Stack` out-of-fold scores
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

    @property
    def scheduler(self) -> Plugin | None:
        """The study's, unless the model is fitted in one step, which leaves nothing to stop."""
        has_checks = self.budget.scheduler and not self.with_params({}).schedule().is_one_step
        return self.budget.scheduler if has_checks else None

    def with_params(self, params: Params) -> Model:
        defaults = {**self.defaults, "classes": list(self.corpus.splits["train"].labels)}
        return capped(self.model.but(**params).resolved(defaults), self.max_epochs)

    def rows_at(self, rung: int) -> TrainingRows:
        """What a search run trains on, in the rung with this number, from 0."""
        if self.rungs and self.rungs[rung] < self.rows.count(self.corpus.splits):
            return TrainingRows(limit=self.rungs[rung])
        return self.rows

    @property
    def final_rows(self) -> int:
        """The rows of a final run, over all its fits."""
        return self.rows.count(self.corpus.splits) * (INNER_FOLDS if self.is_stacked else 1)

    def search_job(
        self, params: Params, trial: int = 0, stop: StoppingRule | None = None, rung: int = 0
    ) -> Job:
        on_rung = f", round {rung + 1}" if self.rungs else ""
        settings = f" ({settings_in_words(params)})" if params else ""
        return Job(
            model=self.with_params(params),
            stage="search",
            seed=self.search_seed,
            metric=self.metric,
            splits={name: self.corpus.splits[name] for name in ("train", "validation")},
            rows=self.rows_at(rung),
            stop=stop or StoppingRule(),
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
            out_of_fold=self.is_stacked,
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
        adapted = [self.final_job({}, 1).run_id] if self.adaptation else []
        return digest(*self._search_parts(), *adapted)

    def trials_rule(self, floor: tuple[float, ...]) -> StoppingRule:
        """An adapted row has the plain row's, so that they share their trials."""
        search = digest(*self._search_parts()) if self.scheduler else None
        return StoppingRule(floor, scheduled_in=search)

    def _search_parts(self) -> list[Any]:
        plugins = [plugin and plugin.key for plugin in (self.budget.sampler, self.scheduler)]
        extras = filter(None, [self.budget.prune and "pruned", self.key.search, *plugins])
        return [self.search_job({}).run_id, describe(self.space), self.budget.batch, *extras]


def fold_specs(
    scope: Scope, name: str, model: Model, dataset: Dataset, corpus: Corpus, metric: AnyMetric
) -> list[CellSpec]:
    """Returns a row's first search in each fold. `model` is the row's, with its files located."""
    row, train, title = scope.rows[name], corpus.splits["train"], f"{name} on {dataset.name}"
    rows, classes = row.training_rows.within(train.rows), len(train.labels)
    if train.task.classes_compete and rows < classes:
        raise InputError(
            f"{name} trains on {row.train_rows} rows, fewer than the {classes:,} classes of "
            f"{dataset.name}."
        )
    searched = scope.study.spaces[name].get("class_weight")
    labels = {label: None for split in corpus.splits.values() for label in split.labels}
    for value in searched.extremes() if searched else [getattr(model, "class_weight", None)]:
        check_weighted_labels(value, labels, title)
    can_refit = _can_refit(row, _for_data(model, train, title), corpus)
    # A promise is about the model that was tested, and a leader is fixed where validation is tiny.
    can_refit &= not (metric_of(metric).promises or scope.study.leader)
    return [
        CellSpec(
            key=CellKey(dataset.name, name, fold),
            model=_for_data(model, part.splits["train"], title),
            defaults=dataset.defaults(),
            space=scope.study.spaces[name],
            corpus=part,
            metric=metric,
            budget=scope.budget,
            rows=row.training_rows,
            adaptation=_adaptation(row, corpus, title),
            max_epochs=scope.options.max_epochs,
            keep_weights=scope.options.keep_weights,
            checkpoint_seconds=TIMED_CHECKPOINT_SECONDS if scope.options.time else None,
            rungs=rung_rows(rows, classes) if scope.climbs(name) else (),
            can_refit=can_refit,
            is_stacked=name in scope.study.stacked_rows,
        )
        for fold, part in corpus.by_fold().items()
    ]


def capped(model: Model, max_epochs: int | None) -> Model:
    epochs = model.settings().get(name := model.epochs_setting)
    return model.but(**{name: min(epochs, max_epochs)}) if epochs and max_epochs else model


def rung_rows(rows: int, classes: int) -> tuple[int, ...]:
    """The training rows of each rung below the final runs. A small split has one, with all."""
    least = max(LEAST_RUNG_ROWS, LEAST_RUNG_ROWS_PER_CLASS * classes)
    sizes = rows // RUNG_FACTOR**2, rows // RUNG_FACTOR
    return tuple(size for size in sizes if size >= least) or (rows,)


def promoted_count(trials: int) -> int:
    return max(math.ceil(trials / RUNG_FACTOR), 1)


def runs_by_rung(trials: int, rungs: int, competes: bool) -> list[int]:
    """Counts a cell's search runs. A lone setting is only run to be compared with other rows."""
    counts = [max(trials, 1) if competes and rungs else trials]
    while len(counts) < rungs and (competes or promoted_count(counts[-1]) > 1):
        counts.append(promoted_count(counts[-1]))
    return counts


def _can_refit(row: Row, model: Model, corpus: Corpus) -> bool:
    """Whether training with the validation rows too takes one core seconds, and leaves the row what
    it is. A network needs those rows to choose its best check, and an adapted row for its shift."""
    if not row.is_one_step or row.model.gpu_share:
        return False
    if row.train_rows or row.adapt or isinstance(row.model, LearnsNothing):
        return False
    train = corpus.splits["train"]
    size = train.rows + corpus.splits["validation"].rows, train.mean_words, len(train.labels)
    return flops.training_flops(model.resolved({}), *size) <= MOST_REFIT_FLOPS


def _adaptation(row: Row, corpus: Corpus, title: str) -> Adaptation | None:
    if row.adapt is None:
        return None
    if corpus.unlabelled is None:
        raise InputError(
            f"{title} has no texts to adapt to. Give --unlabelled FILE or --cross FILE; in a study "
            "file, labelled_texts takes unlabelled= and cross=."
        )
    if not corpus.splits["train"].task.classes_compete:
        raise InputError(f"There can be no {title}: adapting needs one class for each text.")
    return Adaptation(row.adapt, corpus.unlabelled.texts)


def _for_data(model: Model, train: Split, title: str) -> Model:
    try:
        model = model.for_inputs(train.inputs)
        return model.for_data(train) if isinstance(model, AdaptsToData) else model
    except InputError as error:
        raise InputError(f"There can be no {title}: {error}. Leave that model out.") from None

"""A stored study: its rows and data, the final runs that count, and their scores."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from gele_ray.common.errors import InputError, unknown
from gele_ray.data.corpus import Split
from gele_ray.models.derived import NO_CLASS, Exported, RowKind
from gele_ray.results.cached import cached_method
from gele_ray.results.pooling import Pooled, StoredRun, pool
from gele_ray.results.score import Score
from gele_ray.stats.function_metric import Computed, MetricFunction
from gele_ray.stats.metrics import Metric, check_metric, metric_of
from gele_ray.stats.support import support_warnings
from gele_ray.store.examples import SCHEMA as EXAMPLES_SCHEMA
from gele_ray.store.examples import read_examples
from gele_ray.store.files import DamagedError
from gele_ray.store.folder import Folder
from gele_ray.store.index import CellEntry, CellKey, SpeedEntry, StudyIndex
from gele_ray.store.metric_values import read_metric_values
from gele_ray.store.migrations.macro_f1 import corrected_checks
from gele_ray.store.run_table import read_run_table
from gele_ray.store.runs import EPOCHS, PREDICTIONS, Run, Runs
from gele_ray.store.studies import read_study, study_names
from gele_ray.training.own_metric import function_metric

Place = tuple[str, str]  # dataset, model
_FOLD = pl.col("fold").fill_null(0)


@dataclass(frozen=True, eq=False)
class StudyResults:
    """A study as it was stored when it was read. Its scores are by its `metric`."""

    folder: Folder
    name: str  # of its folder, scale included
    index: StudyIndex  # study.json
    runs: pl.DataFrame  # runs.parquet
    rescored_by: str | None = None  # a metric that takes the place of the study's
    # Where the metric is a function: metric.parquet, and only in a sweep the function itself.
    computed: Computed = field(default_factory=dict)
    function: MetricFunction | None = None

    @classmethod
    def read(cls, folder: Folder, name: str) -> Self:
        index = read_study(folder, name)
        if index is None:
            raise unknown("study", name, study_names(folder), folder.shown)
        runs = pl.DataFrame(read_run_table(folder, name, index))
        # A running sweep may have written one of the two files again between our reads.
        keys = runs.select(CellKey._fields)
        known = pl.DataFrame(list(index.current_cells()), keys.schema, orient="row")
        kept = runs.join(known, known.columns, "semi", nulls_equal=True, maintain_order="left")
        return cls(folder, name, index, kept, computed=read_metric_values(folder, name, index))

    def rescored(self, metric: str | None) -> "StudyResults":
        """Returns the same runs, scored by another metric from their stored predictions."""
        if metric is None or metric == self.index.metric:
            return self
        check_metric(metric)
        if metric_of(metric).amounts:
            raise InputError(
                f"{metric} decides a model's answers, so stored runs cannot be scored by it. Give "
                "it to the study."
            )
        if metric_of(metric).needs_scores and (imported := self.of_kind("imported")):
            raise InputError(f"{metric} needs class scores, which {imported[0]} lacks.")
        for dataset in self.datasets:
            self.index.datasets[dataset].task.check_metric(metric, self.classes(dataset), dataset)
        return replace(self, rescored_by=metric)

    # What the index says of the rows and the data

    @property
    def metric(self) -> str:
        return self.rescored_by or self.index.metric

    @property
    def metric_title(self) -> str:
        return metric_of(self.metric).title

    @property
    def metric_heading(self) -> str:
        return metric_of(self.metric).heading

    @cached_method
    def metric_on(self, dataset: str) -> Metric:
        """Returns what scores answers on the dataset, where `metric` is only its name."""
        about = self.index.datasets[dataset]
        if self.rescored_by or not (code := self.index.metric_code):
            return about.task.metric(self.metric)
        return function_metric(self.metric, code, about.corpus, self.function, self.computed)

    @property
    def models(self) -> list[str]:
        return list(self.index.models)

    def of_kind(self, kind: RowKind) -> list[str]:
        return [name for name, row in self.index.models.items() if row.kind == kind]

    @property
    def exports(self) -> list[str]:
        """The rows that are models exported earlier."""
        return [name for name, row in self.index.models.items() if row.family == Exported.family]

    @property
    def datasets(self) -> list[str]:
        """The datasets that have at least one cell."""
        used = {key.dataset for key in self.cells}
        return [name for name in self.index.datasets if name in used]

    def title(self, dataset: str) -> str:
        return self.index.datasets[dataset].title

    def where(self, dataset: str) -> str:
        """Returns " on" and the dataset's title, or nothing if the study has no other."""
        return f" on {self.title(dataset)}" if len(self.datasets) > 1 else ""

    def folds(self, dataset: str) -> int:
        """Counts the folds; 0 without cross-validation."""
        return len(self.index.datasets[dataset].folds)

    def test_splits(self, dataset: str) -> list[str]:
        splits = self.index.datasets[dataset].splits if dataset in self.index.datasets else {}
        return [name for name in splits if name not in ("train", "validation")]

    def classes(self, dataset: str) -> list[str]:
        """Lists all that a label or a prediction can be."""
        about = self.index.datasets[dataset]
        known = set[str]().union(
            *about.labels.values(), *(fold["train"].labels for fold in about.folds)
        )
        return [*about.task.in_order(known), *([NO_CLASS] if self.of_kind("imported") else [])]

    def support_warnings(self, dataset: str) -> list[str]:
        return support_warnings(self.index.datasets[dataset].labels)

    def examples(self, dataset: str) -> pl.DataFrame:
        """Reads what is stored of the test examples: split, example, text, group and words."""
        rows = read_examples(self.folder, self.name, dataset)
        return pl.DataFrame(EXAMPLES_SCHEMA.empty_table() if rows is None else rows)

    @cached_property
    def cells(self) -> dict[CellKey, CellEntry]:
        return self.index.current_cells()

    @cached_property
    def cells_by_place(self) -> dict[Place, list[CellEntry]]:
        """Each model's cells on each dataset: one for every fold of every search."""
        found: dict[Place, list[CellEntry]] = {}
        for cell in sorted(self.cells.values(), key=lambda cell: (cell.search, cell.fold or 0)):
            found.setdefault((cell.dataset, cell.model), []).append(cell)
        return found

    def cell(self, dataset: str, model: str) -> CellEntry | None:
        """Returns the cell of the first fold and search."""
        return next(iter(self.cells_by_place.get((dataset, model), [])), None)

    def members_with_validation(self, dataset: str, model: str) -> list[str]:
        """Of a blend that an earlier release stored: its members that trained on validation."""
        cells = self.cells_by_place.get((dataset, model), [])
        return list(dict.fromkeys(name for cell in cells for name in cell.members_with_validation))

    def with_more_rows(self, dataset: str, models: Collection[str]) -> list[str]:
        """Those of the models that trained on more rows than another of them. What a row from
        elsewhere was trained on is not the study's to hold equal."""
        more = [model for model in models if self.members_with_validation(dataset, model)]
        return more if set(models) - {*more, *self.of_kind("imported")} else []

    def speed(self, dataset: str, model: str) -> SpeedEntry | None:
        cell = self.cell(dataset, model)
        return cell.speed if cell else None

    def speeds(self, dataset: str) -> dict[str, SpeedEntry]:
        """Returns the speed and size of each model that has a score and was timed."""
        return {m: speed for m in self.scored(dataset) if (speed := self.speed(dataset, m))}

    # The final runs that count in the scores, and their files

    @cached_method
    def finals(self, dataset: str, model: str) -> pl.DataFrame:
        """Returns the final runs of the seeds that have a score in every fold.

        A run that diverged is scored as the commonest class, on the labels of one that did not.
        """
        runs = self._finals.get((dataset, model), self.runs.clear())
        labelled_folds = [fold for name, fold in self._finished_runs if name == dataset]
        diverged = (pl.col("status") == "diverged") & _FOLD.is_in(labelled_folds)
        scored = runs.filter((pl.col("status") == "done") | diverged)
        folds = self.folds(dataset) if len(scored) else 0
        return scored.filter(pl.len().over("seed") == folds) if folds else scored

    @cached_property
    def _finals(self) -> dict[Any, pl.DataFrame]:
        finals = self.runs.filter(stage="final").sort("seed", "fold")
        return finals.partition_by("dataset", "model", as_dict=True)

    @cached_property
    def _finished_runs(self) -> dict[tuple[str, int], str]:
        """The path of one final run that was trained to its end, for each dataset and fold."""
        is_trained = pl.col("model").is_in(self.of_kind("trained"))
        done = self.runs.filter(is_trained, stage="final", status="done")
        rows = done.select("dataset", _FOLD, "path").rows()
        return {(dataset, fold): path for dataset, fold, path in rows}

    def searches(self, dataset: str, model: str) -> int:
        """Counts the model's searches that have a score."""
        return self.finals(dataset, model)["search"].n_unique()

    def scored(self, dataset: str) -> list[str]:
        """Lists the models that have a score."""
        return [model for model in self.models if len(self.finals(dataset, model))]

    def trained(self, dataset: str) -> list[str]:
        """Lists the models that have a score and were trained here."""
        return [model for model in self.scored(dataset) if model in self.of_kind("trained")]

    @property
    def scored_datasets(self) -> list[str]:
        return [dataset for dataset in self.datasets if self.scored(dataset)]

    @property
    def trained_places(self) -> list[Place]:
        return [(dataset, model) for dataset in self.datasets for model in self.trained(dataset)]

    def settings(self, dataset: str, model: str) -> dict[str, Any]:
        """Returns all the settings of the model's first final run."""
        return dict(json.loads(self.finals(dataset, model)["settings"][0]))

    def detail(self, dataset: str, model: str, name: str) -> float | None:
        """Returns the mean over seeds of one of the runs' `details`."""
        done = self.finals(dataset, model).filter(status="done")
        found = [json.loads(text).get(name) for text in done["details"]]
        return fmean(found) if found and None not in found else None

    def seconds(self, dataset: str, model: str) -> float:
        """Returns a final run's mean time, including the time that its cached features took."""
        features = self.detail(dataset, model, "feature_seconds") or 0
        return fmean(self.finals(dataset, model)["seconds"]) + features

    @cached_method
    def attempt(self, path: str) -> Run:
        return Runs(self.folder).attempt(path)

    def table(self, run: Run, name: str, columns: list[str] | None = None) -> pa.Table:
        """Reads one of a run's Parquet files, checked against its checksum."""
        return Runs(self.folder).table(run, name, columns)

    def files(
        self, dataset: str, model: str, name: str, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yields the named Parquet file of each final run."""
        about, finals = self.index.datasets[dataset], self.finals(dataset, model)
        for path, status, fold in finals.select("path", "status", _FOLD).rows():
            if status == "diverged":
                path = self._finished_runs[dataset, fold]
            with advising_a_sweep():
                table = self.table(run := self.attempt(path), name, columns)
            if status == "diverged":  # it has no checks to show, and no predictions of its own
                train = (about.folds or [about.splits])[fold]["train"]
                table = table.slice(0, 0) if name == EPOCHS else _with_commonest_class(table, train)
            yield corrected_checks(table, run, about) if name == EPOCHS else table

    def pooled(self, dataset: str, model: str, splits: list[str]) -> dict[str, Pooled]:
        """Reads the model's predictions on these splits; empty if it has no score."""
        columns = (
            None
            if metric_of(self.metric).needs_scores
            else ["split", "example", "label", "predicted"]
        )
        about, finals = self.index.datasets[dataset], self.finals(dataset, model)
        trained_on = [list(fold["train"].labels) for fold in about.folds or [about.splits]]
        tables = self.files(dataset, model, PREDICTIONS, columns)
        runs = (
            StoredRun(seed, trained_on[fold or 0], table)
            for (seed, fold), table in zip(finals["seed", "fold"].rows(), tables, strict=True)
        )
        return pool(runs, splits, self.classes(dataset))

    # The scores

    @cached_method
    def seed_scores(self, dataset: str, model: str) -> pl.DataFrame:
        """Returns a row for each seed: its `search`, and each `<split>_score` over all folds."""
        finals = self.finals(dataset, model)
        has_diverged = "diverged" in finals["status"]
        if finals.is_empty() or not (self.rescored_by or self.folds(dataset) or has_diverged):
            return finals
        splits = ["validation", *self.test_splits(dataset)]
        scores = (
            pl.Series(
                f"{split}_score", pooled.predictions.replicate_scores(self.metric_on(dataset))
            )
            for split, pooled in self.pooled(dataset, model, splits).items()
        )
        seeds = finals.select("seed", "search").unique(maintain_order=True)
        blank = {f"{split}_score": pl.lit(None, pl.Float64) for split in splits}
        return seeds.with_columns(**blank).with_columns(scores)

    @cached_method
    def score(self, dataset: str, model: str, split: str = "test") -> Score | None:
        """Returns the study's metric on a split; None if the cell has no final run."""
        return self._over_seeds(dataset, model, 100 * pl.col(f"{split}_score"))

    def mean(self, dataset: str, model: str, split: str = "test") -> float | None:
        """Returns that score's mean over the seeds, in points."""
        score = self.score(dataset, model, split)
        return score.mean if score else None

    def drop(self, dataset: str, model: str, split: str = "cross") -> Score | None:
        """Returns Drop: the percentage of the test score lost on another domain, seed by seed."""
        test, cross = pl.col("test_score"), pl.col(f"{split}_score")
        size = test.abs() if metric_of(self.metric).has_own_unit else test
        return self._over_seeds(dataset, model, pl.when(size > 0).then(100 * (test - cross) / size))

    def _over_seeds(self, dataset: str, model: str, per_seed: pl.Expr) -> Score | None:
        if (dataset, model) not in self._finals:
            return None
        values = self.seed_scores(dataset, model).select(per_seed.alias("value")).drop_nulls()
        if values.is_empty() and model in self.of_kind("imported"):  # its file lacks that split
            return None
        mean, spread = values.select(mean=pl.mean("value"), spread=pl.std("value")).row(0)
        if self.index.models[model].deterministic and self.searches(dataset, model) < 2:
            spread = None  # its seeds are one run
        planned = {cell.search: cell.seeds for cell in self.cells_by_place[dataset, model]}
        return Score(mean, spread, len(values), sum(planned.values()))

    @cached_method
    def leader(self, dataset: str) -> str | None:
        """Returns the best of all rows on validation, once any has a score there."""
        return self.best(dataset, self.models)

    def best(self, dataset: str, models: Iterable[str]) -> str | None:
        """Returns the first of them on validation that is fast enough, if any is. A leader that
        was chosen beforehand comes before all."""
        ranked = self.ranked(dataset, models)
        ranked = [model for model in ranked if self.is_fast_enough(dataset, model)] or ranked
        return self.index.leader if self.index.leader in ranked else next(iter(ranked), None)

    def is_fast_enough(self, dataset: str, model: str) -> bool:
        """Whether it is known to keep the study's limit of latency, or there is none."""
        limit, speed = self.index.max_latency, self.speed(dataset, model)
        return not limit or bool(speed and speed.latency and speed.latency <= limit)

    def ranked(self, dataset: str, models: Iterable[str]) -> list[str]:
        """Lists those of the models that have a score on validation, from the best to the worst.

        A tie goes to a row that trained on all the data, and then to the first.
        """
        means = {model: self.mean(dataset, model, "validation") for model in models}
        scored = {model: mean for model, mean in means.items() if mean is not None}
        return sorted(scored, key=lambda m: (-scored[m], bool(self.index.models[m].train_rows)))


@contextmanager
def advising_a_sweep() -> Iterator[None]:
    """Adds the remedy to the error for a damaged run."""
    try:
        yield
    except DamagedError as error:
        raise DamagedError(f"{error}. Run the sweep again to replace that run.") from None


def commonest_class(train: Split) -> str:
    """Of several that tie, it is the first."""
    return max(train.labels, key=train.labels.__getitem__)


def _with_commonest_class(predictions: pa.Table, train: Split) -> pa.Table:
    """Returns another run's predictions with that class as every answer, and the classes' shares
    of train as the scores."""
    name, shares = commonest_class(train), np.array(list(train.labels.values())) / train.rows
    constants = {"predicted": train.task.answer_of(name), "scores": shares.tolist()}
    for place, (column, kind) in enumerate((f.name, f.type) for f in predictions.schema):
        if column in constants:
            values = pa.repeat(pa.scalar(constants[column], kind), len(predictions))
            predictions = predictions.set_column(place, column, values)
    return predictions

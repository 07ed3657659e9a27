"""A stored study, read into polars."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import polars as pl
import pyarrow as pa

from gele_ray.common.errors import InputError, unknown
from gele_ray.models.answers import NO_CLASS
from gele_ray.results.commonest_class import with_commonest_class
from gele_ray.results.pooling import Pooled, StoredRun, pool
from gele_ray.results.score import Score
from gele_ray.stats.confounds import ResolvedRow, confounds
from gele_ray.stats.factors import row_title
from gele_ray.stats.metrics import check_metric, check_metric_applies, needs_scores
from gele_ray.stats.support import support_warnings
from gele_ray.store.examples import SCHEMA as EXAMPLES_SCHEMA
from gele_ray.store.examples import read_examples
from gele_ray.store.files import DamagedError, from_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.format_1 import splits_lacking_a_class
from gele_ray.store.index import CellEntry, CellKey, RowEntry, SpeedEntry, StudyIndex
from gele_ray.store.run_table import read_run_table
from gele_ray.store.runs import EPOCHS, PREDICTIONS, Runs
from gele_ray.store.studies import read_study, study_names

Place = tuple[str, str]  # dataset, model

_FOLD = pl.col("fold").fill_null(0)


@dataclass(frozen=True, eq=False)
class StudyResults:
    folder: Folder
    name: str  # of its folder, scale included
    index: StudyIndex  # study.json
    runs: pl.DataFrame  # runs.parquet
    rescored_by: str | None = None  # a metric that takes the place of the study's
    _seed_scores: dict[Place, pl.DataFrame] = field(default_factory=dict, init=False)

    @classmethod
    def read(cls, folder: Folder, name: str) -> "StudyResults":
        index = read_study(folder, name)
        if index is None:
            raise unknown("study", name, study_names(folder), folder.shown)
        runs = pl.DataFrame(read_run_table(folder, name, index))
        # A running sweep may have written one of the two files again between our reads.
        keys = runs.select(CellKey._fields)
        known = pl.DataFrame(list(index.current_cells()), keys.schema, orient="row")
        kept = runs.join(known, known.columns, "semi", nulls_equal=True, maintain_order="left")
        return cls(folder, name, index, kept)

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

    def searches(self, dataset: str, model: str) -> int:
        """Counts the model's searches that have a score."""
        return self.finals(dataset, model)["search"].n_unique()

    def folds(self, dataset: str) -> int:
        """Counts the folds; 0 without cross-validation."""
        return len(self.index.datasets[dataset].folds)

    @property
    def metric(self) -> str:
        return self.rescored_by or self.index.metric

    def rescored(self, metric: str | None) -> "StudyResults":
        """Returns the same runs, scored by another metric from their stored predictions."""
        if metric is None or metric == self.index.metric:
            return self
        check_metric(metric)
        if needs_scores(metric) and self.outside_models:
            raise InputError(f"{metric} needs class scores, which {self.outside_models[0]} lacks.")
        for dataset in self.datasets:
            multi_label = self.index.datasets[dataset].multi_label
            check_metric_applies(metric, self.classes(dataset), dataset, multi_label)
        return replace(self, rescored_by=metric)

    def classes(self, dataset: str) -> list[str]:
        """Lists all that a label or a prediction can be."""
        about = self.index.datasets[dataset]
        known = set[str]().union(
            *about.labels.values(), *(own["train"].labels for own in about.folds)
        )
        return [*sorted(known), *[NO_CLASS] * bool(self.outside_models)]

    @property
    def outside_models(self) -> list[str]:
        """The rows whose predictions were made elsewhere."""
        return [name for name, row in self.index.models.items() if row.outside]

    def trained(self, dataset: str) -> list[str]:
        """Lists the models that have a score and were trained here."""
        return [model for model in self.scored(dataset) if not self.index.models[model].outside]

    def speed(self, dataset: str, model: str) -> SpeedEntry | None:
        cell = self.cell(dataset, model)
        return cell.speed if cell else None

    @property
    def models(self) -> list[str]:
        return list(self.index.models)

    @cached_property
    def row_titles(self) -> dict[str, str]:
        """What a report calls each row, by its name."""
        titles = {name: name for name in self.models}
        for name, levels in self.index.factors.levels.items():
            title = row_title(name, levels, self._trained_settings(name).values())
            titles[name] = name if title in titles.values() else title
        return titles

    def named(self, given: str) -> str:
        """Returns the name of the row that has this name or title."""
        names = {title: name for name, title in self.row_titles.items()}
        if given not in self.models and given not in names:
            raise unknown("model", given, self.models)
        return given if given in self.models else names[given]

    def titled(self) -> "StudyResults":
        """Returns the results with each row's name replaced by its display title."""
        titles, index = self.row_titles, self.index
        levels = {titles[name]: own for name, own in index.factors.levels.items()}
        titled = replace(
            index,
            models={titles[name]: row for name, row in index.models.items()},
            comparisons=[
                (titles[model], titles[baseline]) for model, baseline in index.comparisons
            ],
            factors=replace(index.factors, levels=levels),
            cells=[replace(cell, model=titles[cell.model]) for cell in index.cells],
            unfinished=[replace(cell, model=titles[cell.model]) for cell in index.unfinished],
        )
        runs = self.runs.with_columns(pl.col("model").replace(titles))
        return replace(self, index=titled, runs=runs)

    def _trained_settings(self, model: str) -> dict[str, dict[str, Any]]:
        """Returns the model's final settings on each dataset where it has a score."""
        finals = {dataset: self.finals(dataset, model) for dataset in self.datasets}
        return {name: json.loads(own["settings"][0]) for name, own in finals.items() if len(own)}

    def confounds(self) -> list[str]:
        grid = self.index.factors
        trained = {name: self._trained_settings(name) for name in grid.levels}
        found = []
        for dataset in self.datasets:
            rows = {
                name: resolved_row(self.index.models[name], settings[dataset])
                for name, settings in trained.items()
                if dataset in settings
            }
            found += confounds(grid.levels, grid.names, rows)
        return list(dict.fromkeys(found))

    def support_warnings(self, dataset: str) -> list[str]:
        return support_warnings(self.index.datasets[dataset].labels)

    @property
    def datasets(self) -> list[str]:
        """The datasets that have at least one cell."""
        used = {key.dataset for key in self.cells}
        return [name for name in self.index.datasets if name in used]

    def title(self, dataset: str) -> str:
        return self.index.datasets[dataset].title

    def test_splits(self, dataset: str) -> list[str]:
        splits = self.index.datasets[dataset].splits if dataset in self.index.datasets else {}
        return [name for name in splits if name not in ("train", "validation")]

    @cached_property
    def _finals(self) -> dict[Any, pl.DataFrame]:
        finals = self.runs.filter(pl.col("stage") == "final")
        return finals.sort("seed", "fold").partition_by("dataset", "model", as_dict=True)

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
    def _finished_runs(self) -> dict[tuple[str, int], str]:
        """The path of one final run that was trained to its end, for each dataset and fold."""
        is_trained = ~pl.col("model").is_in(self.outside_models)
        done = self.runs.filter(is_trained, stage="final", status="done")
        return {
            (name, fold): path for name, fold, path in done.select("dataset", _FOLD, "path").rows()
        }

    def seed_scores(self, dataset: str, model: str) -> pl.DataFrame:
        """Returns a row for each seed: its `search`, and each `<split>_score` over all folds."""
        finals = self.finals(dataset, model)
        has_diverged = "diverged" in finals["status"]
        if finals.is_empty() or not (self.rescored_by or self.folds(dataset) or has_diverged):
            return finals
        if (dataset, model) not in self._seed_scores:
            splits = ["validation", *self.test_splits(dataset)]
            pooled = self.pooled(dataset, model, splits)
            scores = (
                pl.Series(f"{split}_score", own.predictions.linearised(self.metric)[0])
                for split, own in pooled.items()
            )
            seeds = finals.select("seed", "search").unique(maintain_order=True)
            blank = {f"{split}_score": pl.lit(None, pl.Float64) for split in splits}
            self._seed_scores[dataset, model] = seeds.with_columns(**blank).with_columns(scores)
        return self._seed_scores[dataset, model]

    def pooled(
        self, dataset: str, model: str, splits: list[str], with_scores: bool = False
    ) -> dict[str, Pooled]:
        """Reads the model's predictions on these splits; empty if it has no score."""
        with_scores |= needs_scores(self.metric)
        columns = ["split", "example", "label", "predicted", *["scores"] * with_scores]
        about, finals = self.index.datasets[dataset], self.finals(dataset, model)
        trained_on = [list(own["train"].labels) for own in about.folds or [about.splits]]
        tables = self.files(dataset, model, PREDICTIONS, columns)
        runs = (
            StoredRun(seed, trained_on[fold or 0], table)
            for (seed, fold), table in zip(finals["seed", "fold"].rows(), tables, strict=True)
        )
        return pool(runs, splits, self.classes(dataset))

    def examples(self, dataset: str) -> pl.DataFrame:
        """Reads what is stored of the test examples: split, example, text, group and words."""
        rows = read_examples(self.folder, self.name, dataset)
        return pl.DataFrame(EXAMPLES_SCHEMA.empty_table() if rows is None else rows)

    def scored(self, dataset: str) -> list[str]:
        """Lists the models that have a score."""
        return [model for model in self.models if len(self.finals(dataset, model))]

    def files(
        self, dataset: str, model: str, name: str, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yields the named Parquet file of each final run, checked against its checksum."""
        runs = Runs(self.folder)
        about = self.index.datasets[dataset]
        for path, status, fold in (
            self.finals(dataset, model).select("path", "status", _FOLD).rows()
        ):
            if status == "diverged":
                path = self._finished_runs[dataset, fold]
            try:
                table = from_parquet(runs.file(run := runs.attempt(path), name), columns)
            except DamagedError as error:
                raise DamagedError(f"{error}. Run the sweep again to replace that run.") from None
            if status == "diverged":  # it has no checks to show, and no predictions of its own
                train = (about.folds or [about.splits])[fold]["train"]
                table = table.slice(0, 0) if name == EPOCHS else with_commonest_class(table, train)
            lacking = splits_lacking_a_class(about)
            if name == EPOCHS and run.format == 1 and "validation" in lacking:
                column = table.column_names.index("validation_macro_f1")  # under the old definition
                table = table.set_column(column, table.field(column), pa.nulls(len(table), "f8"))
            yield table

    def seconds(self, dataset: str, model: str) -> float:
        """Returns a final run's mean time, including the time that its cached features took."""
        features = self.detail(dataset, model, "feature_seconds") or 0
        return fmean(self.finals(dataset, model)["seconds"]) + features

    def score(self, dataset: str, model: str, split: str = "test") -> Score | None:
        """Returns the study's metric on a split; None if the cell has no final run."""
        return self.summarise(dataset, model, 100 * pl.col(f"{split}_score"))

    def drop(self, dataset: str, model: str, split: str = "cross") -> Score | None:
        """Returns Drop: the percentage of the test score lost on another domain, seed by seed."""
        test, cross = pl.col("test_score"), pl.col(f"{split}_score")
        return self.summarise(dataset, model, pl.when(test > 0).then(100 * (test - cross) / test))

    def detail(self, dataset: str, model: str, name: str) -> float | None:
        """Returns the mean over seeds of one of the runs' `details`."""
        done = self.finals(dataset, model).filter(status="done")
        found = [json.loads(text).get(name) for text in done["details"]]
        return fmean(found) if found and None not in found else None

    def summarise(self, dataset: str, model: str, per_seed: pl.Expr) -> Score | None:
        if (dataset, model) not in self._finals:
            return None
        values = self.seed_scores(dataset, model).select(per_seed.alias("value")).drop_nulls()
        if values.is_empty() and self.index.models[model].outside:  # its file leaves that split out
            return None
        mean, spread = values.select(mean=pl.mean("value"), spread=pl.std("value")).row(0)
        if self.index.models[model].deterministic and self.searches(dataset, model) < 2:
            spread = None  # its seeds are one run
        planned = {cell.search: cell.budget.seeds for cell in self.cells_by_place[dataset, model]}
        return Score(mean, spread, len(values), sum(planned.values()))

    def best(self, dataset: str, models: Iterable[str], worst: bool = False) -> str | None:
        """Returns the best (or worst) of these models by mean validation score.

        A tie goes to a row that trained on all the data, and then to the first.
        """
        rows = self.index.models
        ordered = sorted(models, key=lambda model: model in rows and bool(rows[model].train_rows))
        scores = {model: self.score(dataset, model, "validation") for model in ordered}
        means = {m: score.mean for m, score in scores.items() if score and score.mean is not None}
        return (min if worst else max)(means, key=means.__getitem__, default=None)


def resolved_row(row: RowEntry, settings: dict[str, Any]) -> ResolvedRow:
    """Returns the row with these resolved settings, without those that it ignores."""
    unused = settings.keys() - row.settings.keys() if row.unused is None else row.unused
    used = {name: value for name, value in settings.items() if name not in unused}
    return ResolvedRow(
        {**used, "preprocess": row.preprocess, "train_rows": row.train_rows}, row.space, row.code
    )

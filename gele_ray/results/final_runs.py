"""The final runs of a stored study that count in its scores, and their files."""

import json
from collections.abc import Iterator
from functools import cached_property
from statistics import fmean
from typing import Any

import polars as pl
import pyarrow as pa

from gele_ray.results.commonest_class import with_commonest_class
from gele_ray.results.pooling import Pooled, StoredRun, pool
from gele_ray.results.stored_study import StoredStudy
from gele_ray.stats.metrics import needs_scores
from gele_ray.store.files import DamagedError, from_parquet
from gele_ray.store.migrations.macro_f1 import corrected_checks
from gele_ray.store.runs import EPOCHS, PREDICTIONS, Runs

_FOLD = pl.col("fold").fill_null(0)


class FinalRuns(StoredStudy):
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
        is_trained = pl.col("model").is_in(self.of_kind("trained"))
        done = self.runs.filter(is_trained, stage="final", status="done")
        return {
            (name, fold): path for name, fold, path in done.select("dataset", _FOLD, "path").rows()
        }

    def searches(self, dataset: str, model: str) -> int:
        """Counts the model's searches that have a score."""
        return self.finals(dataset, model)["search"].n_unique()

    def scored(self, dataset: str) -> list[str]:
        """Lists the models that have a score."""
        return [model for model in self.models if len(self.finals(dataset, model))]

    def trained(self, dataset: str) -> list[str]:
        """Lists the models that have a score and were trained here."""
        return [model for model in self.scored(dataset) if model in self.of_kind("trained")]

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
            yield corrected_checks(table, run, about) if name == EPOCHS else table

    def pooled(
        self, dataset: str, model: str, splits: list[str], with_scores: bool = False
    ) -> dict[str, Pooled]:
        """Reads the model's predictions on these splits; empty if it has no score."""
        with_scores |= needs_scores(self.metric)
        columns = None if with_scores else ["split", "example", "label", "predicted"]
        about, finals = self.index.datasets[dataset], self.finals(dataset, model)
        trained_on = [list(fold["train"].labels) for fold in about.folds or [about.splits]]
        tables = self.files(dataset, model, PREDICTIONS, columns)
        runs = (
            StoredRun(seed, trained_on[fold or 0], table)
            for (seed, fold), table in zip(finals["seed", "fold"].rows(), tables, strict=True)
        )
        return pool(runs, splits, self.classes(dataset))

    def detail(self, dataset: str, model: str, name: str) -> float | None:
        """Returns the mean over seeds of one of the runs' `details`."""
        done = self.finals(dataset, model).filter(status="done")
        found = [json.loads(text).get(name) for text in done["details"]]
        return fmean(found) if found and None not in found else None

    def seconds(self, dataset: str, model: str) -> float:
        """Returns a final run's mean time, including the time that its cached features took."""
        features = self.detail(dataset, model, "feature_seconds") or 0
        return fmean(self.finals(dataset, model)["seconds"]) + features

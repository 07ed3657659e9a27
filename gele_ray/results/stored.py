"""A stored study's scores: of each seed, over the seeds, and which row's is best."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import polars as pl

from gele_ray.common.errors import InputError
from gele_ray.results.final_runs import FinalRuns
from gele_ray.results.score import Score
from gele_ray.results.stored_study import Place
from gele_ray.stats.metrics import check_metric, needs_scores


@dataclass(frozen=True, eq=False)
class StudyResults(FinalRuns):
    _seed_scores: dict[Place, pl.DataFrame] = field(default_factory=dict, init=False)

    def rescored(self, metric: str | None) -> "StudyResults":
        """Returns the same runs, scored by another metric from their stored predictions."""
        if metric is None or metric == self.index.metric:
            return self
        check_metric(metric)
        if needs_scores(metric) and (imported := self.of_kind("imported")):
            raise InputError(f"{metric} needs class scores, which {imported[0]} lacks.")
        for dataset in self.datasets:
            self.index.datasets[dataset].task.check_metric(metric, self.classes(dataset), dataset)
        return replace(self, rescored_by=metric)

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
                pl.Series(f"{split}_score", on_split.predictions.linearised(self.metric)[0])
                for split, on_split in pooled.items()
            )
            seeds = finals.select("seed", "search").unique(maintain_order=True)
            blank = {f"{split}_score": pl.lit(None, pl.Float64) for split in splits}
            self._seed_scores[dataset, model] = seeds.with_columns(**blank).with_columns(scores)
        return self._seed_scores[dataset, model]

    def score(self, dataset: str, model: str, split: str = "test") -> Score | None:
        """Returns the study's metric on a split; None if the cell has no final run."""
        return self.summarise(dataset, model, 100 * pl.col(f"{split}_score"))

    def drop(self, dataset: str, model: str, split: str = "cross") -> Score | None:
        """Returns Drop: the percentage of the test score lost on another domain, seed by seed."""
        test, cross = pl.col("test_score"), pl.col(f"{split}_score")
        return self.summarise(dataset, model, pl.when(test > 0).then(100 * (test - cross) / test))

    def summarise(self, dataset: str, model: str, per_seed: pl.Expr) -> Score | None:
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

    def leader(self, dataset: str) -> str | None:
        """Returns the best of all rows on validation, once any has a score there."""
        return self.best(dataset, self.models)

    def best(self, dataset: str, models: Iterable[str], worst: bool = False) -> str | None:
        """Returns the best (or worst) of these models by mean validation score.

        A tie goes to a row that trained on all the data, and then to the first.
        """
        rows = self.index.models
        ordered = sorted(models, key=lambda model: model in rows and bool(rows[model].train_rows))
        scores = {model: self.score(dataset, model, "validation") for model in ordered}
        means = {m: score.mean for m, score in scores.items() if score and score.mean is not None}
        return (min if worst else max)(means, key=means.__getitem__, default=None)

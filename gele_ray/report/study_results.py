"""A stored study, read into polars."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import polars as pl
import pyarrow as pa

from gele_ray.errors import InputError, unknown
from gele_ray.report.formats.table import Score
from gele_ray.store.folder import Folder, from_parquet
from gele_ray.store.runs import DamagedError, Runs
from gele_ray.store.studies import read_study, study_names, without_scale

Place = tuple[str, str]  # dataset, model


@dataclass(frozen=True, eq=False)
class StudyResults:
    folder: Folder
    name: str  # of its folder, scale included
    about: dict[str, Any]  # study.json
    runs: pl.DataFrame  # runs.parquet

    @classmethod
    def read(cls, folder: Folder, name: str) -> "StudyResults":
        about = read_study(folder, name)
        if about is None:
            raise unknown("study", name, study_names(folder), folder.shown)
        try:
            runs = pl.read_parquet(folder.read(f"studies/{name}/runs.parquet") or b"")
        except pl.exceptions.PolarsError:
            raise DamagedError(
                f"{folder.shown}/studies/{name}/runs.parquet is missing or damaged. Run the sweep "
                "again to rebuild it from the stored runs."
            ) from None
        # A running sweep may have written one of the two files again between our reads.
        cells = [(cell["dataset"], cell["model"]) for cell in about["cells"] + about["unfinished"]]
        known = pl.DataFrame(cells, {"dataset": pl.String, "model": pl.String}, orient="row")
        return cls(
            folder, name, about, runs.join(known, known.columns, "semi", maintain_order="left")
        )

    @cached_property
    def cells(self) -> dict[Place, dict[str, Any]]:
        """Each cell's finished budget, or else the one that it is working on."""
        cells = self.about["unfinished"] + self.about["cells"]
        return {(cell["dataset"], cell["model"]): cell for cell in cells}

    @property
    def models(self) -> list[str]:
        return list(self.about["models"])

    @property
    def datasets(self) -> list[str]:
        """Those that a command has worked on."""
        used = {dataset for dataset, _ in self.cells}
        return [name for name in self.about["datasets"] if name in used]

    def title(self, dataset: str) -> str:
        return str(self.about["datasets"][dataset]["title"])

    def test_splits(self, dataset: str) -> list[str]:
        splits = self.about["datasets"].get(dataset, {}).get("splits", {})
        return [name for name in splits if name not in ("train", "validation")]

    @cached_property
    def _finals(self) -> dict[Any, pl.DataFrame]:
        finals = self.runs.filter(pl.col("stage") == "final")
        return finals.sort("seed").partition_by("dataset", "model", as_dict=True)

    def finals(self, dataset: str, model: str) -> pl.DataFrame:
        """The cell's seeds that gave a score."""
        return self._finals.get((dataset, model), self.runs.clear()).filter(status="done")

    def scored(self, dataset: str) -> list[str]:
        """The models that have a score."""
        return [model for model in self.models if len(self.finals(dataset, model))]

    def files(
        self, dataset: str, model: str, name: str, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        """A Parquet file of each of the cell's seeds, checked against its run's checksum."""
        runs = Runs(self.folder)
        for path in self.finals(dataset, model)["path"]:
            try:
                yield from_parquet(runs.file(runs.attempt(path), name), columns)
            except DamagedError as error:
                raise DamagedError(f"{error}. Run the sweep again to replace that run.") from None

    def seconds(self, dataset: str, model: str) -> float:
        """One final run's mean time, with what its cached features once took."""
        features = self.detail(dataset, model, "feature_seconds") or 0
        return fmean(self.finals(dataset, model)["seconds"]) + features

    def score(self, dataset: str, model: str, split: str = "test") -> Score | None:
        """The study's metric on a split; None if the cell has no final run."""
        return self.summarise(dataset, model, 100 * pl.col(f"{split}_score"))

    def drop(self, dataset: str, model: str, split: str = "cross") -> Score | None:
        """The share of the test score, in percent, that is lost on another domain; per seed."""
        home, away = pl.col("test_score"), pl.col(f"{split}_score")
        return self.summarise(dataset, model, pl.when(home > 0).then(100 * (home - away) / home))

    def detail(self, dataset: str, model: str, name: str) -> float | None:
        """The mean over seeds of one of the runs' `details`."""
        found = [json.loads(text).get(name) for text in self.finals(dataset, model)["details"]]
        return fmean(found) if found and None not in found else None

    def summarise(self, dataset: str, model: str, per_seed: pl.Expr) -> Score | None:
        if (dataset, model) not in self._finals:
            return None
        values = self.finals(dataset, model).select(per_seed.alias("value")).drop_nulls()
        mean, spread = values.select(mean=pl.mean("value"), spread=pl.std("value")).row(0)
        return Score(mean, spread, len(values), self.cells[dataset, model]["budget"]["seeds"])

    def best(self, dataset: str, models: Iterable[str], worst: bool = False) -> str | None:
        """By mean validation score; a test split never chooses."""
        scores = {model: self.score(dataset, model, "validation") for model in models}
        means = {m: score.mean for m, score in scores.items() if score and score.mean is not None}
        return (min if worst else max)(means, key=means.__getitem__, default=None)


def open_results(location: str | os.PathLike[str] | None) -> Folder:
    folder = Folder(location)
    if not folder.check_format():
        raise InputError(f"{folder.shown} holds no results. Run a sweep first, or name its folder.")
    return folder


def scales_of(folder: Folder, study: str) -> list[StudyResults]:
    """The study at each scale that has a score, largest first."""
    names = [name for name in study_names(folder) if without_scale(name) == study]
    found = [StudyResults.read(folder, name) for name in names]

    def size(results: StudyResults) -> list[float]:
        return [results.about["scale"].get(key, math.inf) for key in ("train", "epochs", "test")]

    scored = [r for r in found if not r.runs.filter(stage="final", status="done").is_empty()]
    return sorted(scored, key=size, reverse=True)


def find_study(folder: Folder, name: str | None) -> StudyResults:
    """By its name, or with its scale; the only one, if there is no name."""
    known = study_names(folder)
    studies = list(dict.fromkeys(without_scale(own) for own in known))
    if name is None and len(studies) != 1:
        raise InputError(
            f"{folder.shown} holds {len(studies)} studies ({', '.join(studies)}). "
            "Name one with --study."
        )
    name = name or studies[0]
    if name in studies and (scales := scales_of(folder, name)):
        return scales[0]
    return StudyResults.read(
        folder, next((own for own in known if without_scale(own) == name), name)
    )

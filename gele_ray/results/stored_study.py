"""A stored study's index and table of runs, and what they say about its rows and data."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from gele_ray.common.errors import unknown
from gele_ray.models.derived import NO_CLASS, Exported, RowKind
from gele_ray.stats.support import support_warnings
from gele_ray.store.examples import SCHEMA as EXAMPLES_SCHEMA
from gele_ray.store.examples import read_examples
from gele_ray.store.folder import Folder
from gele_ray.store.index import CellEntry, CellKey, SpeedEntry, StudyIndex
from gele_ray.store.run_table import read_run_table
from gele_ray.store.studies import read_study, study_names
from gele_ray.task.labels import in_class_order

Place = tuple[str, str]  # dataset, model


@dataclass(frozen=True, eq=False)
class StoredStudy:
    folder: Folder
    name: str  # of its folder, scale included
    index: StudyIndex  # study.json
    runs: pl.DataFrame  # runs.parquet
    rescored_by: str | None = None  # a metric that takes the place of the study's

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

    def folds(self, dataset: str) -> int:
        """Counts the folds; 0 without cross-validation."""
        return len(self.index.datasets[dataset].folds)

    @property
    def metric(self) -> str:
        return self.rescored_by or self.index.metric

    def classes(self, dataset: str) -> list[str]:
        """Lists all that a label or a prediction can be."""
        about = self.index.datasets[dataset]
        known = set[str]().union(
            *about.labels.values(), *(fold["train"].labels for fold in about.folds)
        )
        return [*in_class_order(known), *([NO_CLASS] if self.of_kind("imported") else [])]

    def members_with_validation(self, dataset: str, model: str) -> list[str]:
        """Of a blend that an earlier release stored: its members that trained on validation."""
        cells = self.cells_by_place.get((dataset, model), [])
        return list(dict.fromkeys(name for cell in cells for name in cell.members_with_validation))

    def with_more_rows(self, dataset: str, models: Collection[str]) -> list[str]:
        """Those of the models that trained on more rows than another of them. What a row from
        elsewhere was trained on is not the study's to hold equal."""
        more = [model for model in models if self.members_with_validation(dataset, model)]
        return more if set(models) - {*more, *self.of_kind("imported")} else []

    def of_kind(self, kind: RowKind) -> list[str]:
        return [name for name, row in self.index.models.items() if row.kind == kind]

    @property
    def exports(self) -> list[str]:
        """The rows that are models exported earlier."""
        return [name for name, row in self.index.models.items() if row.family == Exported.family]

    def speed(self, dataset: str, model: str) -> SpeedEntry | None:
        cell = self.cell(dataset, model)
        return cell.speed if cell else None

    @property
    def models(self) -> list[str]:
        return list(self.index.models)

    def support_warnings(self, dataset: str) -> list[str]:
        return support_warnings(self.index.datasets[dataset].labels)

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

    def test_splits(self, dataset: str) -> list[str]:
        splits = self.index.datasets[dataset].splits if dataset in self.index.datasets else {}
        return [name for name in splits if name not in ("train", "validation")]

    def examples(self, dataset: str) -> pl.DataFrame:
        """Reads what is stored of the test examples: split, example, text, group and words."""
        rows = read_examples(self.folder, self.name, dataset)
        return pl.DataFrame(EXAMPLES_SCHEMA.empty_table() if rows is None else rows)

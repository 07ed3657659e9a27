"""A study's searches: their trials, which settings mattered, where a limit was reached, and
which rows luck in the search can move."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from gele_ray.models.contract import FAMILIES, HasOwnLoop, Model
from gele_ray.models.spaces import Space, from_described
from gele_ray.results.stored import StudyResults
from gele_ray.search.importance import Importance, importance
from gele_ray.store.index import Params
from gele_ray.store.runs import EPOCHS, Runs

LEAST_GAIN = 0.002  # on validation, of the trials at an edge over all others
LEAST_SEARCHES = 3  # from which a search, and no longer a seed, is the unit of a verdict


@dataclass(frozen=True)
class RowSearch:
    """A row's first search on a dataset, in its first fold."""

    results: StudyResults
    dataset: str
    model: str
    trials: pl.DataFrame

    @cached_property
    def space(self) -> Space:
        return from_described(self.results.index.models[self.model].space)

    @cached_property
    def params(self) -> list[Params]:
        return list(map(json.loads, self.trials["params"]))

    @property
    def scores(self) -> list[float]:
        """A trial that diverged scores 0, as for TPE; by a function, as the worst other trial."""
        scores = self.trials["validation_score"]
        worst = min(scores.drop_nulls(), default=0) if self.results.index.metric_code else 0
        return scores.fill_null(worst).to_list()

    @property
    def chosen(self) -> Params | None:
        return self.results.cells_by_place[self.dataset, self.model][0].chosen

    @property
    def has_epochs(self) -> bool:
        return any(json.loads(text).get("max_epochs") for text in self.trials["settings"])

    @cached_property
    def importance(self) -> Importance | None:
        return importance(self.space, self.params, self.scores)

    def curves(self) -> list[list[float]]:
        """Each trial's validation scores, check by check, up to where it ended."""
        runs = Runs(self.results.folder)
        trials = (runs.checks(runs.attempt(path)) for path in self.trials["path"])
        return [[check["validation_score"] for check in checks] for checks in trials]


def row_searches(results: StudyResults) -> list[RowSearch]:
    """Those with two or more trials."""
    first = pl.col("fold").fill_null(0) + pl.col("search") == 0
    trials = results.runs.filter(pl.col("status") != "failed", first, stage="search")
    return [
        RowSearch(results, dataset, model, rows)
        for (dataset, model), rows in trials.partition_by("dataset", "model", as_dict=True).items()
        if len(rows) > 1
    ]


def edges_reached(results: StudyResults, dataset: str, model: str) -> dict[str, float]:
    """The settings that most of the row's searches chose at one end of their range, with that end.

    An end of 0 is left out, as nothing lies beyond it, and so is one that gained next to nothing.
    """
    cells, found = results.cells_by_place[dataset, model], Counter[tuple[str, float]]()
    space = from_described(results.index.models[model].space)
    trials = results.runs.filter(dataset=dataset, model=model, stage="search", status="done")
    for cell in cells:
        rows = trials.filter(pl.col("fold").eq_missing(cell.fold), search=cell.search)
        scored = list(zip(map(json.loads, rows["params"]), rows["validation_score"], strict=True))
        for name, value in (cell.chosen or {}).items():
            edge = space[name].edge_at(value)
            elsewhere = [s for trial, s in scored if space[name].edge_at(trial[name]) != edge]
            if edge and elsewhere and max(s for _, s in scored) > max(elsewhere) + LEAST_GAIN:
                found[name, edge] += 1
    return {name: edge for (name, edge), count in found.items() if count > len(cells) / 2}


def peaks_in_its_last_epoch(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether most of the row's final runs were best in the last epoch that they were allowed."""
    if _has_own_loop(results, model):
        return False
    finals = results.finals(dataset, model).select("best_epoch", "settings").rows()
    last = [1 < (best or 0) == json.loads(settings).get("max_epochs") for best, settings in finals]
    return sum(last) > len(last) / 2


def chosen_on_validation(results: StudyResults) -> dict[str, list[str]]:
    """Names the rows whose "settings" were chosen among several, and those whose "epochs" were."""
    found: dict[str, dict[str, None]] = {"settings": {}, "epochs": {}}
    for dataset, model in results.trained_places:
        if any(len(cell.trials) > 1 for cell in results.cells_by_place[dataset, model]):
            found["settings"][model] = None
        curves = [] if _has_own_loop(results, model) else results.files(dataset, model, EPOCHS)
        if any(len(checks) > 1 for checks in curves):
            found["epochs"][model] = None
    return {kind: list(rows) for kind, rows in found.items() if rows}


def _has_own_loop(results: StudyResults, model: str) -> bool:
    """Only its own code knows whether such a model keeps its best epoch."""
    return issubclass(FAMILIES.get(results.index.models[model].family, Model), HasOwnLoop)


def depends_on_luck(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether another search with the same budget could have chosen other settings."""
    cell = results.cell(dataset, model)
    if cell and cell.members:
        return any(depends_on_luck(results, dataset, member) for member in cell.members)
    if cell is None or len(cell.trials) < 2:
        return False
    return not (cell.enumerated and results.index.models[model].deterministic)


def by_search(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether the model's verdicts take each search as one repeat."""
    enough = results.searches(dataset, model) >= LEAST_SEARCHES
    return enough and depends_on_luck(results, dataset, model)


def searched_once(results: StudyResults, dataset: str, model: str) -> list[str]:
    """The trained rows whose luck in the search this model's intervals leave out."""
    cell = results.cell(dataset, model)
    return [
        row
        for row in (cell and cell.members) or [model]
        if depends_on_luck(results, dataset, row) and not by_search(results, dataset, row)
    ]

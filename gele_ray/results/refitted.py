"""A row's test scores once it has also trained on the validation rows. No verdict rests on them."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from gele_ray.results.pooling import Pooled, StoredRun, pool
from gele_ray.results.stored import StudyResults
from gele_ray.store.files import DamagedError, from_parquet
from gele_ray.store.index import SEEDS_PER_SEARCH, CellKey
from gele_ray.store.predictions import class_scores
from gele_ray.store.runs import PREDICTIONS, Run, Runs
from gele_ray.task.labels import label_names


@dataclass(frozen=True)
class Refitted:
    splits: dict[str, Pooled]  # its predictions on each test split
    scores: dict[str, float]  # on each of them, from 0 to 1, as a mean over its seeds
    unchanged: list[str]  # of a combined row: the members that were not trained again

    @classmethod
    def of(cls, results: StudyResults, dataset: str, model: str) -> Self | None:
        """Returns None unless each of the row's final runs has its refit."""
        try:
            pairs = _finals_with_refits(results, dataset, model)
            if all(final.run_id == refit.run_id for _, final, refit in pairs):
                return None
            runs = (
                StoredRun(seed, refit.classes, _predictions(results, dataset, final, refit))
                for seed, final, refit in pairs
            )
            splits = pool(runs, results.test_splits(dataset), results.classes(dataset))
        except DamagedError as error:
            raise DamagedError(f"{error}. Run the sweep again to replace that run.") from None
        scores = {
            name: float(split.predictions.linearised(results.metric)[0].mean())
            for name, split in splits.items()
        }
        members = [run_id for *_, refit in pairs for run_id in refit.details.get("members", ())]
        finals = results.runs.filter(dataset=dataset, stage="final")
        kept = finals.filter(finals["run_id"].is_in(members)).unique("run_id", maintain_order=True)
        return cls(splits, scores, kept["model"].unique(maintain_order=True).to_list())


def _finals_with_refits(
    results: StudyResults, dataset: str, model: str
) -> list[tuple[int, Run, Run]]:
    """Returns each final run's seed, the run and its refit; nothing if any lacks one."""
    stored = results.runs.filter(dataset=dataset, model=model, stage="refit", status="done")
    paths, runs, found = dict(stored["run_id", "path"].rows()), Runs(results.folder), []
    for final in results.finals(dataset, model).iter_rows(named=True):
        cell = results.cells[CellKey(dataset, model, final["fold"], final["search"])]
        refit = next(iter(cell.refits[final["seed"] % SEEDS_PER_SEARCH - 1 :]), None)
        if refit not in paths or final["status"] != "done":
            return []
        found.append((final["seed"], runs.attempt(final["path"]), runs.attempt(paths[refit])))
    return found


def _predictions(results: StudyResults, dataset: str, final: Run, refit: Run) -> pa.Table:
    """With several labels it answers by the final run's thresholds, as an export does. Its own
    were fitted to rows that it knows by heart."""
    table = from_parquet(Runs(results.folder).file(refit, PREDICTIONS))
    if not (task := results.index.datasets[dataset].task).fits_thresholds:
        return table
    answers = final.decision(task).answers(class_scores(table))
    place = table.column_names.index("predicted")
    return table.set_column(place, "predicted", label_names(answers, refit.classes))

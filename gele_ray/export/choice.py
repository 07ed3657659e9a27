"""Chooses the run to export."""

import json

from gele_ray.common.errors import InputError, unknown
from gele_ray.results.stored import StudyResults
from gele_ray.store.runs import WEIGHTS, Run, Runs


def chosen_run(results: StudyResults, dataset: str, model: str) -> Run | None:
    """Returns the best run on validation among those with weights, in the first fold with any."""
    runs = Runs(results.folder)
    finals = results.finals(dataset, model)["fold", "path"].rows()
    kept = [
        (fold or 0, run) for fold, path in finals if WEIGHTS in (run := runs.attempt(path)).files
    ]
    return min(kept, key=lambda own: (own[0], -own[1].validation_score))[1] if kept else None


def choose(results: StudyResults, model: str | None, dataset: str | None) -> tuple[str, str, Run]:
    if dataset is None and len(results.datasets) > 1:
        raise InputError(
            f"The study has several datasets: {', '.join(results.datasets)}. Give --dataset."
        )
    dataset = dataset or next(iter(results.datasets), "")
    if dataset not in results.datasets:
        raise unknown("dataset", dataset, results.datasets)
    model = (
        results.best(dataset, results.trained(dataset)) if model is None else results.named(model)
    )
    if model in results.outside_models:
        raise InputError(
            f"{model} holds predictions from elsewhere, so there is no model to export."
        )
    if model is None or model not in results.scored(dataset):
        raise InputError(
            f"{model or 'The study'} has no finished run on {dataset}. Sweep it first."
        )
    if (run := chosen_run(results, dataset, model)) is None:
        for details in map(json.loads, results.finals(dataset, model)["details"]):
            if problem := details.get("weights_error"):
                raise InputError(f"The weights of {model} could not be saved: {problem}")
        seeds = results.cells_by_place[dataset, model][0].budget.seeds
        raise InputError(
            f"No run of {model} kept its weights. Sweep again with --seeds {seeds + 1} "
            "--keep-weights all to train one that does."
        )
    return dataset, model, run

"""Chooses the run to export, and gives the scores that the export states for it."""

import json
from dataclasses import replace
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.results.lookup import find_dataset
from gele_ray.results.pooling import StoredRun, pool, with_clusters
from gele_ray.results.row_titles import row_named
from gele_ray.results.stored import StudyResults
from gele_ray.stats.chance import mean_score
from gele_ray.stats.intervals import score_interval
from gele_ray.store.files import from_parquet
from gele_ray.store.runs import PREDICTIONS, WEIGHTS, Run, Runs
from gele_ray.store.studies import read_report_metric


def as_reported(results: StudyResults, metric: str | None) -> StudyResults:
    """Returns the results scored by this metric, or else by that of their latest report."""
    return results.rescored(metric or read_report_metric(results.folder, results.name))


def _run_scores(results: StudyResults, dataset: str, run: Run) -> dict[str, float]:
    """Returns one run's score on each split, by the results' metric."""
    if results.rescored_by is None:
        return {split: scores[run.metric] for split, scores in run.scores.items()}
    predictions = from_parquet(Runs(results.folder).file(run, PREDICTIONS))
    stored = [StoredRun(run.seed, run.classes, predictions)]
    return {
        split: float(pooled.predictions.replicate_scores(results.metric)[0])
        for split, pooled in pool(stored, list(run.scores), results.classes(dataset)).items()
    }


def chosen_run(results: StudyResults, dataset: str, model: str) -> Run | None:
    """Returns the best run on validation among those with weights, in the first fold with any."""
    runs = Runs(results.folder)
    finals = results.finals(dataset, model)["fold", "path"].rows()
    kept = [
        (fold or 0, run) for fold, path in finals if WEIGHTS in (run := runs.attempt(path)).files
    ]
    first_fold = min((fold for fold, _ in kept), default=0)
    return max(
        (run for fold, run in kept if fold == first_fold),
        key=lambda run: _run_scores(results, dataset, run)["validation"],
        default=None,
    )


def trained_runs(results: StudyResults, dataset: str, model: str, run: Run) -> dict[str, Run]:
    """Returns the runs whose weights predict for this one, by row: itself, or its members."""
    if model in results.of_kind("trained"):
        return {model: run}
    found, runs = {}, Runs(results.folder)
    for run_id in run.details["members"]:
        stored = results.runs.filter(dataset=dataset, run_id=run_id, status="done")
        if not (rows := [row for row in stored["model", "path"].rows() if row[0] not in found]):
            raise InputError(
                f"A member of {model} has been trained anew since. Sweep {model} again."
            )
        found[rows[0][0]] = runs.attempt(rows[0][1])
    return found


def choose(
    results: StudyResults, model: str | None, dataset: str | None, may_be_combined: bool = True
) -> tuple[str, str, Run]:
    dataset = find_dataset(results, dataset)
    combined = results.of_kind("combined") if may_be_combined else []
    offered = [m for m in results.scored(dataset) if m in (*results.of_kind("trained"), *combined)]
    model = results.best(dataset, offered) if model is None else row_named(results, model)
    if model in results.of_kind("imported"):
        raise InputError(f"{model} was not trained here, so there is no model to export.")
    if model is None or model not in results.scored(dataset):
        raise InputError(
            f"{model or 'The study'} has no finished run on {dataset}. Sweep it first."
        )
    if (run := chosen_run(results, dataset, model)) is None:
        for details in map(json.loads, results.finals(dataset, model)["details"]):
            if problem := details.get("weights_error"):
                raise InputError(f"The weights of {model} could not be saved: {problem}")
        seeds = results.cells_by_place[dataset, model][0].seeds
        raise InputError(
            f"No run of {model} kept its weights. Sweep again with --seeds {seeds + 1} "
            "--keep-weights all to train one that does."
        )
    return dataset, model, run


def stated_scores(results: StudyResults, dataset: str, model: str, seed: int) -> dict[str, Any]:
    """Returns one seed's `scores` by split, over all folds, and `intervals` on the test splits."""
    scores, intervals, examples = {}, {}, results.examples(dataset)
    splits = ["validation", *results.test_splits(dataset)]
    for split, (runs, numbers) in results.pooled(dataset, model, splits).items():
        kept = runs.replicates == seed
        class_scores = None if runs.scores is None else runs.scores[kept]
        runs = replace(runs, predicted=runs.predicted[kept], scores=class_scores).as_trained()
        scores[split] = mean_score(results.metric_on(dataset), runs)
        if split != "validation":
            runs = with_clusters(runs, numbers, examples.filter(split=split))
            intervals[split] = score_interval(results.metric_on(dataset), runs)
    return {"scores": scores, "intervals": intervals}

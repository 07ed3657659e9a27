"""Chooses the run to export, and gives the scores that the export states for it."""

import json
from dataclasses import replace
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.units import milliseconds
from gele_ray.results.decisions import chosen_run
from gele_ray.results.lookup import find_dataset
from gele_ray.results.pooling import with_clusters
from gele_ray.results.row_titles import row_named
from gele_ray.results.stored import StudyResults
from gele_ray.stats.chance import mean_score
from gele_ray.stats.intervals import score_interval
from gele_ray.store.runs import Run, Runs
from gele_ray.store.studies import read_report_metric


def as_reported(results: StudyResults, metric: str | None) -> StudyResults:
    """Returns the results scored by this metric, or else by that of their latest report."""
    return results.rescored(metric or read_report_metric(results.folder, results.name))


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
    is_named = model is not None
    model = results.best(dataset, offered) if model is None else row_named(results, model)
    if model and not (is_named or results.is_fast_enough(dataset, model)):
        raise InputError(
            f"No model answers one text within {milliseconds(results.index.max_latency or 0)}. To "
            "export one all the same, name it with --model."
        )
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

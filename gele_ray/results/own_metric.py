"""Stores all that readers will ask of a study's metric function, as they never run its code."""

from contextlib import suppress
from dataclasses import asdict, replace

import polars as pl

from gele_ray import __version__
from gele_ray.common.hashing import digest
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Measure
from gele_ray.results.recommendation import Refitted
from gele_ray.results.stored import StudyResults
from gele_ray.stats.chance import Unstable, always, mean_score
from gele_ray.stats.function_metric import MetricFunction
from gele_ray.store.files import DamagedError
from gele_ray.store.index import StudyIndex
from gele_ray.store.metric_values import read_metric_values, write_metric_values
from gele_ray.store.run_table import run_table
from gele_ray.store.runs import Runs


def store_metric_values(runs: Runs, name: str, index: StudyIndex, function: MetricFunction) -> None:
    """Call it before the index is written, so that no reader finds a run without its values."""
    computed = read_metric_values(runs.folder, name, index)
    table, before = pl.DataFrame(run_table(runs, index)), len(computed)
    results = StudyResults(runs.folder, name, index, table, computed=computed, function=function)
    for dataset in results.datasets:
        data = asdict(index.datasets[dataset]), results.classes(dataset), index.has_texts
        for model in results.scored(dataset):
            refits = table.filter(dataset=dataset, model=model, stage="refit")
            paths = [rows["path"].to_list() for rows in (results.finals(dataset, model), refits)]
            if (done := digest(__version__, index.metric, data, paths)) not in computed:
                with suppress(DamagedError):  # the report names it
                    _ask_everything(Comparisons(results), dataset, model)
                    computed[done] = []
    if len(computed) > before:
        write_metric_values(runs.folder, name, index, computed)


def _ask_everything(study: Comparisons, dataset: str, model: str) -> None:
    """Works out each figure that rests on one row's answers. Verdicts only combine those."""
    results, chance = study.results, study.chance[dataset]
    metric = results.metric_on(dataset)
    for runs, _ in results.pooled(
        dataset, model, ["validation", *results.test_splits(dataset)]
    ).values():
        mean_score(metric, runs)
        mean_score(metric, always(chance.answer, runs))
    Refitted.of(results, dataset, model)
    for split, runs in study.predictions(dataset, model).items():
        study.tests[dataset].evidence(model, Measure(split))
        Unstable.of(metric, replace(runs, deterministic=False))
        errors = study.errors(dataset, split)
        for by_part in (errors.lengths, errors.dates, errors.copies, errors.slices):
            by_part(model)
        if split == IN_DOMAIN:
            chance.has_learnt(model)
            chance.shuffled_score(model)

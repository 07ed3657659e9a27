"""Stops a trial that lags behind its cell's earlier ones.

A curve is a run's validation score at each check. The rule reads only curves, so it gives the same
answer for a run that is being trained and for one that is stored, whole or pruned.
A Tune scheduler's decision rests on timing too, so it is stored with the run and then stands.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain
from statistics import median

from gele_ray.stats.metrics import AnyMetric
from gele_ray.store.migrations.code import former_models
from gele_ray.store.runs import Run, Runs
from gele_ray.training.job import Job

LEAST_TRIALS = 4  # before any is pruned
GRACE_CHECKS = 2
STOPPED_IN = "stopped_in"  # in a run's details: the search whose scheduler stopped it


def floor_under(curves: Sequence[Sequence[float]], diverged: float = 0) -> tuple[float, ...]:
    """At each check, the median of what these trials had reached by then."""
    if len(curves) < LEAST_TRIALS:
        return ()
    checks = range(1, max(map(len, curves)) + 1)
    return tuple(median(max(curve[:seen], default=diverged) for curve in curves) for seen in checks)


def cut_after(curve: Sequence[float], floor: Sequence[float]) -> int | None:
    """The first number of checks at which the best score so far is below the floor."""
    pairs = enumerate(zip(accumulate(curve, max), floor, strict=False), start=1)
    return next((n for n, (best, least) in pairs if n >= GRACE_CHECKS and best < least), None)


def stored_result(runs: Runs, job: Job) -> Run | None:
    """What training this job would give, if the store can tell."""
    ids = [job.run_id, *(replace(job, model=model).run_id for model in former_models(job.model))]
    for run in runs.pruned(job.run_id) if job.stop.scheduled_in else ():
        if run.details.get(STOPPED_IN) == job.stop.scheduled_in:
            return run
    whole = next(filter(None, map(runs.find, ids)), None)
    if not job.stop.floor:
        return whole
    for run in [whole] if whole else chain.from_iterable(map(runs.pruned, ids)):
        checks = runs.checks(run)
        curve = [check["validation_score"] for check in checks]
        # A run is not pruned at the check that ends it anyway.
        prunable = run.details.get("prunable_checks", -1) if run.status == "done" else None
        if seen := cut_after(curve[:prunable], job.stop.floor):
            best = max(checks[:seen], key=lambda check: check["validation_score"])
            return replace(run, status="pruned", scores=scores_at(best, job.metric), checks=seen)
    return whole


def with_its_stop(run: Run, job: Job) -> Run:
    """Notes in which search a scheduler stopped the run, if one did."""
    if run.status != "pruned" or not job.stop.scheduled_in:
        return run
    return replace(run, details={**run.details, STOPPED_IN: job.stop.scheduled_in})


def scores_at(check: dict[str, float], metric: AnyMetric) -> dict[str, dict[str, float]]:
    named = {name: check[f"validation_{name}"] for name in ("accuracy", "macro_f1")}
    return {"validation": {**named, str(metric): check["validation_score"]}}


def curve_of(runs: Runs, run: Run) -> list[float]:
    return [check["validation_score"] for check in runs.checks(run)[: run.checks]]

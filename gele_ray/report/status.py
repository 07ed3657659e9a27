"""The text of `gele-ray status`: each sweep's progress, and the scores so far."""

import json
import time
from datetime import UTC, datetime
from itertools import product

import polars as pl

from gele_ray.common import units
from gele_ray.common.units import plural
from gele_ray.models.spaces import settings_in_words
from gele_ray.report.formats import aligned
from gele_ray.report.table import Column, Entry, Table, number_columns
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_of
from gele_ray.store.sweeps import SweepStatus


def state_of(sweep: SweepStatus) -> str:
    return "lost" if sweep.state == "running" and not sweep.alive else sweep.state


def sweep_text(sweep: SweepStatus) -> list[str]:
    started = f"{datetime.fromtimestamp(sweep.started, UTC):%Y-%m-%d %H:%M} UTC"
    lasted = units.duration(sweep.updated - sweep.started)
    message = sweep.message
    if state_of(sweep) == "lost":
        silent = units.duration(time.time() - sweep.updated)
        message = f"It has been silent for {silent}. The same command goes on where it ended."
    running = sweep.running if sweep.alive else []
    waiting = sweep.waiting + len(sweep.running) - len(running)
    lines = [
        f"Sweep {sweep.id}: {state_of(sweep)}. Started {started}; it has run for {lasted}.",
        *([message] if message else []),
        f"Runs: {sweep.done:,} done, {sweep.reused:,} reused, {sweep.failed:,} failed, "
        f"{len(running):,} running, {waiting:,} waiting.",
    ]
    if sweep.alive and sweep.workers_wanted:
        left = "unknown" if sweep.seconds_left is None else units.duration(sweep.seconds_left)
        lines.append(
            f"Workers: {sweep.workers:,} of {sweep.workers_wanted:,} wanted, training on "
            f"{sweep.texts_per_second:,.0f} texts/s. Time left: {left}."
        )
    for run in running:
        silence = float(run.get("silent_seconds", 0))
        flag = f", silent for {units.duration(silence)}" if silence else ""
        lines.append(f"  {run['title']}: {run['share']:.0%} ({run['worker']}){flag}")
    return lines


def scores_text(results: StudyResults) -> list[str]:
    """Tabulates each cell's best trial so far, and the mean of the seeds that it has."""
    columns = [
        *map(Column, ("Dataset", "Model")),
        *number_columns("Trials", "Best trial", "Seeds", "Validation", "Test"),
        Column("The best trial's settings"),
    ]
    stored = results.runs.filter(pl.col("status") != "failed")
    places = [place for place in product(results.datasets, results.models) if results.cell(*place)]
    rows = [_progress(results, stored, *place) for place in places]
    failed = len(results.runs) - len(stored)
    title = f"Stored: {plural(stored['run_id'].n_unique(), 'run')}"
    title += f" and {failed:,} failed" if failed else ""
    return [
        f"{title}. Scores so far, as {metric_of(results.index.metric).heading}:",
        *aligned(Table("", columns, rows)),
        *(f"Warning on {d}: {w}" for d in results.datasets for w in results.support_warnings(d)),
    ]


def _progress(results: StudyResults, stored: pl.DataFrame, dataset: str, model: str) -> list[Entry]:
    cells = results.cells_by_place[dataset, model]
    runs = stored.filter(dataset=dataset, model=model)
    trials, finals = runs.filter(stage="search"), runs.filter(stage="final")
    budget = cells[0].budget.trials * len(cells)
    is_searching = budget and any(cell.chosen is None and not cell.dropped for cell in cells)
    best = trials.select(100 * pl.max("validation_score")).item()
    top = trials["validation_score"].arg_max() or 0
    return [
        dataset,
        model,
        f"{len(trials)} of {budget}" if is_searching else str(len(trials)),
        None if best is None else f"{best:.1f}",
        "dropped" if cells[0].dropped else f"{len(finals)} of {cells[0].seeds * len(cells)}",
        *(results.score(dataset, model, split) for split in ("validation", "test")),
        "" if best is None else settings_in_words(json.loads(trials["params"][top])),
    ]

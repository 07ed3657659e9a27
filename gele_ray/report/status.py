"""The text of `gele-ray status`: each sweep's progress, and the scores so far."""

import json
import time
from datetime import UTC, datetime

import polars as pl

from gele_ray.common import units
from gele_ray.common.units import plural
from gele_ray.models.spaces import settings_in_words
from gele_ray.report.formats.table import Column, Entry, Table
from gele_ray.report.formats.text import aligned
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_title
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
    titles = ("Trials", "Best trial", "Seeds", "Validation", "Test")
    columns = [Column("Dataset"), Column("Model"), *(Column(t, right=True) for t in titles)]
    columns.append(Column("The best trial's settings"))
    stored = results.runs.filter(pl.col("status") != "failed")
    rows: list[list[Entry]] = []
    for dataset in results.datasets:
        for cell in filter(None, (results.cell(dataset, model) for model in results.models)):
            model, budget = cell.model, cell.budget
            cells, runs = (
                results.cells_by_place[dataset, model],
                stored.filter(dataset=dataset, model=model),
            )
            trials, finals = runs.filter(stage="search"), runs.filter(stage="final")
            searching = budget.trials and any(
                one.chosen is None and not one.dropped for one in cells
            )
            best = trials.select(100 * pl.max("validation_score")).item()
            top = trials["validation_score"].arg_max() or 0
            rows.append(
                [
                    dataset,
                    model,
                    f"{len(trials)} of {budget.trials * len(cells)}"
                    if searching
                    else str(len(trials)),
                    None if best is None else f"{best:.1f}",
                    "dropped" if cell.dropped else f"{len(finals)} of {cell.seeds * len(cells)}",
                    *(results.score(dataset, model, split) for split in ("validation", "test")),
                    "" if best is None else settings_in_words(json.loads(trials["params"][top])),
                ]
            )
    failed = len(results.runs) - len(stored)
    title = f"Stored: {plural(stored['run_id'].n_unique(), 'run')}"
    title += f" and {failed:,} failed" if failed else ""
    warnings = [
        f"Warning on {d}: {warning}"
        for d in results.datasets
        for warning in results.support_warnings(d)
    ]
    metric = metric_title(results.index.metric)
    return [
        f"{title}. Scores so far, as {metric} (%):",
        *aligned(Table("", columns, rows)),
        *warnings,
    ]

"""The usual table of an ablation: ticks for a row's parts, its score, and its change."""

import json

from gele_ray.report.formats.table import TICK, Column, Entry, Table, points
from gele_ray.report.notes import table_notes
from gele_ray.report.scores import bold_rule, marking_rule
from gele_ray.report.selection import EVERYTHING, VALIDATION, Selection
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Finding
from gele_ray.results.row_titles import confound_warnings
from gele_ray.results.stored import StudyResults
from gele_ray.stats.factors import OFF_LEVELS
from gele_ray.stats.metrics import metric_title


def ablation_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    results, grid = study.results, study.results.index.factors
    models = [model for model in selection.rows(study) if model in grid.levels]
    if len(models) < 2 or not any(map(results.scored, selection.places(study))):
        return None
    columns = [Column(factor) for factor in grid.names]
    by_factor = [_levels_shown(results, factor) for factor in grid.names]
    rows: list[list[Entry]] = [[shown.get(model) for shown in by_factor] for model in models]
    if "(design)" in grid.levels[models[0]]:  # the factors alone do not tell its rows apart
        columns, rows = (
            [Column("Model"), *columns],
            [[m, *r] for m, r in zip(models, rows, strict=True)],
        )
    for dataset in selection.places(study):
        for measure in selection.measures(study, dataset):
            is_tested, group = measure.split != VALIDATION, results.title(dataset)
            titles = [measure.title, *["Change"] * is_tested]
            columns += [Column(title, group, right=True) for title in titles]
            for row, model in zip(rows, models, strict=True):
                row.append(study.marked(dataset, model, measure))
                if is_tested:
                    row.append(_change(study.first_finding(dataset, model, measure)))
    places = [(dataset, model) for dataset in selection.places(study) for model in models]
    notes = [
        "Change is in points, from the row's baseline.",
        *confound_warnings(results),
        *selection.notes(study),
        *table_notes(results, places),
        *bold_rule(rows),
        *marking_rule(study),
    ]
    return Table(f"Ablation: {metric_title(results.metric)} (%).", columns, rows, notes)


def _levels_shown(results: StudyResults, factor: str) -> dict[str, str]:
    """Each row's level, or for a factor that is only on or off, a tick or nothing."""
    grid = results.index.factors.levels
    levels = {model: own[factor] for model, own in grid.items() if factor in own}
    for model in (model for model, level in levels.items() if level == "none"):
        trained = (s for d in results.datasets for s in results.finals(d, model)["settings"][:1])
        if any(json.loads(settings).get(factor) for settings in trained):
            levels[model] = "default"  # None was filled in from the data
    distinct = set(levels.values())
    if len(distinct) == 2 and len(distinct & OFF_LEVELS) == 1:
        return {model: "" if level in OFF_LEVELS else TICK for model, level in levels.items()}
    return levels


def _change(finding: Finding | None) -> str:
    if finding is None or finding.verdict.difference is None:
        return ""
    change = points(100 * finding.verdict.difference)
    return change if change.startswith("-") else f"+{change}"

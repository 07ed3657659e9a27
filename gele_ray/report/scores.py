"""The tables of a study's scores: all of them, as an ablation, as ranks over its datasets, and by
the number of training rows."""

from collections.abc import Sequence
from itertools import product

from gele_ray.common.units import listed, milliseconds, some
from gele_ray.report.notes import table_notes
from gele_ray.report.row_notes import why_no_score
from gele_ray.report.selection import EVERYTHING, VALIDATION, Selection
from gele_ray.report.table import (
    TICK,
    BoldNote,
    Column,
    Entry,
    Table,
    number_columns,
    p_text,
    percent,
    signed,
)
from gele_ray.report.verdict_notes import chance_notes, failures, guess_word, marking_rule
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.frames import ranks_frame
from gele_ray.results.row_titles import confound_warnings, trained_settings
from gele_ray.results.score import Score
from gele_ray.results.stored import StudyResults
from gele_ray.stats.factors import OFF_LEVELS

DROP_NOTE = "Drop is the share of the test score lost on the other domain, per seed, then averaged."
SIZES_NOTE = (
    "Low and High are the 95% interval over seeds and test examples. Each seed draws its own "
    "training rows, and every size has the whole validation split."
)


def score_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table:
    results, models, datasets = study.results, selection.rows(study), selection.places(study)
    columns = [Column("Model")]
    rows: list[list[Entry]] = [[model] for model in models]
    commonest: list[Entry] = [f"({guess_word(results)} class)"]
    drops = 0
    for dataset in datasets:
        measures = selection.measures(study, dataset)
        dataset_drops = sum(measure.drop for measure in measures)
        drops += dataset_drops
        for measure in measures:
            title = "Drop" if measure.drop and dataset_drops == 1 else measure.title
            columns.append(Column(title, results.title(dataset), right=True))
            for row, model in zip(rows, models, strict=True):
                score = study.marked(dataset, model, measure)
                row.append(score or why_no_score(results, dataset, model))
            guessed = None if measure.drop else study.chance[dataset].scores.get(measure.split)
            commonest.append(None if guessed is None else Score(100 * guessed, None, 1, 1))
    caption = f"{results.index.name}: {results.metric_heading}."
    notes = [*selection.notes(study), *table_notes(results, list(product(datasets, models)))]
    notes += [*([DROP_NOTE] if drops else []), *_bold_rule(results, rows), *marking_rule(study)]
    if not any(commonest[1:]):
        return Table(caption, columns, rows, notes)
    notes = [*_commonest_row_notes(study), *notes]
    return Table(caption, columns, [*rows, commonest], notes, rules_before=[len(rows)])


def _commonest_row_notes(study: Comparisons) -> list[str]:
    results, word = study.results, guess_word(study.results)
    answer = f"the {word} class of each train split"
    if len(results.datasets) == 1:
        why = (
            "the commonest in train" if word == "commonest" else "the best guess without the texts"
        )
        answer = f"{some([study.chance[results.datasets[0]].answer])}, {why}"
    failed = [note for d in results.datasets for note in failures(study, d, results.where(d))]
    return [f"({word} class) always answers {answer}.", *failed]


def _bold_rule(results: StudyResults, rows: Sequence[Sequence[Entry]]) -> list[str]:
    """Returns the note that explains bold, if some score in these rows is."""
    has_bold = any(isinstance(entry, Score) and entry.bold for row in rows for entry in row)
    meaning = "the best score on validation"
    if results.index.leader:
        meaning = "the model that was chosen before this study"
    if limit := results.index.max_latency:
        meaning += f", of those that answer within {milliseconds(limit)}"
    return [BoldNote(f"{meaning}.")] if has_bold else []


def ablation_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    """The usual table of an ablation: ticks for a row's parts, its score, and its change."""
    results, grid = study.results, study.results.index.factors
    models = [model for model in selection.rows(study) if model in grid.levels]
    if len(models) < 2 or not any(map(results.scored, selection.places(study))):
        return None
    columns = [Column(factor) for factor in grid.names]
    by_factor = [_levels_shown(results, factor) for factor in grid.names]
    rows: list[list[Entry]] = [[shown.get(model) for shown in by_factor] for model in models]
    if "(design)" in grid.levels[models[0]]:  # the factors alone do not tell its rows apart
        columns = [Column("Model"), *columns]
        rows = [[model, *row] for model, row in zip(models, rows, strict=True)]
    for dataset in selection.places(study):
        for measure in selection.measures(study, dataset):
            is_tested, group = measure.split != VALIDATION, results.title(dataset)
            columns += number_columns(measure.title, *["Change"] * is_tested, group=group)
            for row, model in zip(rows, models, strict=True):
                row.append(study.marked(dataset, model, measure))
                if is_tested:
                    finding = study.first_finding(dataset, model, measure)
                    row.append(signed(finding.verdict.difference if finding else None, 1) or "")
    places = [(dataset, model) for dataset in selection.places(study) for model in models]
    notes = [
        "Change is in points, from the model's baseline.",
        *confound_warnings(results),
        *selection.notes(study),
        *table_notes(results, places),
        *_bold_rule(results, rows),
        *marking_rule(study),
    ]
    return Table(f"Ablation: {results.metric_heading}.", columns, rows, notes)


def _levels_shown(results: StudyResults, factor: str) -> dict[str, str]:
    """Each row's level, or for a factor that is only on or off, a tick or nothing."""
    grid = results.index.factors.levels
    levels = {model: own[factor] for model, own in grid.items() if factor in own}
    for model in (model for model, level in levels.items() if level == "none"):
        if any(settings.get(factor) for settings in trained_settings(results, model).values()):
            levels[model] = "default"  # None was filled in from the data
    distinct = set(levels.values())
    if len(distinct) == 2 and len(distinct & OFF_LEVELS) == 1:
        return {model: "" if level in OFF_LEVELS else TICK for model, level in levels.items()}
    return levels


def ranks_table(study: Comparisons) -> Table | None:
    if (found := study.across_datasets) is None:
        return None
    rows = [
        [
            row["model"],
            f"{row['mean_rank']:.2f}",
            row["baseline"] or "",
            *(signed(row[name]) or "" for name in ("difference", "low", "high")),
            f"{row['wins']} of {row['datasets']}" if row["baseline"] else "",
        ]
        for row in ranks_frame(study).iter_rows(named=True)
    ]
    columns = [Column("Model"), Column("Mean rank", right=True), Column("Against")]
    columns += number_columns("Mean difference", "Low", "High", "Wins")
    test = "The sign test" if len(rows) == 2 else "Friedman's test"
    notes = [
        "The 95% interval is over datasets, and is not corrected for the number of models.",
        f"{test} of equal ranks gives p {p_text(found.ranking.p)}. Nemenyi's critical difference "
        f"at 0.05 is {found.ranking.critical_difference:.2f}.",
    ]
    if found.unequal:
        notes.append(f"Left out, for having trained on more rows: {listed(found.unequal)}.")
    if lacking := [m for m in study.results.models if m not in (*found.models, *found.unequal)]:
        notes.append(f"Left out, for want of a score on every dataset: {listed(lacking)}.")
    caption = f"Test {study.results.metric_title} over {len(found.scores)} datasets, in points."
    return Table(caption, columns, rows, notes)


def train_size_table(study: Comparisons) -> Table | None:
    results, rows = study.results, list[list[Entry]]()
    for dataset in results.datasets:
        for model, curve in study.size_curves(dataset).items():
            for size, score, error in curve:
                ends = (None, None) if error is None else (score - error, score + error)
                scores = map(percent, (score, *ends))
                rows.append([results.title(dataset), model, f"{size:,}", *scores])
    columns = [Column("Dataset"), Column("Model")]
    columns += number_columns("Training rows", "Score", "Low", "High")
    caption = f"Test {results.metric_heading} by the number of training rows."
    table = Table(caption, columns, rows, [SIZES_NOTE, *chance_notes(study)])
    return table.without("Dataset", when=len(results.datasets) == 1) if rows else None

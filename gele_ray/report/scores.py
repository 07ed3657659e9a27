"""The score table of any study."""

from collections.abc import Sequence
from itertools import product

from gele_ray.report.coverage import coverage_notes
from gele_ray.report.formats.table import MARKS, BoldNote, Column, Entry, Table
from gele_ray.report.learning import COMMONEST_ROW, commonest_row_note, failure_notes
from gele_ray.report.notes import table_notes
from gele_ray.report.selection import EVERYTHING, Selection
from gele_ray.report.unfinished import why_no_score
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Unequal
from gele_ray.results.score import Score
from gele_ray.stats.metrics import metric_title

DROP_NOTE = "Drop is the share of the test score lost on the other domain, per seed, then averaged."


def bold_rule(rows: Sequence[Sequence[Entry]]) -> list[str]:
    """Returns the note that explains bold, if some score in these rows is."""
    has_bold = any(isinstance(entry, Score) and entry.bold for row in rows for entry in row)
    return [BoldNote("the best score on validation.")] if has_bold else []


def marking_rule(study: Comparisons) -> list[str]:
    """Returns the notes that explain the marks of `Comparisons.marked`."""
    if not any(map(study.results.scored, study.results.datasets)):
        return []
    if all(finding.verdict.p is None for finding in study.verdicts):
        if any(finding.obstacle is Unequal.MORE_ROWS for finding in study.verdicts):
            return ["No difference was tested."]
        needs = "two models that have learnt, with three seeds each"
        return [f"No difference was tested: that takes {needs}."]
    first = dict(reversed(study.pairs))
    against = {first[model] for model in study.results.models if model in first}
    named = "; ".join(f"{m} against {first[m]}" for m in study.results.models if m in first)
    whom = against.pop() if len(against) == 1 else f"its baseline ({named})"
    return [
        f"{MARKS['better']} is better and {MARKS['worse']} worse than {whom}, at 0.05 over seeds "
        "and test examples, after Holm's correction.",
        *coverage_notes(study),
    ]


def score_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table:
    results, models, datasets = study.results, selection.rows(study), selection.places(study)
    columns = [Column("Model")]
    rows: list[list[Entry]] = [[model] for model in models]
    commonest: list[Entry] = [COMMONEST_ROW]
    drops = 0
    for dataset in datasets:
        measures = selection.measures(study, dataset)
        dataset_drops = sum(measure.drop for measure in measures)
        drops += dataset_drops
        for measure in measures:
            title = "Drop" if measure.drop and dataset_drops == 1 else measure.title
            columns.append(Column(title, results.title(dataset), right=True))
            for row, model in zip(rows, models, strict=True):
                row.append(
                    study.marked(dataset, model, measure) or why_no_score(results, dataset, model)
                )
            guessed = None if measure.drop else study.chance[dataset].scores.get(measure.split)
            commonest.append(None if guessed is None else Score(100 * guessed, None, 1, 1))
    caption = f"{results.index.name}: {metric_title(results.metric)} (%)."
    notes = [*selection.notes(study), *table_notes(results, list(product(datasets, models)))]
    notes += [*([DROP_NOTE] if drops else []), *bold_rule(rows), *marking_rule(study)]
    if not any(commonest[1:]):
        return Table(caption, columns, rows, notes)
    notes = [commonest_row_note(study), *failure_notes(study), *notes]
    return Table(caption, columns, [*rows, commonest], notes, rules_before=[len(rows)])

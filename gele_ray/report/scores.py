"""The score table of any study."""

from gele_ray.report.basis import basis
from gele_ray.report.results import StudyResults
from gele_ray.report.table import Column, Entry, Table
from gele_ray.stats.metrics import metric_title

VALIDATION_UP_TO_DATASETS = 3  # beyond that the table would not fit a page
DROP_NOTE = "Drop is the share of the test score lost on the other domain, per seed, then averaged."


def score_table(results: StudyResults) -> Table:
    columns = [Column("Model")]
    rows: list[list[Entry]] = [[model] for model in results.models]
    notes = basis(results)
    first = ["validation"] if len(results.datasets) <= VALIDATION_UP_TO_DATASETS else []
    for dataset in results.datasets:
        splits = results.test_splits(dataset)
        shown = [(split, split, results.score) for split in first + splits]
        for split in splits[1:]:
            shown.append(("Drop" if len(splits) == 2 else f"{split} Drop", split, results.drop))
        for title, split, find in shown:
            columns.append(Column(title, results.title(dataset), right=True))
            for row, model in zip(rows, results.models, strict=True):
                row.append(find(dataset, model, split))
        if splits[1:] and DROP_NOTE not in notes:
            notes.append(DROP_NOTE)
    caption = f"{results.about['name']}: {metric_title(results.about['metric'])} (%)."
    return Table(caption, columns, rows, notes)

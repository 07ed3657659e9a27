"""The score table of any study."""

from gele_ray.report.basis import basis
from gele_ray.report.results import StudyResults
from gele_ray.report.table import Column, Entry, Table
from gele_ray.stats.metrics import metric_title

VALIDATION_UP_TO_DATASETS = 3  # beyond that the table would not fit a page


def score_table(results: StudyResults) -> Table:
    first = ["validation"] if len(results.datasets) <= VALIDATION_UP_TO_DATASETS else []
    shown = [(d, split) for d in results.datasets for split in first + results.test_splits(d)]
    columns = [Column(split, results.title(dataset), right=True) for dataset, split in shown]
    rows: list[list[Entry]] = [
        [model, *(results.score(dataset, model, split) for dataset, split in shown)]
        for model in results.models
    ]
    caption = f"{results.about['name']}: {metric_title(results.about['metric'])} (%)."
    return Table(caption, [Column("Model"), *columns], rows, basis(results))

"""A study's results with nothing that quotes its texts, to be sent elsewhere."""

import json
from dataclasses import replace

import polars as pl

from gele_ray.results.stored import StudyResults

WITHHELD = "(withheld)"


def without_texts(results: StudyResults) -> StudyResults:
    """Returns the results less all that can quote a text: the examples, the notes on the data,
    the messages of errors, and the answers from elsewhere that are no class."""
    datasets = {name: replace(about, notes=[]) for name, about in results.index.datasets.items()}
    runs = results.runs.with_columns(
        cause=pl.when(pl.col("cause").is_not_null()).then(pl.lit(WITHHELD)),
        details=pl.col("details").map_elements(_without_answers, pl.String),
    )
    index = replace(results.index, datasets=datasets, has_texts=False)
    return _WithoutTexts(results.folder, results.name, index, runs, results.rescored_by)


class _WithoutTexts(StudyResults):
    def examples(self, dataset: str) -> pl.DataFrame:
        return super().examples(dataset).with_columns(text=pl.lit(None, pl.String))


def _without_answers(details: str) -> str:
    found = json.loads(details)
    if found.get("no_class_answers"):
        found["no_class_answers"] = [WITHHELD]
    return json.dumps(found)

"""Which rows of a study luck in the search can move, and whether a verdict covers that."""

import math

import polars as pl

from gele_ray.results.findings import Finding
from gele_ray.results.stored import StudyResults

LEAST_SEARCHES = 3  # from which a search, and no longer a seed, is the unit of a verdict
LEAST_LUCK = 0.005  # the s.d. between searches that is assumed, however alike the trials are


def depends_on_luck(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether another search with the same budget could have chosen other settings."""
    cell = results.cell(dataset, model)
    if cell and cell.members:
        return any(depends_on_luck(results, dataset, member) for member in cell.members)
    if cell is None or len(cell.trials) < 2:
        return False
    return not (cell.enumerated and results.index.models[model].deterministic)


def by_search(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether the model's verdicts take each search as one repeat."""
    enough = results.searches(dataset, model) >= LEAST_SEARCHES
    return enough and depends_on_luck(results, dataset, model)


def is_uncovered(results: StudyResults, dataset: str, model: str) -> bool:
    return depends_on_luck(results, dataset, model) and not by_search(results, dataset, model)


def could_undo(results: StudyResults, finding: Finding) -> bool:
    """Whether luck in the search could have carried a significant difference clear of 0.

    A row's luck is guessed as the spread of the better half of its trials. It is only for advice.
    """
    dataset, verdict, variance = finding.dataset, finding.verdict, 0.0
    if verdict.word not in ("better", "worse") or verdict.low is None or verdict.high is None:
        return False
    for model, weight in finding.question.weights.items():
        if is_uncovered(results, dataset, model):
            trials = results.runs.filter(dataset=dataset, model=model, stage="search")
            better = pl.col("validation_score") >= pl.median("validation_score")
            spread = trials.filter(better).select(pl.std("validation_score", 0)).item() or 0
            variance += (weight * max(LEAST_LUCK, spread)) ** 2
    return min(abs(verdict.low), abs(verdict.high)) < 2 * math.sqrt(variance)

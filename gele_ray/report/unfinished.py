"""Says which rows halving dropped, and which the time limit left unfinished."""

from gele_ray.common.time_limit import TimeLimit
from gele_ray.common.units import listed
from gele_ray.report.formats.table import points
from gele_ray.results.stored import StudyResults
from gele_ray.results.stored_study import Place
from gele_ray.store.index import CellEntry

DROPPED, NOT_REACHED = "dropped", "not reached"


def why_no_score(results: StudyResults, dataset: str, model: str) -> str | None:
    """What a table shows in place of a dash, if the row has no score for one of these reasons."""
    cells = results.cells_by_place.get((dataset, model), [])
    if any(cell.dropped for cell in cells):
        return DROPPED
    is_paused = results.index.paused_after and _is_unfinished(results, dataset, model)
    return NOT_REACHED if is_paused and model not in results.scored(dataset) else None


def halving_notes(results: StudyResults, places: list[Place]) -> list[str]:
    notes: list[str] = []
    tuned: dict[str, None] = {}
    for dataset, model in places:
        cell = results.cells_by_place[dataset, model][0]
        if cell.dropped:
            score = f"{points(100 * cell.dropped.score)} on validation"
            notes.append(f"{model} was dropped{results.where(dataset)} at {_rung(cell, score)}.")
        elif cell.finals and len(cell.trials) > 1 and _starts_on_a_part(results, cell):
            tuned[model] = None
    if notes:
        notes.append("A dropped row had less training than the others, so it gets no verdict.")
    if tuned:
        notes.append(
            f"The trials of {listed(tuned)} were compared by successive halving, which starts on "
            "part of the train split."
        )
    return notes


def pause_notes(results: StudyResults) -> list[str]:
    if not (seconds := results.index.paused_after):
        return []
    unscored: list[str] = []
    partial: list[str] = []
    for dataset, about in results.index.datasets.items():
        where = f" on {about.title}" if len(results.index.datasets) > 1 else ""
        for model in results.models:
            if _is_unfinished(results, dataset, model):
                (partial if model in results.scored(dataset) else unscored).append(model + where)
    sentences = [f"Paused at the time limit of {TimeLimit(seconds)}."]
    if unscored:
        sentences.append(f"Not reached: {listed(unscored, most=20)}.")
    if partial:
        sentences.append(f"Scored on the work so far: {listed(partial, most=20)}.")
    return [" ".join([*sentences, "The same command goes on from here."])]


def _is_unfinished(results: StudyResults, dataset: str, model: str) -> bool:
    if not (cells := results.cells_by_place.get((dataset, model))):
        return not results.index.models[model].unavailable
    return any(cell.outcome == "paused" and not cell.failures for cell in cells)


def _rung(cell: CellEntry, score: str) -> str:
    assert cell.dropped
    if not (rung := cell.dropped.rung):
        return f"rung 0: frozen, its encoder has {score}, and only the leading one is tuned"
    return f"rung {rung}, with {score} from {cell.rungs[rung - 1]:,} training rows"


def _starts_on_a_part(results: StudyResults, cell: CellEntry) -> bool:
    return bool(cell.rungs) and cell.rungs[0] < results.index.training_rows(
        cell.dataset, cell.model
    )

"""The notes on rows that were not trained to the end: dropped by halving, left unfinished by the
time limit, combined from others, or imported."""

import json
from collections.abc import Mapping

from gele_ray.common.time_limit import TimeLimit
from gele_ray.common.units import listed, plural, some
from gele_ray.models.blend import Blend
from gele_ray.report.table import percent
from gele_ray.results.stored import Place, StudyResults
from gele_ray.stats.metrics import metric_of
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
            notes.append(f"{model} was dropped{results.where(dataset)}{_why_dropped(cell)}.")
        elif cell.finals and len(cell.trials) > 1 and _starts_on_a_part(results, cell):
            tuned[model] = None
    if notes:
        notes.append("A dropped model had less training than the others, so it gets no verdict.")
    if tuned:
        notes.append(
            f"The settings of {listed(tuned)} were chosen by successive halving: all were tried on "
            "part of the train split, and only the better ones on more."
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


def _why_dropped(cell: CellEntry) -> str:
    assert cell.dropped
    score = f"{percent(cell.dropped.score) or 'no score'} on validation"
    if not (rung := cell.dropped.rung):
        return f": only the best frozen encoder is tuned, and its own had {score}"
    return f" early, with {score} after a try on {cell.rungs[rung - 1]:,} training rows"


def _starts_on_a_part(results: StudyResults, cell: CellEntry) -> bool:
    whole = results.index.training_rows(cell.dataset, cell.model)
    return bool(cell.rungs) and cell.rungs[0] < whole


def derived_notes(results: StudyResults, places: list[Place]) -> list[str]:
    """Says what each row that was not trained combines, or what its file holds."""
    notes = []
    for dataset, model in places:
        kind = results.index.models[model].kind
        if model in results.scored(dataset) and kind != "trained":
            notes += (_combined if kind == "combined" else _imported)(results, dataset, model)
    return list(dict.fromkeys(notes))


def with_shares(members: Mapping[str, float | None]) -> str:
    """Lists the members that take part, those with the largest share first."""
    ranked = sorted(members.items(), key=lambda member: -(member[1] or 0))
    return listed(
        name if share is None else f"{name} ({share:.0%})" for name, share in ranked if share != 0
    )


def _combined(results: StudyResults, dataset: str, model: str) -> list[str]:
    cells = results.cells_by_place[dataset, model]
    if not (members := cells[0].members):
        return []
    is_alone = len(cells) == 1 and len(set(cells[0].finals)) == 1
    if None in members.values():
        return [f"{model} combines {with_shares(members)}{results.where(dataset)}."]
    if results.index.models[model].settings.get("weights"):
        return [f"{model} combines {listed(members)}{results.where(dataset)}, with given weights."]
    notes = [
        f"{model} combines {with_shares(members)}{results.where(dataset)}"
        f"{'' if is_alone else ' in its first run'}. Its validation score comes from rows that "
        "had no say in those weights."
    ]
    if (trees := results.detail(dataset, model, "trees")) is not None:
        notes.append(
            f"{model} corrects that blend with decision trees that read the columns."
            if trees
            else f"{model} is only that blend, as the columns did not help it on the train split."
        )
    if more := results.members_with_validation(dataset, model):
        notes.append(
            f"Within {model}, {listed(more)} also trained on the validation rows, so it is not "
            "tested against models that did not. Sweep again to compare them on equal rows."
        )
    return notes + _rarity(results, dataset, model)


def _rarity(results: StudyResults, dataset: str, model: str) -> list[str]:
    is_blend = results.index.models[model].family == Blend.family
    metric = metric_of(results.index.metric)
    leans = is_blend and any(metric.rarity_powers)
    shares = [cell.members.values() for cell in results.cells_by_place[dataset, model]]
    has_several = any(sum(map(bool, own)) > 1 for own in shares)
    if not (leans and has_several) or results.index.datasets[dataset].task.fits_thresholds:
        return []
    shifts = "may also shift" if metric.is_function else "also shifts"
    return [
        f"For {metric.title}, {model} {shifts} its answers towards rare "
        "classes. Its members do not, so a gain may come from that shift as well as from combining."
    ]


def _imported(results: StudyResults, dataset: str, model: str) -> list[str]:
    finals = results.finals(dataset, model)
    runs = finals["seed"].n_unique()
    covers = ", so its verdicts are about these answers alone" if runs == 1 else ""
    notes = [f"{model} was not tuned here: its file is {plural(runs, 'run')}{covers}."]
    details = list(map(json.loads, finals["details"]))
    if model in results.exports:
        notes = [f"{model} is an export, tested as it is, with an answer for every text."]
        if lacked := details[0]["lacked_classes"]:
            notes.append(f"{model} does not know the class {some(lacked)}.")
    if count := sum(run["no_class"] for run in details):
        answers = dict.fromkeys(answer for run in details for answer in run["no_class_answers"])
        notes.append(
            f"{model} gave {plural(count, 'answer')} that {'is' if count == 1 else 'are'} "
            f"no class, each counted as an error: {some(answers)}."
        )
    return notes

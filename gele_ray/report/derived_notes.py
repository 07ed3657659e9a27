"""The notes on rows that were not trained: what they combine, or what their file holds."""

import json
from collections.abc import Mapping

from gele_ray.common.units import listed, plural, some
from gele_ray.models.blend import Blend, rarity_power
from gele_ray.results.stored import StudyResults
from gele_ray.results.stored_study import Place
from gele_ray.stats.metrics import metric_title


def derived_notes(results: StudyResults, places: list[Place]) -> list[str]:
    notes = []
    for dataset, model in places:
        if model in results.scored(dataset) and model in results.of_kind("combined"):
            notes += _combined(results, dataset, model)
        if model in results.scored(dataset) and model in results.of_kind("imported"):
            notes += _imported(results, dataset, model)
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
    notes = [
        f"{model} combines {with_shares(members)}{results.where(dataset)}"
        f"{'' if is_alone else ' in its first run'}. Its weights come from validation, where its "
        "own score is cross-fitted."
    ]
    if more := results.members_with_validation(dataset, model):
        notes.append(
            f"Within {model}, {listed(more)} also trained on the validation rows, so it is not "
            "tested against rows that did not. Sweep again to compare them on equal rows."
        )
    return notes + _rarity(results, dataset, model)


def _rarity(results: StudyResults, dataset: str, model: str) -> list[str]:
    is_blend = results.index.models[model].family == Blend.family
    leans = is_blend and rarity_power(results.index.metric)
    shares = [cell.members.values() for cell in results.cells_by_place[dataset, model]]
    has_several = any(sum(map(bool, own)) > 1 for own in shares)
    if not (leans and has_several) or results.index.datasets[dataset].task.fits_thresholds:
        return []
    return [
        f"For {metric_title(results.index.metric)}, {model} also shifts its answers towards rare "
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

"""Explains why finished cells will be trained or computed again."""

from gele_ray.common.units import listed
from gele_ray.models.derived import Exported
from gele_ray.schedule.schedule import Schedule
from gele_ray.schedule.study_index import describe_study, row_keys
from gele_ray.stats.metrics import metric_title
from gele_ray.store.index import CellEntry, DatasetEntry, RowEntry, StudyIndex

Causes = dict[str, str]  # what changed, each with a sentence that explains it, or none


def changes(schedule: Schedule) -> list[str]:
    if not schedule.has_work or (old := schedule.earlier) is None:
        return []
    study, new = schedule.scope.study, describe_study(schedule.scope, schedule.inputs, old)
    finished = {cell.key[:2]: cell for cell in old.cells}
    redone = [cell.spec.key[:2] for cell in schedule.unfinished if not cell.complete]
    redone += [cell.key[:2] for cell in schedule.derived_cells if not cell.complete]
    lines, explanations = list[str](), list[str]()
    for dataset, model in (place for place in dict.fromkeys(redone) if place in finished):
        before, now, cell = old.models[model], new.models[model], finished[dataset, model]
        causes = _of_the_row(before, now, cell) | _of_an_old_blend(cell)
        if (old.metric, old.metric_code) != (new.metric, new.metric_code):
            causes["the metric"] = "" if study.metric else _chosen_metric(old, new)
        elif not causes and before.key not in row_keys(study, model, new.metric):
            causes = _of_its_key(cell, old, new)
        causes |= _of_the_data(dataset, old, new)
        if causes:
            verb = "Training" if now.kind == "trained" else "Computing"
            lines.append(f"{verb} {model} again: {' and '.join(causes)} changed.")
            explanations += filter(None, causes.values())
    return list(dict.fromkeys(lines + explanations))


def _of_the_row(before: RowEntry, now: RowEntry, cell: CellEntry) -> Causes:
    if before.family != now.family:
        return {"its model": ""}
    names = before.settings.keys() | now.settings.keys()
    differing = sorted(n for n in names if before.settings.get(n) != now.settings.get(n))
    causes = {
        "its code": before.code != now.code,
        f"its {', '.join(differing)}": differing,
        "its train_rows": before.train_rows != now.train_rows,
        "its adapt": before.adapt != now.adapt,
        "its search space": before.space != now.space,
        "its pretrained files" if now.kind == "trained" else "its file": (
            before.pretrained != now.pretrained
        ),
        **({cell.outdated.change: True} if cell.outdated else {}),
    }
    return {cause: "" for cause, holds in causes.items() if holds}


def _of_an_old_blend(cell: CellEntry) -> Causes:
    explanation = (
        f"Within the stored {cell.model}, {listed(cell.members_with_validation)} also trained on "
        "the validation rows, and its rivals did not. Now all are tested on the same training rows."
    )
    return {"its members' training rows": explanation} if cell.members_with_validation else {}


def _of_its_key(cell: CellEntry, old: StudyIndex, new: StudyIndex) -> Causes:
    """For a row that is declared as it was, only its members or its revision can be new."""
    old_keys, new_keys = (
        [row.key for row in index.models.values() if row.kind == "trained"] for index in (old, new)
    )
    if cell.members and old_keys != new_keys:
        return {"the study's trained models": ""}
    return {"the way in which it is fitted": ""}


def _chosen_metric(old: StudyIndex, new: StudyIndex) -> str:
    return (
        f"The study names no metric, so it takes the one that suits its data, "
        f"{metric_title(new.metric)}. To keep the stored runs' metric, give it "
        f"{'its function again' if old.metric_code else f'metric={old.metric!r}'}."
    )


def _of_the_data(name: str, old: StudyIndex, new: StudyIndex) -> Causes:
    before, now = old.datasets[name], new.datasets[name]
    if before.key == now.key:
        return {}
    if before.source not in (None, now.source):
        return {f"the data of {name}": ""}
    if len(before.folds) != len(now.folds):
        return {"the number of folds": ""}
    causes, classes = {}, [list(entry.splits["train"].labels) for entry in (before, now)]
    shared = [[label for label in own if label in other] for own, other in (classes, classes[::-1])]
    if shared[0] != shared[1]:
        causes[f"the order of the classes of {name}"] = (
            "Numbers in the names of classes are now ordered by value, as in 1, 2, 10."
        )
        if _rows_of(before) == _rows_of(now):
            return causes
    return {f"the splits of {name}": _why_other_splits(name, old, new), **causes}


def _rows_of(dataset: DatasetEntry) -> list[object]:
    folds = (dataset.splits, *dataset.folds)
    return [(name, s.fingerprint, s.numbering) for fold in folds for name, s in fold.items()]


def _why_other_splits(name: str, old: StudyIndex, new: StudyIndex) -> str:
    before, now = old.datasets[name], new.datasets[name]
    if options := [key for key, was in before.reading.items() if now.reading.get(key, was) != was]:
        return f"{name} is read with another {listed(options)}."
    if before.split_revision != now.split_revision:
        return (
            "An earlier release made the stored splits. This one reads files, finds copies and "
            "divides rows by other rules, so the splits can change even where the files did not."
        )
    rows = [*old.models.values(), *new.models.values()]
    if any(row.family == Exported.family for row in rows):
        return f"The texts that an export has seen leave the test splits of {name}."
    return ""

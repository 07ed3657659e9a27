"""Explains why finished cells will be trained again."""

from gele_ray.planning.plan import Plan
from gele_ray.planning.record import describe_study


def changes(plan: Plan) -> list[str]:
    if not plan.unfinished or (old := plan.earlier) is None:
        return []
    new, lines = describe_study(plan, old), []
    finished = {cell.key: cell for cell in old.cells}
    for key in (cell.spec.key for cell in plan.unfinished if cell.spec.key in finished):
        before, now = old.models[key.model], new.models[key.model]
        names = before.settings.keys() | now.settings.keys()
        differing = sorted(n for n in names if before.settings.get(n) != now.settings.get(n))
        data = old.datasets[key.dataset].key, new.datasets[key.dataset].key
        outdated = finished[key].outdated
        causes = {
            "its code": before.code != now.code,
            f"its {', '.join(differing)}": differing,
            "its train_rows": before.train_rows != now.train_rows,
            "its search space": before.space != now.space,
            "its pretrained files": before.pretrained != now.pretrained,
            **({outdated.change: True} if outdated else {}),
            "the metric": old.metric != new.metric,
            f"the data of {key.dataset}": data[0] != data[1],
        }
        if changed := [cause for cause, holds in causes.items() if holds]:
            lines.append(f"Training {key.model} again: {' and '.join(changed)} changed.")
    return list(dict.fromkeys(lines))

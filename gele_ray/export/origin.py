"""What an export says of where it came from: the study, the run, its scores and any warnings."""

from itertools import repeat
from typing import Any

from gele_ray import __version__
from gele_ray.common.units import listed, milliseconds
from gele_ray.export.choice import stated_scores
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.row_titles import resolved_row
from gele_ray.results.stored import StudyResults
from gele_ray.store.runs import Run


def origin_of(results: StudyResults, dataset: str, model: str, run: Run) -> dict[str, Any]:
    row = results.finals(dataset, model).filter(path=run.path).row(0, named=True)
    about = results.index.models[model]
    return {
        "study": results.name,
        "dataset": dataset,
        "model": model,
        "seed": run.seed,
        "fold": row["fold"],
        "search": row["search"],
        "run_id": run.run_id,
        "metric": results.metric,
        **stated_scores(results, dataset, model, row["seed"]),
        "warnings": [
            *_unlearnt(results, dataset, model),
            *_too_slow(results, dataset, model),
            *results.support_warnings(dataset),
            *_with_validation(results, dataset, model),
        ],
        # Without the encoder, which may be a path on this machine.
        "settings": {**resolved_row(about, run.settings).settings, "encoder": None},
        "pretrained": about.pretrained_name,
        "members": {},
        "refit_rows": None,
        "refit_changes": [],
        "gele_ray": __version__,
    }


def members_origin(results: StudyResults, run: Run, names: list[str]) -> dict[str, Any]:
    encoders = (results.index.models[name].pretrained_name for name in names)
    return {
        "members": dict(zip(names, run.details["shares"] or repeat(None), strict=False)),
        "pretrained": listed(dict.fromkeys(filter(None, encoders))) or None,
    }


def _with_validation(results: StudyResults, dataset: str, model: str) -> list[str]:
    members = results.cells_by_place[dataset, model][0].members_with_validation
    return [f"In the study, {listed(members)} trained on validation too."] if members else []


def _too_slow(results: StudyResults, dataset: str, model: str) -> list[str]:
    if results.is_fast_enough(dataset, model):
        return []
    return [f"{model} does not answer within {milliseconds(results.index.max_latency or 0)}."]


def _unlearnt(results: StudyResults, dataset: str, model: str) -> list[str]:
    if Comparisons(results).chance[dataset].has_learnt(model):
        return []
    return [f"{model} does not beat guessing on test, so the study does not recommend it."]

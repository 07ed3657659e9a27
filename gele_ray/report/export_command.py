"""The command that exports the recommended row, or the reason why there is none."""

import json
import shlex
from collections.abc import Callable
from itertools import count

from gele_ray.data.all_rows import why_not_all_rows
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.recommendation import recommend
from gele_ray.results.stored import StudyResults
from gele_ray.store.runs import WEIGHTS, Run, Runs


def export_command(study: Comparisons, dataset: str, folder: str, to: str) -> str | None:
    """It trains the row on all labelled rows first, where that can be done."""
    results, model = study.results, _recommended(study, dataset)
    if model is None or _obstacle(results, dataset, model):
        return None
    members = _members(results, dataset, _with_weights(results, dataset, model))
    rows = [results.index.models[name] for name in (model, *filter(None, members))]
    about = results.index.datasets[dataset]
    can_refit = not (any(row.adapt for row in rows) or why_not_all_rows(about, about.corpus))
    words = [
        *("gele-ray", "export", f"./{folder}" if folder.startswith("-") else folder),
        f"--study={results.name}",
        *([f"--dataset={dataset}"] if len(results.datasets) > 1 else []),
        f"--model={model}",
        "--refit" if can_refit else "--no-refit",
        *(["--trust-code"] if any(row.code for row in rows) else []),
        f"--to={to}",
    ]
    return shlex.join(words)


def why_no_export(study: Comparisons, dataset: str) -> list[str]:
    model = _recommended(study, dataset)
    obstacle = model and _obstacle(study.results, dataset, model)
    return [f"{model} cannot be exported. {obstacle}"] if obstacle else []


def unused_name(is_taken: Callable[[str], bool]) -> str:
    """Returns a name for the export's folder, as `export` overwrites none."""
    names = (f"model{number if number > 1 else ''}" for number in count(1))
    return next(name for name in names if not is_taken(name))


def _recommended(study: Comparisons, dataset: str) -> str | None:
    """The recommended row, if it was made here."""
    found = recommend(study, dataset)
    is_imported = found and found.recommended in study.results.of_kind("imported")
    return found.recommended if found and not is_imported else None


def _obstacle(results: StudyResults, dataset: str, model: str) -> str | None:
    if kept := _with_weights(results, dataset, model):
        is_stale = None in _members(results, dataset, kept)
        return f"A member has been trained anew since. Sweep {model} again." if is_stale else None
    cell = results.cells_by_place[dataset, model][0]
    for name in (model, *(name for name, share in cell.members.items() if share != 0)):
        if any("weights_error" in json.loads(d) for d in results.finals(dataset, name)["details"]):
            # The cause may quote a text or a path, and the page is for sharing.
            return f"The weights of {name} could not be saved; its runs' `details` say why."
    return "No run kept its weights. Sweep into a new results folder without --keep-weights none."


def _with_weights(results: StudyResults, dataset: str, model: str) -> list[Run]:
    paths = results.finals(dataset, model)["path"].unique(maintain_order=True)
    return [run for run in map(Runs(results.folder).attempt, paths) if WEIGHTS in run.files]


def _members(results: StudyResults, dataset: str, runs: list[Run]) -> list[str | None]:
    """Names the rows that these runs combine. A run that has left the study has None."""
    rows = dict(results.runs.filter(dataset=dataset, status="done")["run_id", "model"].rows())
    return [rows.get(member) for run in runs for member in run.details.get("members", ())]

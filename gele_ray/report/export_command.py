"""The command that trains the recommended row on all labelled rows, and exports it."""

import shlex

from gele_ray.results.comparisons import Comparisons
from gele_ray.results.recommendation import recommend


def export_command(study: Comparisons, dataset: str, folder: str) -> str | None:
    results, found = study.results, recommend(study, dataset)
    if found is None or found.recommended in (None, *results.of_kind("imported")):
        return None
    members = results.cells_by_place[dataset, found.leader][0].members
    rows = [found.leader, *(name for name, share in members.items() if share != 0)]
    words = [
        *("gele-ray", "export", f"./{folder}" if folder.startswith("-") else folder),
        f"--study={results.name}",
        *([f"--dataset={dataset}"] if len(results.datasets) > 1 else []),
        f"--model={found.leader}",
        "--no-refit" if any(results.index.models[name].adapt for name in rows) else "--refit",
        *(["--trust-code"] if any(results.index.models[name].code for name in rows) else []),
        "--to=model",
    ]
    return shlex.join(words)

"""The files that an export holds: its models' weights and sources, and its texts' hashes."""

from pathlib import Path
from typing import Any

import numpy as np

from gele_ray.export.pretrained_files import with_its_files
from gele_ray.inference.checks import (
    SEEN_TEXTS,
    members_of,
)
from gele_ray.models import saved
from gele_ray.results.stored import StudyResults
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.store.text_hashes import read_text_hashes

Contents = tuple[dict[str, Any], dict[str, bytes | Path]]  # a model's description, and its files


def trained_model(runs: Runs, run: Run, data: Path | None) -> Contents:
    stored, files = runs.model(run), dict[str, bytes | Path]({WEIGHTS: runs.file(run, WEIGHTS)})
    built = saved.from_json(stored)
    if built.predicts_with_pretrained and (pinned := with_its_files(built, data).pinned):
        files |= {f"pretrained/{name}": pinned.folder / name for name in pinned.names}
    for setting, code in stored["code"].items():
        sources, code["files"] = code["files"], list(code["files"])
        files |= {f"source/{setting}/{name}": text.encode() for name, text in sources.items()}
    return stored, files


def combined_model(runs: Runs, run: Run, members: list[Contents]) -> Contents:
    about = {"family": run.family, "settings": run.settings, "code": {}, "pretrained": None}
    stored = about | {"members": [member for member, _ in members]}
    files = dict[str, bytes | Path]({WEIGHTS: runs.file(run, WEIGHTS)})
    for place, (_, member_files) in zip(members_of(stored), members, strict=True):
        files |= {f"{place}{name}": content for name, content in member_files.items()}
    return stored, files


def seen_texts(results: StudyResults, dataset: str, everything: bool) -> dict[str, bytes]:
    """Returns the file with the hashes of the texts that the model was trained or chosen on."""
    splits = results.index.datasets[dataset].splits
    seen = splits.values() if everything else (splits["train"], splits["validation"])
    if not results.index.has_texts:
        return {}
    found = [read_text_hashes(results.folder, results.name, split) for split in seen]
    if len(hashes := [part for part in found if part is not None]) < len(found):
        return {}
    return {SEEN_TEXTS: to_safetensors({"hashes": np.unique(np.concat(hashes)).view(np.int64)})}

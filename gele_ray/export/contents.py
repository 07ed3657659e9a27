"""What an export holds: its models' weights and sources, and the names of its texts' hashes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gele_ray.common.errors import StorageError
from gele_ray.data.corpus import Split
from gele_ray.export.pretrained_files import with_its_files
from gele_ray.inference.checks import members_of
from gele_ray.models import saved
from gele_ray.models.classifier import Arrays
from gele_ray.results.stored import StudyResults
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.store.text_hashes import remember_folder, write_text_hashes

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


def combined_model(run: Run, fitted: Arrays, members: list[Contents]) -> Contents:
    about = {"family": run.family, "settings": run.settings, "code": {}, "pretrained": None}
    stored = about | {"members": [member for member, _ in members]}
    files = dict[str, bytes | Path]({WEIGHTS: to_safetensors(fitted)})
    for place, (_, member_files) in zip(members_of(stored), members, strict=True):
        files |= {f"{place}{name}": content for name, content in member_files.items()}
    return stored, files


def seen_texts(results: StudyResults, splits: list[Split]) -> dict[str, Any] | None:
    """Names the hashes of the texts that the model has seen, which stay in the results folder."""
    if not results.index.has_texts:
        return None
    fingerprints = [split.fingerprint for split in splits]
    with suppress(StorageError):  # a folder that is only read can still be exported from
        write_text_hashes(results.folder, results.name, splits)
        remember_folder(results.folder, results.name, fingerprints)
    return {"study": results.name, "splits": fingerprints}

"""Puts an export's files on disk, so that the folder appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gele_ray.common import checksums
from gele_ray.common.errors import InputError
from gele_ray.common.hashing import hash_file
from gele_ray.common.whole_files import ASIDE, finished_files, new_files, require_writable
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import saved
from gele_ray.store.runs import MODEL, WEIGHTS
from gele_ray.task.decision import Decision
from gele_ray.task.labels import label_values


def require_vacant(to: Path) -> None:
    """Refuses a place that holds anything but what a killed export left, or cannot be written."""
    place = to.resolve()
    if place.exists() and not place.is_dir():
        raise InputError(f"{to} is there already. Export to a new or empty folder.")
    if place.exists() and (held := finished_files(place)):
        raise InputError(
            f"{to} is there already, and holds {held[0].name}. Export to a new or empty folder."
        )
    require_writable(place)


@contextmanager
def new_folder(to: Path) -> Iterator[Path]:
    """Yields a folder to fill, whose files then appear in `to`: all of them, or no model."""
    with new_files(to, last=(MODEL, "model.onnx")) as home:
        yield home
        require_vacant(to)  # another command may have filled it since this one began


def write_files(home: Path, description: dict[str, Any], files: dict[str, bytes | Path]) -> None:
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, home / name)
        else:
            (home / name).write_bytes(content)
    hashes = {name: hash_file(home / name) for name in files}
    (home / MODEL).write_bytes(checksums.to_json({**description, "sha256": hashes}))


def convert_to_onnx(home: Path, description: dict[str, Any], decision: Decision) -> list[str]:
    """Replaces the ordinary export in `home` by one for onnxruntime. Returns its files' names."""
    from gele_ray.export.onnx_files import write_onnx

    ordinary = home.rename(home.with_name(ASIDE))
    home.mkdir()
    model = saved.from_json(description, str(ordinary / "pretrained"))
    classifier = TrainedScorer(model, (ordinary / WEIGHTS).read_bytes(), decision.task).classifier
    classes = label_values(description["classes"], description["label_type"])
    write_onnx(home, model, classifier, decision, classes)
    return sorted(path.name for path in home.iterdir())

"""Puts an export's files on disk, so that the folder appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gele_ray.common import checksums
from gele_ray.common.hashing import hash_file
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import saved
from gele_ray.store.runs import MODEL, WEIGHTS
from gele_ray.task.decision import Decision


@contextmanager
def new_folder(to: Path) -> Iterator[Path]:
    """Yields a folder to fill, whose files then appear in `to`: all of them, or no model.

    A folder that is there already stays, as it may be somebody's working folder or a mount.
    """
    beside = to if to.exists() else to.parent
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=beside, prefix=".export-") as scratch:
        (home := Path(scratch, "model")).mkdir()
        yield home
        if beside != to:
            home.rename(to)
            return
        for path in sorted(home.iterdir(), key=lambda path: path.name in (MODEL, "model.onnx")):
            path.rename(to / path.name)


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

    ordinary = home.rename(home.with_name("ordinary"))
    home.mkdir()
    model = saved.from_json(description, str(ordinary / "pretrained"))
    classifier = TrainedScorer(model, (ordinary / WEIGHTS).read_bytes(), decision.task).classifier
    write_onnx(home, model, classifier, decision, description["classes"])
    return sorted(path.name for path in home.iterdir())

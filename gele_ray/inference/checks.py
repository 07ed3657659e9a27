"""What is checked before an export is loaded, as it may come from someone else."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import hash_file
from gele_ray.common.units import listed
from gele_ray.store.files import checked_json
from gele_ray.store.migrations import records
from gele_ray.store.runs import MODEL, WEIGHTS

FORMAT = 2
FAMILIARITY = "familiarity.safetensors"
_READ_BY_LOADING = [
    f"{place}{files}"
    for place in ("", "members/*/")
    for files in ("source/**/*.py", "pretrained/**/*")
]


def checked_description(home: Path, trust_code: bool) -> dict[str, Any]:
    """Returns the content of model.json, if the folder is whole and may be loaded."""
    if (home / "model.onnx").exists():
        raise InputError(f"{home} is an export for onnxruntime. Its README.md shows how to use it.")
    try:
        about: dict[str, Any] = json.loads(content := (home / MODEL).read_bytes())
        version = int(about["format"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{home} is not an exported model: it has no sound model.json.") from None
    if version > FORMAT:
        raise InputError(
            f"{home} has export format {version}, and this gele-ray reads up to {FORMAT}. "
            "Upgrade gele-ray."
        )
    changed = InputError(f"{home / MODEL} is changed. Copy or export the model again.")
    try:
        hashes, needed = dict(about["sha256"]), [*weight_files(about), *source_files(about)]
        check_inside([*hashes, *needed, *pretrained_files(about)], str(home / MODEL))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise changed from None
    _check_files(home, hashes, needed)
    if checked_json(content) is None:
        raise changed
    if has_code(about) and not trust_code:
        files = listed([str(home / name) for name in source_files(about) or ["source"]])
        raise InputError(
            f"This model would run the Python code in {files}, which can do anything that you "
            "can. If you trust the folder, give --trust-code, or trust_code=True in Python."
        )
    return {"label_type": "text", "seen_texts": None} | records.export(about)


def is_export(folder: Path) -> bool:
    """Tells an export, of either kind, from the folder of a Hugging Face model."""
    has_its_file = (folder / MODEL).is_file() or (folder / "labels.json").is_file()
    return has_its_file and not (folder / "config.json").exists()


def members_of(about: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A combined model's members, by their folders. Each is laid out as a model by itself."""
    members = {f"members/{n}/": member for n, member in enumerate(about.get("members", ()), 1)}
    if any("members" in member for member in members.values()):
        raise InputError("A member of a combined model cannot have members of its own.")
    return members


def _models_in(about: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {"": about, **members_of(about)}


def has_code(about: dict[str, Any]) -> bool:
    return any(model["code"] for model in _models_in(about).values())


def weight_files(about: dict[str, Any]) -> list[str]:
    return [f"{place}{WEIGHTS}" for place in _models_in(about)]


def source_files(about: dict[str, Any]) -> list[str]:
    return [
        f"{place}source/{setting}/{name}"
        for place, model in _models_in(about).items()
        for setting, code in model["code"].items()
        for name in code["files"]
    ]


def pretrained_files(about: dict[str, Any]) -> list[str]:
    return [
        f"{place}pretrained/{name}"
        for place, model in _models_in(about).items()
        for name in (model["pretrained"] or {}).get("names", ())
    ]


def check_inside(names: Iterable[str], owner: str) -> None:
    """Refuses a file's name that leads out of its folder, on any system."""
    for name in names:
        path = PureWindowsPath(name)  # which takes both kinds of slash
        if path.anchor or ".." in path.parts or "//" in name:
            raise InputError(f"{owner} names a file outside the model's folder: {name!r}.")


def _check_files(home: Path, hashes: dict[str, str], needed: list[str]) -> None:
    """Every file that loading could read must be in the list of checksums, and match it."""
    present = [
        path.relative_to(home).as_posix()
        for path in chain.from_iterable(map(home.glob, _READ_BY_LOADING))
        # A link to a folder would hide its files. A file manager's notes start with a dot.
        if path.is_symlink() or (path.is_file() and not path.name.startswith("."))
    ]
    for name in (*needed, *present):
        if name not in hashes:
            raise InputError(
                f"{home / name} is not in the export's list of files, so nothing was loaded. "
                "Copy or export the model again."
            )
    for name, expected in hashes.items():
        if not (home / name).is_file() or hash_file(home / name) != expected:
            raise InputError(
                f"{home / name} is missing or changed. Copy or export the model again."
            )

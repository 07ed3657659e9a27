"""Study files: finding and running one, and printing the one that `compare` leaves."""

import os
import runpy
import sys
import traceback
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from itertools import count
from pathlib import Path
from typing import Any

from gele_ray.common import paths
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.hashing import digest
from gele_ray.common.whole_files import new_file
from gele_ray.data.dataset import Dataset
from gele_ray.models.spaces import Choice, Range
from gele_ray.study.row import Row
from gele_ray.study.study import Study

_MARK = "# Written by gele-ray compare, which will not overwrite it once it is edited: "
_LINE_LENGTH = 100
_ALWAYS_PRINTED = ("encoder", "trials", "seeds")  # even at their defaults, to be seen and edited


def shipped_studies() -> dict[str, Path]:
    """In a wheel they lie inside the package; in a checkout, beside it."""
    inside = paths.PACKAGE / "search_spaces"
    folder = inside if inside.is_dir() else paths.PACKAGE.parent / "search_spaces"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def find_study(given: str) -> Path:
    if Path(given).is_file():
        return Path(given)
    shipped = shipped_studies()
    if "/" in given or "\\" in given or (given.endswith(".py") and given[:-3] not in shipped):
        raise InputError(f"The study file {given} does not exist.")
    name = given.removesuffix(".py")
    if name not in shipped:
        raise unknown("study", given, shipped)
    return shipped[name]


def load_study(path: Path, base: Path | None = None) -> Study:
    """Paths in it are relative to `base`, by default its own folder."""
    file = path.resolve()
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for its neighbours; last, so that none hides a library
    try:
        with paths.relative_to(base or file.parent):
            names = runpy.run_path(str(file), run_name="__study__")
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{where}: {kind}{error}") from None
    study = names.get("study")
    if not isinstance(study, Study):
        raise InputError(f"{path} must set a variable named `study` to a gele_ray.Study.")
    return study


def write_study_file(study: Study, data: Mapping[str, Any], name: str) -> Path:
    """Prints the study into the working folder, under the first name that would cost nobody's
    edits. `data` are the arguments of `labelled_texts` that made its dataset."""
    for number in count(1):
        path = Path(f"{name}_study{number if number > 1 else ''}.py")
        if not os.path.lexists(path) or _is_unedited(path):
            break
    body = _source(study, data).encode(errors="backslashreplace").decode()
    with new_file(path.resolve()) as scratch:
        scratch.write_text(f"{_MARK}{digest(body)[:8]}\n{body}", encoding="utf-8")
    return path


def _is_unedited(path: Path) -> bool:
    content = path.read_text("utf-8", "replace") if path.is_file() else ""
    first, _, body = content.partition("\n")
    return first == f"{_MARK}{digest(body)[:8]}"


def _source(study: Study, data: Mapping[str, Any]) -> str:
    models = [*(row.model for row in study.rows.values()), *study.derived.values()]
    has_spaces = any(row.space for row in study.rows.values())
    lines = [
        *(["from ray import tune", ""] if has_spaces else []),
        "from gele_ray import Row, Search, Study",
        "from gele_ray.data import labelled_texts",
        f"from gele_ray.models import {', '.join(sorted({type(m).__name__ for m in models}))}",
        "",
        "data = labelled_texts(",
        *(f"    {name}={value!r}," for name, value in data.items()),
        ")",
        "",
        _spelt(study, "study = "),
        "",
    ]
    return "\n".join(lines)


def _spelt(value: Any, before: str = "", indent: str = "") -> str:
    """Python that makes the value, after `before`. Users' text appears only through repr."""
    if isinstance(value, Row) and value == Row(value.model):
        value = value.model
    if isinstance(value, Dataset):
        return f"{before}data"
    if isinstance(value, Choice):
        return f"{before}tune.choice({value.values!r})"
    if isinstance(value, Range):
        assert not value.step, "compare searches no range in steps"
        return f"{before}tune.{'log' if value.log else ''}uniform({value.low!r}, {value.high!r})"
    if isinstance(value, Mapping):
        opening, closing, parts = "{", "}", [(f"{key!r}: ", part) for key, part in value.items()]
    elif isinstance(value, list):
        opening, closing, parts = "[", "]", [("", part) for part in value]
    elif is_dataclass(value):
        opening, closing, parts = f"{type(value).__name__}(", ")", _arguments(value)
    else:
        return f"{before}{value!r}"
    inner = f"{indent}    "
    spelt = [_spelt(part, key, inner) for key, part in parts]
    line = f"{before}{opening}{', '.join(spelt)}{closing}"
    if len(indent + line) < _LINE_LENGTH:
        return line
    return "\n".join([before + opening, *(f"{inner}{part}," for part in spelt), indent + closing])


def _arguments(made: Any) -> list[tuple[str, Any]]:
    """A dataclass's arguments, less those at their defaults."""
    found = []
    for item in (item for item in fields(made) if item.repr):
        value = getattr(made, item.name)
        default = item.default if item.default_factory is MISSING else item.default_factory()
        if value != default or item.name in _ALWAYS_PRINTED:
            value = _from_here(value) if item.metadata.get("locates") else value
            found.append(("" if item.name == "model" else f"{item.name}=", value))
    return found


def _from_here(place: str) -> str:
    """Makes a path in the working folder relative, so that it can move with the study file."""
    is_here = Path(place).is_relative_to(Path.cwd())
    return f"./{Path(place).relative_to(Path.cwd())}" if is_here else place

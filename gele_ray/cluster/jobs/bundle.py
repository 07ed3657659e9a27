"""Packs a study file with the modules and data files that it uses, keeping their layout."""

import ast
import json
import os
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gele_ray.common import paths, units
from gele_ray.common.errors import InputError
from gele_ray.common.terminal import say
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.study.study_file import load_study

MAX_PACKED_BYTES = 95 << 20  # Ray's dashboard takes 100 MiB
MAX_UNPACKED_BYTES = 500 << 20  # more is not worth trying
MOVES = "moved.json"


@dataclass(frozen=True)
class Bundle:
    """The paths of the study file and the data folder, as the job sees them."""

    study: str
    data: str | None


def pack(study_file: Path, options: Options, archive: Path) -> Bundle:
    """Zips the study, its code and its data. Data that is too large must be on the head already."""
    study_file, loaded = study_file.resolve(), set(sys.modules)
    with paths.recording_paths() as written:
        study = load_study(study_file)
    code = _with_local_imports({study_file, *_own_modules(set(sys.modules) - loaded)}, study_file)
    written = {text: _plain(path) for text, path in written.items() if path.exists()}
    data = {path: _files_of(path) for path in written.values()}
    data |= {path: [path] for file in code for path in _files_named_in(file) if path not in code}
    given = options.data or os.environ.get("GELE_RAY_DATA")
    data_folder = _plain(Path(given).expanduser()) if given else None
    if data_folder and data_folder.is_dir():
        data[data_folder] = list(_published_files(study, options, data_folder))
    root = Path(os.path.commonpath([path.parent for path in (*code, *data)]))

    def in_job(path: Path) -> str:
        sent = path in code or data.get(path)
        return f"files/{path.relative_to(root).as_posix()}" if sent else str(path)

    sizes = {path: sum(file.stat().st_size for file in files) for path, files in data.items()}
    while True:
        if sum(sizes.values()) <= MAX_UNPACKED_BYTES:
            moves = {t: {"here": in_job(path), "there": str(path)} for t, path in written.items()}
            _write(archive, root, code.union(*data.values()), json.dumps(moves))
            if archive.stat().st_size <= MAX_PACKED_BYTES:
                break
        if not sizes:
            raise InputError(f"The code of {study_file} is too large to send with a job.")
        largest = max(sizes, key=sizes.__getitem__)
        say(
            f"Not sent: {largest}, {units.size(sizes.pop(largest))}, as a job takes "
            f"{units.size(MAX_PACKED_BYTES)} when packed. The head must have it at that path."
        )
        del data[largest]
    is_here = data_folder is not None and data_folder.is_dir()
    return Bundle(in_job(study_file), in_job(data_folder) if data_folder and is_here else given)


def _write(archive: Path, root: Path, files: set[Path], moves: str) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        packed.writestr(MOVES, moves)
        for file in sorted(files):
            packed.write(file, f"files/{file.relative_to(root).as_posix()}")


def _plain(path: Path) -> Path:
    """Removes `..` from a path, but keeps a link's own name, whose suffix gives the format."""
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = (Path(home, name) for home, _, names in os.walk(path) for name in names)
    return [file for file in inside if file.is_file() and ".git" not in file.parts]


def _own_modules(names: set[str]) -> Iterator[Path]:
    """Yields the files of those named modules that are not part of an installed package."""
    places = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
    installed = [Path(place).resolve() for place in (*places, str(paths.PACKAGE))]
    for name in names:
        if found := getattr(sys.modules[name], "__dict__", {}).get("__file__"):
            file = Path(found).resolve()
            is_users_file = "site-packages" not in file.parts and not any(
                map(file.is_relative_to, installed)
            )
            if is_users_file and file.suffix == ".py" and file.is_file():
                yield file


def _with_local_imports(code: set[Path], study_file: Path) -> set[Path]:
    """Adds the modules beside the study file that are imported only inside functions."""
    todo = list(code)
    while todo:
        for node in ast.walk(ast.parse(todo.pop().read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            for name in names:
                top = study_file.parent / name.partition(".")[0]
                found = top.rglob("*.py") if (top / "__init__.py").is_file() else ()
                new = {f for f in (top.with_suffix(".py"), *found) if f.is_file()} - code
                code |= new
                todo += new
    return code


def _files_named_in(file: Path) -> Iterator[Path]:
    """Yields the files that a module names in strings, as in `read_csv(HERE / "texts.csv")`."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            with suppress(OSError, ValueError):
                if not Path(node.value).is_absolute() and (file.parent / node.value).is_file():
                    yield _plain(file.parent / node.value)


def _published_files(study: Study, options: Options, folder: Path) -> Iterator[Path]:
    files: list[Path] = []
    for dataset in study.datasets:
        if options.datasets is None or dataset.name in options.datasets:
            files += dataset.data_files(folder)
    for row in study.needed_rows(options.models or study.models).values():
        if source := row.model.source():
            with suppress(InputError):  # the job says what is missing
                files += source.files(folder).values()
    return (file for file in files if file.is_relative_to(folder) and file.is_file())

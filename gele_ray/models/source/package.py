"""Imports the source that was written for a user's object: a package with a function `entry`."""

import atexit
import importlib.util
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gele_ray.common.hashing import digest
from gele_ray.models.source.slicing import ENTRY_FILE


def package_name(files: dict[str, str]) -> str:
    """It follows from the content, as skops records a class by its module's name."""
    return f"gele_ray_own_{digest(files)}"


def imported(files: dict[str, str]) -> Any:
    """Returns the object. The package is imported once, and stays."""
    if (name := package_name(files)) not in sys.modules:
        folder = Path(tempfile.mkdtemp(prefix="gele-ray-source-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        _import(name, files, folder)
    return sys.modules[name].entry()


@contextmanager
def imported_afresh(files: dict[str, str]) -> Iterator[Any]:
    """Yields the object from an import that nothing has used before, and then forgets that."""
    name = f"gele_ray_trial_{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory(prefix="gele-ray-source-") as folder:
        _import(name, files, Path(folder))
        try:
            yield sys.modules[name].entry()
        finally:
            _forget(name)


def _import(name: str, files: dict[str, str], folder: Path) -> None:
    for file, source in files.items():
        (folder / Path(file).name).write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(name, folder / ENTRY_FILE)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        _forget(name)
        raise


def _forget(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]

"""Resolves paths relative to the study file, also when a job has copied both to a cluster."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
MOVED_VARIABLE = "GELE_RAY_MOVED"  # in a job, names a JSON file: see `cluster/jobs/bundle.py`

_base: ContextVar[Path | None] = ContextVar("base", default=None)
_noted: ContextVar[dict[str, Path] | None] = ContextVar("noted", default=None)


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    token = _base.set(folder)
    try:
        yield
    finally:
        _base.reset(token)


@contextmanager
def recording_paths() -> Iterator[dict[str, Path]]:
    """Collects the paths resolved inside the block, keyed by how they were written."""
    noted: dict[str, Path] = {}
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def resolve(path: str | os.PathLike[str]) -> Path:
    written = os.fspath(path)
    if moved := _moves().get(written):
        return Path(moved["here"]).absolute()
    found = ((_base.get() or Path.cwd()) / Path(written).expanduser()).absolute()
    if (noted := _noted.get()) is not None:
        noted[written] = found
    return found


def for_arrow(path: Path) -> str:
    """Spells a path for pyarrow, which takes UTF-8 even where Python has decoded it as ASCII."""
    return path.as_posix().encode(errors="surrogateescape").decode(errors="surrogateescape")


def original(path: str) -> str:
    """Returns the path that a job's file had on the machine that submitted it."""
    origins = {str(Path(move["here"]).absolute()): move["there"] for move in _moves().values()}
    return origins.get(path, path)


@cache
def _moves() -> dict[str, dict[str, str]]:
    name = os.environ.get(MOVED_VARIABLE)
    return dict(json.loads(Path(name).read_bytes())) if name else {}

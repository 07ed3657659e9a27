"""A path in a study file is relative to that file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_base: ContextVar[Path | None] = ContextVar("base", default=None)


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    token = _base.set(folder)
    try:
        yield
    finally:
        _base.reset(token)


def resolve(path: str | os.PathLike[str]) -> Path:
    return ((_base.get() or Path.cwd()) / Path(path).expanduser()).absolute()

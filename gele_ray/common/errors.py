"""The errors that a command shows as one message, without a traceback."""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

_CANNOT_WRITE: dict[int | None, str] = {
    errno.ENOSPC: "The disk of {} is full. Free some space there.",
    errno.EDQUOT: "The disk of {} is full up to your quota. Free some space there.",
    errno.EROFS: "Cannot write to {}: its disk is read-only. Make it writable.",
    errno.EFBIG: "Cannot write to {}: a file is over the limit of size. Raise that limit.",
}
_CAUSES = _CANNOT_WRITE | {
    errno.EACCES: "Cannot use {}: you do not have permission. Change its owner or its mode.",
    errno.ENOTDIR: "Cannot use {}: a file stands where it needs a folder. Move that file.",
    errno.EEXIST: "Cannot use {}: a file stands where it needs a folder. Move that file.",
}
EXTRAS = {  # the modules by which each is known to be installed
    "datasets": ("datasets",),
    "elmo": ("h5py",),
    "mlflow": ("mlflow",),
    "onnx": ("onnxscript",),
    "serve": ("fastapi", "uvicorn", "grpc_reflection", "mmh3"),
}


class InputError(Exception):
    """Bad input. The message names the thing, its value and the fix."""


class UnavailableError(InputError):
    """Published files are missing. A model that lacks its weights is skipped, not refused."""


class NoSuchModelError(InputError):
    """A model's name that the Hub does not know, most likely a misspelt one."""


class SweepError(Exception):
    """A fault that ends a sweep. Finished runs are kept, and the same command resumes it."""


class PredictionError(Exception):
    """An export that could not be loaded or run on Ray."""


class StorageError(OSError):
    """A disk or an object store has failed. That is never the fault of the run that met it."""

    @classmethod
    def of(cls, error: OSError, place: str, way_out: str = "") -> "StorageError":
        cause = _CAUSES.get(error.errno, "Cannot use {}: {}.").format(place, str(error).rstrip("."))
        return cls(f"{cause} {way_out}".rstrip())

    @classmethod
    @contextmanager
    def within(cls, folder: Path, place: str, way_out: str) -> Iterator[None]:
        """Explains a fault of the folder that the block writes to. Other errors pass."""
        try:
            yield
        except OSError as error:
            home, paths = folder.absolute(), paths_of(error)
            is_here = any(path.is_relative_to(home) or path in home.parents for path in paths)
            if is_here or (is_write_fault(error) and not paths):  # a failed write names no file
                raise cls.of(error, place, way_out) from None
            raise

    @classmethod
    def in_temporary_folder(cls) -> AbstractContextManager[None]:
        folder = Path(tempfile.gettempdir())
        return cls.within(folder, f"the temporary folder {folder}", "Or set TMPDIR to another.")


class CacheError(StorageError):
    """A cached file was deleted or damaged after this command had planned with it."""

    @classmethod
    def lost(cls, path: object) -> "CacheError":
        return cls(
            f"{path} was deleted or damaged while it was in use. Nothing is lost: the next "
            "command rebuilds that part of the cache."
        )


def is_write_fault(error: OSError) -> bool:
    """Whether a disk is full or read-only."""
    return error.errno in _CANNOT_WRITE


def paths_of(error: OSError) -> list[Path]:
    names = (error.filename, error.filename2)
    return [Path(name).absolute() for name in names if isinstance(name, str | os.PathLike)]


def unknown(kind: str, name: object, known: Iterable[str], owner: str = "") -> InputError:
    """Makes the error for a name that is not among `known`, suggesting the closest match."""
    by_lower = {choice.lower(): choice for choice in known}
    near = get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[near[0]]!r}?" if near else ""
    where = f" for {owner}" if owner else ""
    choices = ", ".join(by_lower.values()) or "(none)"
    return InputError(f"Unknown {kind} {name!r}{where}.{hint} Choose from: {choices}.")


def require_extra(extra: str, purpose: str) -> None:
    """Refuses to go on if the packages of an optional extra are not installed."""
    if not all(map(find_spec, EXTRAS[extra])):
        raise InputError(
            f"{purpose} needs the extra {extra!r}: pip install '.[{extra}]' in gele-ray's folder."
        )


def require_count(name: str, value: object, least: int, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and value > most:
        raise InputError(f"{name} must be at most {most:,}, not {value:,}.")

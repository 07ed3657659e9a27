"""A user's class, function or estimator, as it stood when its row was made.

Training runs a copy of the real object. An export cannot hold a pickle, so it holds source, which
is accepted only if importing it gives an object with the same contents.
"""

import atexit
import importlib.util
import pickle
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.models.source.by_value import ValueSlicer
from gele_ray.models.source.contents import Contents, pickled
from gele_ray.models.source.definitions import library_name
from gele_ray.models.source.slicing import ENTRY_FILE, Slicer, entry_for_class

LISTED_ARRAY_BYTES = 20 << 20  # larger arrays are not written out number by number

Home = tuple[str, str]  # of a class or function in the source: its file's name, and its own


@dataclass(frozen=True)
class Code:
    title: str
    files: dict[str, str] = field(compare=False)  # its source; empty if there is an `obstacle`
    revision: str | None = None
    hashed: str | None = None
    # The rest is not saved: one that is read from a results folder or an export has only source.
    named_files: dict[str, str] = field(default_factory=dict)  # their hashes
    obstacle: str | None = field(default=None, compare=False)  # to writing it as source
    defines_anything: bool = field(default=True, compare=False)  # as against libraries' classes
    copy: bytes | None = field(default=None, compare=False, repr=False)
    is_hashed_as_source: bool = field(default=False, compare=False)  # as against by its contents

    @classmethod
    def of(cls, value: Any, revision: object = None) -> "Code":
        title, version = _title(value), None if revision is None else str(revision)
        try:
            contents = Contents(value)
            source = _Source.of(value, contents)
            definitions = [definition for _, definition in contents.definitions]
            homes = [source.homes.get(key) for key, _ in contents.definitions]
            copy = pickled((value, definitions, homes), contents)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else repr(error)
            raise InputError(f"{title} cannot be used in a model: {cause}.") from None

        code = cls(
            title,
            source.files,
            version,
            digest(version, contents.key),
            named_files=contents.files,
            obstacle=source.obstacle,
            defines_anything=bool(definitions),
            copy=copy,
        )
        if version and isinstance(value, type) and not library_name(value):
            return replace(code, hashed=digest(version, entry_for_class(title)), named_files={})
        if not source.is_as_written:
            return code
        # Source as written is the better hash, as no version of Python or of a library changes it.
        return replace(code, hashed=hash_of_source(source.files, version), is_hashed_as_source=True)

    def key(self) -> str:
        """The hash that stands for it in run ids."""
        hashed = self.hashed or hash_of_source(self.files, self.revision)
        return digest(hashed, self.named_files) if self.named_files else hashed

    def with_arguments(self, arguments: dict[str, Any]) -> "Code":
        """Returns the code with the files that these arguments name counted as its own."""
        named = {} if self.revision or self.copy is None else Contents(arguments).files
        return replace(self, named_files=self.named_files | named) if named else self

    def export_obstacle(self) -> str | None:
        """Says why no export could do what this object does, if that is so."""
        if self.named_files:
            return (
                f"{self.title} names the file {min(self.named_files)}, which an export would "
                "lack. Read the file into a global, and use that."
            )
        if self.obstacle:
            return f"{self.title} cannot be written as source, as {self.obstacle}."
        return None

    def load(self) -> Any:
        """Returns a new copy of the object, or what its source gives if that is all there is."""
        if self.copy is None:
            return _imported(self.files)
        value, definitions, homes = pickle.loads(self.copy)
        for definition, home in zip(definitions, homes, strict=True):
            if home:  # skops saves a class or a function by name, and must find it in the source
                definition.__module__ = f"{_package_name(self.files)}.{home[0]}"
                definition.__name__ = home[1]
        return value


@dataclass(frozen=True)
class _Source:
    files: dict[str, str] = field(default_factory=dict)
    homes: dict[str, Home] = field(default_factory=dict)  # by each definition's hash
    is_as_written: bool = False
    obstacle: str | None = None

    @classmethod
    def of(cls, value: Any, contents: Contents) -> "_Source":
        if contents.array_bytes <= LISTED_ARRAY_BYTES:
            with suppress(Exception):
                return replace(cls._checked(Slicer(), value, contents), is_as_written=True)
        try:
            return cls._checked(ValueSlicer(), value, contents)
        except Exception as error:  # importing the source runs the user's code
            return cls(obstacle=str(error) if isinstance(error, InputError) else repr(error))

    @classmethod
    def _checked(cls, slicer: Slicer, value: Any, contents: Contents) -> "_Source":
        files = slicer.files(value)
        with _imported_afresh(files) as rebuilt:
            found = Contents(rebuilt)
        if found.key != contents.key:
            if lost := set(contents.without_source) - set(found.without_source):
                raise InputError(f"the file of {min(lost)} has changed since it was imported")
            raise InputError("it was changed after its definition, in a way that no file shows")
        homes = {
            key: (definition.__module__.partition(".")[2], definition.__name__)
            for key, definition in found.definitions
            if definition.__module__
        }
        return cls(files, homes)


def hash_of_source(files: dict[str, str], revision: str | None) -> str:
    """A revision stands for the definitions, but not for an estimator's arguments."""
    # Run ids have this one import under a fixed name, wherever the package keeps the class.
    files = {
        name: text.replace(
            "gele_ray import InputError", "gele_ray.errors import InputError"
        ).replace("gele_ray_InputError", "gele_ray_errors_InputError")
        for name, text in files.items()
    }
    return digest(revision, files[ENTRY_FILE]) if revision else digest(files)


def _title(value: Any) -> str:
    if isinstance(value, partial):
        return _title(value.func)
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")


def _package_name(files: dict[str, str]) -> str:
    """It follows from the content, as skops records a class by its module's name."""
    return f"gele_ray_own_{digest(files)}"


def _imported(files: dict[str, str]) -> Any:
    """Returns the object from its source, a package with a function `entry`, imported once."""
    if (name := _package_name(files)) not in sys.modules:
        folder = Path(tempfile.mkdtemp(prefix="gele-ray-source-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        _import(name, files, folder)
    return sys.modules[name].entry()


@contextmanager
def _imported_afresh(files: dict[str, str]) -> Iterator[Any]:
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

"""Writes to places that a user names, where only gele-ray's own earlier output may be replaced.

Such output is known by a checksum kept beside it. A file that was edited since is the user's work.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from gele_ray.common import cache, checksums
from gele_ray.common.errors import InputError
from gele_ray.common.hashing import hash_file
from gele_ray.store.folder import Folder


def check_replaceable(path: Path) -> None:
    """Refuses a path that holds anything but an empty file or our own unchanged output."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    record = cache.read_json(_record_of(path.resolve()))
    if not (record and path.is_file() and record.get("sha256") == hash_file(path)):
        raise _not_ours(str(path))


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yields a scratch file, which becomes `path` when it is whole."""
    target = path.resolve()  # a link stays a link
    with cache.writing(target) as scratch:
        yield scratch
        written = hash_file(scratch)
        check_replaceable(path)
    cache.write_json(_record_of(target), {"sha256": written})


def write_outputs(
    folder: Folder, made: Mapping[str, bytes | None], record_name: str, remove_others: bool = False
) -> None:
    """Writes the files and a record of their checksums, or nothing if one would replace the
    user's work. With `remove_others`, the earlier output that they do not replace is removed."""
    files = {name: new for name, new in made.items() if new}
    content = folder.read(record_name)
    record = checksums.from_json(content or b"")
    if content and record is None:
        raise _not_ours(f"{folder.shown}/{record_name}")
    recorded: dict[str, str] = (record or {}).get("sha256", {})

    def is_ours(name: str) -> bool:
        return _checksum(folder.read(name) or b"") == recorded.get(name)

    for name, new in files.items():
        if folder.size(name) and not is_ours(name) and folder.read(name) != new:
            raise _not_ours(f"{folder.shown}/{name}")
    hashes = {name: _checksum(new) for name, new in files.items()}
    for name in recorded.keys() - files.keys():
        if not remove_others:
            hashes[name] = recorded[name]
        elif ".." not in Path(name).parts and is_ours(name):
            folder.remove(name)
    for name, new in files.items():
        folder.write(name, new)
    folder.write(record_name, checksums.to_json({"sha256": dict(sorted(hashes.items()))}))


def _checksum(content: bytes) -> str:
    return sha256(content).hexdigest()


def _record_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.gele-ray")


def _not_ours(place: str) -> InputError:
    return InputError(
        f"{place} is there already, and is not gele-ray's own unchanged output, so nothing was "
        "written. Choose another place, or delete that file."
    )

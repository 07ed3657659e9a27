"""Writes to places that a user names, where only gele-ray's own earlier output may be replaced.

Such output is known by a checksum kept beside it. A file that was edited since is the user's work.
The checksum is written first, beside that of what it replaces, so a command may end at any point.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from gele_ray.common import cache, checksums
from gele_ray.common.errors import InputError
from gele_ray.common.hashing import hash_file
from gele_ray.common.whole_files import new_file, require_writable
from gele_ray.store.folder import Folder


def check_replaceable(path: Path) -> None:
    """Refuses a path that holds anything but an empty file or our own unchanged output, or that
    cannot be written."""
    _checksum_of_ours(path)
    require_writable(path.resolve())


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yields a scratch file, which becomes `path` when it is whole."""
    target = path.resolve()  # a link stays a link
    with new_file(target) as scratch:
        yield scratch
        record = {"sha256": hash_file(scratch), "replaces": _checksum_of_ours(path)}
        with new_file(_record_of(target)) as record_scratch:
            record_scratch.write_bytes(checksums.to_json(record))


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
    replaced: dict[str, str] = (record or {}).get("replaces", {})

    ours = {}  # the earlier output that is still unchanged
    for name in recorded.keys() | replaced.keys():
        if ".." not in Path(name).parts:
            found = _checksum(folder.read(name) or b"")
            if found in (recorded.get(name), replaced.get(name)):
                ours[name] = found
    for name, new in files.items():
        if folder.size(name) and name not in ours and folder.read(name) != new:
            raise _not_ours(f"{folder.shown}/{name}")
    hashes = {name: _checksum(new) for name, new in files.items()}
    hashes = dict(sorted((hashes if remove_others else recorded | ours | hashes).items()))
    folder.write(record_name, checksums.to_json({"sha256": hashes, "replaces": ours}))
    for name in ours.keys() - hashes.keys():
        folder.remove(name)
    for name, new in files.items():
        folder.write(name, new)
    folder.write(record_name, checksums.to_json({"sha256": hashes}))


def _checksum_of_ours(path: Path) -> str | None:
    """None where there is nothing to lose. Raises where the path holds the user's work."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    record = cache.read_json(_record_of(path.resolve()))
    found = hash_file(path) if record and path.is_file() else None
    if not (record and found and found in (record.get("sha256"), record.get("replaces"))):
        raise _not_ours(str(path))
    return found


def _checksum(content: bytes) -> str:
    return sha256(content).hexdigest()


def _record_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.gele-ray")


def _not_ours(place: str) -> InputError:
    return InputError(
        f"{place} is there already, and is not gele-ray's own unchanged output, so nothing was "
        "written. Choose another place, or delete that file."
    )

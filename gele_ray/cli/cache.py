"""`gele-ray cache`."""

import argparse
import re
from contextlib import suppress
from pathlib import Path

from gele_ray.cli.command import AddParser
from gele_ray.common import units
from gele_ray.common.errors import unknown
from gele_ray.common.terminal import printable

# Only these are ever deleted, as GELE_RAY_CACHE may name a folder that holds other things too.
LISTED_BY_CHILD = ("features", "downloads", "exports")
LISTED_WHOLE = ("splits", "words", "indexes", "pretrained", "digests")
# Nor may a folder of the user's with such a name lose its files. Ours are named by a hash.
_OUR_FILE = re.compile(r"[0-9a-f]{24}|^features/[^/]+/about\.txt$|^downloads/")


def register(add_parser: AddParser) -> None:
    parser = add_parser("cache", help="list or clear this machine's cache")
    parser.set_defaults(run=show)
    actions = parser.add_subparsers()
    actions.add_parser("list", help="what the cache holds").set_defaults(run=show)
    clearing = actions.add_parser("clear", help="delete entries; not while a sweep is using them")
    clearing.add_argument(
        "names", nargs="*", metavar="NAME", help="as listed; default: all but the downloads"
    )
    clearing.set_defaults(run=clear)


def _entries() -> dict[str, Path]:
    from gele_ray.common.cache import root

    folders = [child for kind in LISTED_BY_CHILD for child in sorted((root() / kind).glob("*"))]
    folders += [root() / kind for kind in LISTED_WHOLE]
    return {path.relative_to(root()).as_posix(): path for path in folders if path.is_dir()}


def _files(folder: Path) -> list[Path]:
    """Lists the cache's own files and links in a folder."""
    from gele_ray.common.cache import root

    found = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return [path for path in found if _OUR_FILE.search(path.relative_to(root()).as_posix())]


def _bytes(folder: Path) -> int:
    return sum(path.lstat().st_size for path in _files(folder))


def _delete(folder: Path) -> None:
    for path in _files(folder):
        path.unlink(missing_ok=True)
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        with suppress(OSError):  # only an empty folder goes
            path.rmdir()


def show(given: argparse.Namespace) -> int:
    from gele_ray.common.cache import root

    sizes = {name: _bytes(path) for name, path in _entries().items()}
    for name, size in sizes.items():
        about = root() / name / "about.txt"
        label = about.read_text("utf-8", errors="replace") if about.exists() else ""
        print(printable(f"{units.size(size):>8}  {name}  {label}".rstrip()))
    print(f"{units.size(sum(sizes.values())):>8}  in {root()}")
    return 0


def clear(given: argparse.Namespace) -> int:
    entries = _entries()
    chosen = {} if given.names else {n: p for n, p in entries.items() if "downloads/" not in n}
    for wanted in given.names:
        matches = {n: p for n, p in entries.items() if wanted in (n, n.partition("/")[0])}
        if not matches:
            raise unknown("cache entry", wanted, entries)
        chosen.update(matches)
    freed = sum(map(_bytes, chosen.values()))
    for path in chosen.values():
        _delete(path)
    print(f"Freed {units.size(freed)}.")
    return 0

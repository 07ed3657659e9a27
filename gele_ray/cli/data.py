"""`gele-ray data`, and `gele-ray cache` for what this machine keeps of it."""

import argparse
import json
from pathlib import Path

from gele_ray.api.flags import DataFlags
from gele_ray.cli.command import AddParser, add_command, add_data_flags
from gele_ray.common.errors import require_count, unknown
from gele_ray.common.terminal import printable, say
from gele_ray.common.units import plural, size


def register(add_parser: AddParser) -> None:
    actions = add_parser("data", help="work with datasets").add_subparsers(required=True)
    about = "show what would be read from a file, and what to beware of"
    add_data_flags(parser := add_command(actions.add_parser, "inspect", about, inspect))
    about = "warn of texts that are longer than so many words; default: 256"
    parser.add_argument("--max-length", type=int, default=256, metavar="N", help=about)
    parser.add_argument("--json", action="store_true", help="print it as JSON")

    about = "write the exact splits that a study would use, for another tool to predict"
    add_data_flags(parser := add_command(actions.add_parser, "split", about, split))
    parser.add_argument("--to", required=True, type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("--max-train", type=int, metavar="N", help="as in compare")
    parser.add_argument("--max-test", type=int, metavar="N", help="as in compare")

    about = "download a benchmark, GloVe or ELMo into the cache"
    parser = add_command(actions.add_parser, "fetch", about, fetch)
    parser.add_argument("name", metavar="NAME", help="such as ag_news, glove.840B.300d or elmo")

    parser = add_parser("cache", help="list or clear this machine's cache")
    parser.set_defaults(run=list_cache)
    actions = parser.add_subparsers()
    actions.add_parser("list", help="list what the cache holds").set_defaults(run=list_cache)
    parser = actions.add_parser("clear", help="delete entries; not while a sweep is using them")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="as listed; default: all but the downloads"
    )
    parser.set_defaults(run=clear_cache)


def inspect(given: argparse.Namespace) -> int:
    from gele_ray.data.labelled import labelled_texts
    from gele_ray.data.overview import overview, overview_text

    require_count("--max-length", given.max_length, 1)
    dataset = labelled_texts(**DataFlags.from_command(given).with_train(given.file))
    found = overview(dataset, given.max_length)
    print(json.dumps(found, indent=1) if given.json else printable(overview_text(found)))
    return 0


def split(given: argparse.Namespace) -> int:
    from gele_ray.data.corpus import load_corpus
    from gele_ray.data.labelled import labelled_texts
    from gele_ray.export.split_files import write_splits
    from gele_ray.study.options import Options

    scale = Options(max_train=given.max_train, max_test=given.max_test)
    dataset = labelled_texts(**DataFlags.from_command(given).with_train(given.file))
    corpus = load_corpus(dataset, None, scale.max_train, scale.max_test)
    files, escaped = write_splits(corpus, given.to)
    say("\n".join(map(str, corpus.notes)))
    if escaped:
        say(f"{plural(escaped, 'text')} got a leading apostrophe, so as not to run as a formula.")
    for name, path in files.items():
        print(printable(f"Wrote {plural(corpus.splits[name].rows, 'row')} to {path}."))
    return 0


def fetch(given: argparse.Namespace) -> int:
    from gele_ray.common import cache
    from gele_ray.data.catalogue import BENCHMARKS
    from gele_ray.features.pretrained import PUBLISHED

    known = BENCHMARKS.get(given.name) or PUBLISHED.get(given.name)
    if known is None:
        raise unknown("download", given.name, [*BENCHMARKS, *PUBLISHED])
    for download in known.downloads(None):
        download.fetch()
    print(f"{given.name} is in {cache.root() / 'downloads'}.")
    return 0


def list_cache(given: argparse.Namespace) -> int:
    from gele_ray.common import cache

    for name, held in (entries := cache.entries()).items():
        about = cache.root() / name / "about.txt"
        label = about.read_text("utf-8", errors="replace") if about.exists() else ""
        print(printable(f"{size(held):>8}  {name}  {label}".rstrip()))
    print(f"{size(sum(entries.values())):>8}  in {cache.root()}")
    return 0


def clear_cache(given: argparse.Namespace) -> int:
    from gele_ray.common import cache

    entries = cache.entries()
    chosen = set() if given.names else {name for name in entries if "downloads/" not in name}
    for wanted in given.names:
        if not (matches := {name for name in entries if wanted in (name, name.partition("/")[0])}):
            raise unknown("cache entry", wanted, entries)
        chosen |= matches
    for name in chosen:
        cache.clear(name)
    print(f"Freed {size(sum(entries[name] for name in chosen))}.")
    return 0

"""`gele-ray data`."""

import argparse
import json
from pathlib import Path

from gele_ray.api.flags import DataFlags
from gele_ray.cli.command import AddParser, add_command, add_data_flags
from gele_ray.common.errors import require_count, unknown
from gele_ray.common.terminal import printable, say
from gele_ray.common.units import plural


def register(add_parser: AddParser) -> None:
    actions = add_parser("data", help="work with datasets").add_subparsers(required=True)
    about = "show what would be read from a file, and what to beware of"
    add_data_flags(parser := add_command(actions.add_parser, "inspect", about, inspect))
    parser.add_argument("--max-length", type=int, default=256, metavar="N", help="default: 256")
    parser.add_argument("--json", action="store_true")

    about = "write the exact splits that a study would use, for another tool to predict"
    add_data_flags(parser := add_command(actions.add_parser, "split", about, split))
    parser.add_argument("--to", required=True, type=Path, metavar="DIR")
    parser.add_argument("--max-train", type=int, metavar="N", help="as in compare")
    parser.add_argument("--max-test", type=int, metavar="N", help="as in compare")

    about = "download a benchmark, GloVe or ELMo into the cache"
    parser = add_command(actions.add_parser, "fetch", about, fetch)
    parser.add_argument("name", metavar="NAME", help="such as ag_news, glove.840B.300d or elmo")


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
    say("\n".join(corpus.notes))
    if escaped:
        say(f"{plural(escaped, 'text')} got a leading apostrophe, so as not to run as a formula.")
    for name, path in files.items():
        print(printable(f"Wrote {plural(corpus.splits[name].rows, 'row')} to {path}."))
    return 0


def fetch(given: argparse.Namespace) -> int:
    from gele_ray.common import cache
    from gele_ray.data.catalogue import BENCHMARKS
    from gele_ray.models.published import PUBLISHED

    known = BENCHMARKS.get(given.name) or PUBLISHED.get(given.name)
    if known is None:
        raise unknown("download", given.name, [*BENCHMARKS, *PUBLISHED])
    for download in known.downloads(None):
        download.fetch()
    print(f"{given.name} is in {cache.root() / 'downloads'}.")
    return 0

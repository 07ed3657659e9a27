"""`gele-ray data`."""

import argparse
from collections.abc import Callable

from gele_ray.errors import unknown


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    actions = add_parser("data", help="work with datasets").add_subparsers(required=True)
    about = "download a benchmark, GloVe or ELMo into the cache"
    parser = actions.add_parser("fetch", help=about, description=about)
    parser.add_argument("name", metavar="NAME", help="such as ag_news, glove.840B.300d or elmo")
    parser.set_defaults(run=fetch)


def fetch(given: argparse.Namespace) -> int:
    from gele_ray import cache
    from gele_ray.data.catalogue import BENCHMARKS
    from gele_ray.models.pretrained import PUBLISHED

    known = BENCHMARKS.get(given.name) or PUBLISHED.get(given.name)
    if known is None:
        raise unknown("download", given.name, [*BENCHMARKS, *PUBLISHED])
    for download in known.downloads(None):
        download.fetch()
    print(f"{given.name} is in {cache.root() / 'downloads'}.")
    return 0

"""`gele-ray track`."""

import argparse

from gele_ray.cli.command import AddParser, add_command, add_results_flags
from gele_ray.common.terminal import printable
from gele_ray.common.units import plural


def register(add_parser: AddParser) -> None:
    about = "copy each study's runs, settings, curves and report to MLflow; only what is new"
    parser = add_command(add_parser, "track", about, run)
    add_results_flags(parser)
    add = parser.add_argument
    add("--mlflow", required=True, metavar="URI", help="such as sqlite:///mlflow.db, or a server's")
    add("--with-texts", action="store_true", help="let the page and errors quote your texts")


def run(given: argparse.Namespace) -> int:
    from gele_ray.export.tracking import track
    from gele_ray.results.lookup import open_results, studies_named

    for results in studies_named(open_results(given.results), given.study):
        added, there = track(results, given.mlflow, given.with_texts)
        copied = f"copied {plural(added, 'run')}; {there:,} were there already"
        print(printable(f"{results.name}: {copied}."))
    if not given.with_texts:
        print("No texts were sent. For the page with its examples, add --with-texts.")
    return 0

"""`gele-ray track`."""

import argparse
from collections.abc import Callable

from gele_ray.common.terminal import printable
from gele_ray.common.units import plural


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    about = "copy each study's runs, settings, curves and report to MLflow; only what is new"
    parser = add_parser("track", help=about, description=about, allow_abbrev=False)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("results", nargs="?", metavar="RESULTS", help="default: GELE_RAY_RESULTS, else results")
    add("--mlflow", required=True, metavar="URI", help="such as sqlite:///mlflow.db, or a server's")
    add("--study", metavar="S", help="only this study, at all its scales or as NAME@SCALE")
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

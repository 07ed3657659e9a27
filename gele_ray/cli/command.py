"""What the commands share: adding one to the parser, and the flags that name their input."""

import argparse
import os
from collections.abc import Callable, Sequence

from gele_ray.api.flags import DataFlags

AddParser = Callable[..., argparse.ArgumentParser]


def add_command(
    add_parser: AddParser, name: str, about: str, run: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    parser = add_parser(name, help=about, description=about, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def with_order_told_apart(arguments: Sequence[str]) -> list[str]:
    """argparse would take a FILE after --ordered for its list, and -1,0,1 for another flag."""
    found = list(arguments)
    if "--ordered" in found[:-1]:
        after = found[(place := found.index("--ordered")) + 1]
        if os.path.lexists(after):
            found[place : place + 2] = [after, "--ordered"]
        elif "," in after and not after.startswith("--"):
            found[place : place + 2] = [f"--ordered={after}"]
    return found


def add_results_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "the results folder; default: GELE_RAY_RESULTS, else results"
    add("results", nargs="?", metavar="RESULTS", help=about)
    add("--study", metavar="S", help="only this study: NAME, or NAME@SCALE for one scale")


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="labelled texts: a file or a folder")
    DataFlags.add_to(parser)

"""The flags that say how a user's file is to be read."""

import argparse
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError

_HOW = (
    "text label label_separator exact_labels group date date_order format encoding separator "
    "quote header sheet"
)


def add_reading_flags(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    add = parser.add_argument_group(
        "reading (all worked out from the file unless given)"
    ).add_argument
    add("--text", action="append", metavar="COL", help="a name or a number from 1; A,B joins two")
    if labelled:
        add(
            "--label",
            metavar="COL",
            help="or A,B,C for a 0/1 column per label, or an export's question",
        )
        add("--label-separator", metavar="S", help="between a cell's labels, such as , or space")
        add(
            "--exact-labels",
            action="store_true",
            default=None,
            help="keep spellings such as Positive and positive apart, as two classes",
        )
    add("--format", help="delimited, json, fasttext, label-text or lines")
    add("--encoding", help="such as cp1252")
    add("--separator", metavar="C", help="one character, or tab")
    add("--quote", help="double, single or none")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--sheet", metavar="NAME", help="of a spreadsheet")


def add_split_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="labelled texts: a file or a folder")
    add("--validation", metavar="FILE", help="by default taken out of FILE")
    add("--test", metavar="FILE", help="by default taken out of FILE")
    add("--group", metavar="COL", help="rows with the same value stay in one split")
    add("--date", metavar="COL", help="train on the past, and test on the latest rows")
    add(
        "--date-order",
        metavar="ORDER",
        help="dmy, mdy or ymd, where dates such as 03/04/21 leave it open",
    )
    add(
        "--cross",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="another domain; may be repeated",
    )


def reading_of(given: argparse.Namespace) -> dict[str, Any]:
    return {
        name: value for name in _HOW.split() if (value := getattr(given, name, None)) is not None
    }


def files_of(given: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `labelled_texts` that name files."""
    from gele_ray.data.labelled import OWN_SPLITS, stem

    cross: dict[str, str] = {}
    for entry in given.cross:
        name, _, file = entry.partition("=")
        if not file or Path(entry).exists():
            name, file = "cross" if len(given.cross) == 1 else stem(Path(entry)), entry
        if name in cross or name in OWN_SPLITS:
            raise InputError(
                f"Two splits would be named {name!r}. Name this one: --cross NAME={file}."
            )
        cross[name] = file
    files = {
        "train": given.file,
        "validation": given.validation,
        "test": given.test,
        "cross": cross,
    }
    return {name: value for name, value in files.items() if value}

"""The flags of `compare`, beside a sweep's `Options`. Each is a keyword of `gele_ray.compare` too.

`gele-ray --help` imports this, so it imports nothing slow.
"""

import argparse
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gele_ray.common import paths
from gele_ray.common.errors import InputError, require_count
from gele_ray.common.flags import Flags, flag, names, switch
from gele_ray.common.time_limit import TimeLimit, latency_seconds

DEFAULT_TIME = "10m"  # unless the models are named
# Those that apply to a file without labels.
TEXT_FLAGS = (
    *("text", "pair", "columns", "decimal", "date_order"),
    *("format", "encoding", "separator", "quote", "header", "sheet"),
)

_WITH_AMOUNTS = ("min_recall", "min_precision", "cost")

Column = str | int


@dataclass(frozen=True, kw_only=True)
class DataFlags(Flags):
    """How labelled texts are read and split: keywords of `labelled_texts`."""

    validation: Any = flag("FILE", "the rows to choose by; default: 15%% of the first file")
    test: Any = flag("FILE", "the rows to score on; default: 15%% of the first file")
    cross: Any = flag(
        "[NAME=]FILE", "a test set from another domain; may be repeated", action="append"
    )
    also: Any = flag(
        "FILE", "more labelled rows, only to train on; may be repeated", action="append"
    )
    group: Column | None = flag("COL", "keep rows with the same value in one split")
    date: Column | None = flag("COL", "train on the past, and test on the latest rows")
    slice: list[Column] | None = flag(
        "COL", "show the score on each of this column's values; may be repeated", action="append"
    )
    ordered: Any = flag(
        "LOW,...,HIGH", "the classes have this order; numbers need no list", nargs="?", const=True
    )
    pair: list[Column] | None = flag(
        "A,B", "two text columns whose relation decides the label", action="extend", type=names
    )
    columns: list[Column] | None = flag(
        "A,B,...",
        "numbers, categories and dates to read beside the text; A:category sets a type",
        action="extend",
        type=names,
    )

    text: list[Column] | None = flag(
        "COL",
        "the text's column, as a name or a number from 1; A,B joins two",
        action="append",
        heading="reading the file (worked out from it unless given)",
    )
    label: Column | list[Column] | None = flag(
        "COL", "the label's column; A,B,C for a 0/1 column for each label"
    )
    label_separator: str | None = flag(
        "S", "what stands between a text's labels, such as a comma or the word space"
    )
    exact_labels: bool = switch("keep spellings such as Positive and positive as two classes")
    date_order: str | None = flag("ORDER", "dmy, mdy or ymd, for dates such as 03/04/21")
    decimal: str | None = flag("MARK", "point or comma, for numbers such as 1.234")
    format: str | None = flag(help="delimited, json, fasttext, label-text or lines")
    encoding: str | None = flag(help="the text encoding, such as cp1252")
    separator: str | None = flag("C", "the character between columns, or the word tab")
    quote: str | None = flag(help="the quotes around a value: double, single or none")
    header: bool | None = flag(
        help="whether the first row names the columns", action=argparse.BooleanOptionalAction
    )
    sheet: str | None = flag("NAME", "which sheet of a spreadsheet to read")

    def with_train(self, train: Any) -> dict[str, Any]:
        """Returns all arguments of `labelled_texts`."""
        from gele_ray.data.labelled import OWN_SPLITS

        given = self.given()
        for split in OWN_SPLITS:
            if _is_blank(given.get(split)):
                del given[split]
        files = self.cross if isinstance(self.cross, list | tuple) else []
        if files and all(isinstance(file, str | os.PathLike) for file in files):  # else it is rows
            clash = "Two splits would be named {name!r}. Name this one: --cross NAME={file}."
            default = "cross" if len(files) == 1 else None
            given["cross"] = _by_name(list(map(os.fspath, files)), OWN_SPLITS, clash, default)
        return {"train": train, **given}


def _sizes(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) > 1 for part in parts):
        raise argparse.ArgumentTypeError(f"must be numbers of rows, such as 100,500, not {text}")
    return list(map(int, parts))


@dataclass(frozen=True, kw_only=True)
class CompareFlags(Flags):
    """What decides the models of the study, and what is compared with what."""

    quick: bool = switch("try only the models that train in seconds, and their Blend")
    no_folds: bool = switch("keep one split; by default up to 3,000 rows are cross-validated")
    baseline: str | None = flag("NAME", "the model to test the others against; default: the first")
    train_sizes: list[int] | None = flag(
        "A,B,C", "also train on so many rows, and draw a learning curve", type=_sizes
    )
    predictions: list[str] | dict[str, str] | None = flag(
        "NAME=FILE",
        "answers from elsewhere, such as an LLM's, as one more model; may be repeated",
        action="append",
    )

    metric: str | Callable[..., Any] | None = flag(
        "M",
        "default: accuracy; macro_f1 if unbalanced; micro_f1 if multi-label; kappa if ordered",
        heading="what makes a model the best",
    )
    min_recall: list[str] | dict[Any, float] | None = flag(
        "LABEL=0.95",
        "promise to find that share of the label, and compare by precision",
        action="append",
    )
    min_precision: list[str] | dict[Any, float] | None = flag(
        "LABEL=0.9", "promise that precision for the label, and compare by recall", action="append"
    )
    cost: list[str] | dict[Any, float] | None = flag(
        "LABEL=10",
        "what missing the label costs, where any other error costs 1; may be repeated",
        action="append",
    )
    max_latency: str | float | None = flag(
        "T", "recommend only a model that answers one text in this time, such as 5ms"
    )

    adapt: bool = flag(
        help="also try each quick model adapted to unlabelled texts",
        default=False,
        action="store_true",
        heading="a new domain",
    )
    unlabelled: Any = flag("FILE", "the texts to adapt to; default: those of --cross")
    adapt_by: Literal["self-training", "class-shares"] | None = flag(
        help="how to adapt; default: self-training"
    )

    trained_in: str | None = flag(
        "RESULTS",
        "the results folder of its study, which tells the texts that it was trained on",
        heading="an export in --models",
    )
    all_texts_new: bool = switch("take it without that folder, as it has seen none of these texts")
    trust_code: bool = switch("let it run its own Python source")

    # Its clock starts now, before the slow imports and the reading of the data.
    default_time: TimeLimit = field(default_factory=lambda: TimeLimit.of(DEFAULT_TIME))

    def __post_init__(self) -> None:
        super().__post_init__()
        for size in self.train_sizes or ():
            require_count("Each value in train_sizes", size, 2)
        latency_seconds(self.max_latency)
        if len(given := [name for name in ("metric", *_WITH_AMOUNTS) if getattr(self, name)]) > 1:
            first, second = (f"--{name.replace('_', '-')}" for name in given[:2])
            raise InputError(f"{first} and {second} each set the study's metric. Give one of them.")

    def metric_for(self, classes: Collection[str]) -> str | Callable[..., Any] | None:
        """The metric that was named, or the one of a promise or of costs."""
        from gele_ray.task.tasks import label_named

        for kind in _WITH_AMOUNTS:
            if not (given := getattr(self, kind)):
                continue
            if isinstance(given, dict):
                given = [f"{label_named(str(k), classes) or k}={v:.12g}" for k, v in given.items()]
            return f"{kind}:{','.join(given)}"
        return self.metric

    @property
    def has_unlabelled(self) -> bool:
        return self.unlabelled is not None and not _is_blank(self.unlabelled)

    def prediction_files(self, taken: Collection[str]) -> dict[str, str]:
        """The files of predictions, by the names of their models."""
        clash = "Two models would be named {name!r}. Use --predictions NAME={file}."
        if not isinstance(self.predictions, dict):
            return _by_name(self.predictions or [], taken, clash)
        for name in self.predictions.keys() & taken:
            raise InputError(
                f"Two models would be named {name!r}. Give the predictions another name."
            )
        return self.predictions


def _is_blank(file: Any) -> bool:
    """Whether it is an empty name, as a shell makes of an unset variable."""
    return isinstance(file, str) and not file


def _by_name(
    entries: list[str], taken: Collection[str], clash: str, default: str | None = None
) -> dict[str, str]:
    """Reads entries that are NAME=FILE, or a FILE, which has the `default` name or else its own."""
    from gele_ray.data.labelled import stem

    files: dict[str, str] = {}
    for entry in entries:
        name, _, file = entry.partition("=")
        if not file or paths.resolve(entry).exists():
            name, file = default or stem(Path(entry)), entry
        if name in files or name in taken:
            raise InputError(clash.format(name=name, file=file))
        files[name] = file
    return files

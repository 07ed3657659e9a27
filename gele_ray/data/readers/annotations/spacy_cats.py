"""Reads spaCy's `cats`: an object that gives each label a 0 or a 1."""

from collections.abc import Iterator, Sequence
from typing import Any

from gele_ray.data.readers.annotations.export import Export, Skipped, Vote, row_error
from gele_ray.data.readers.columns import LABEL_NAMES, Columns, has_column, plain_name
from gele_ray.data.readers.sheet import Reading, Sheet, as_text

_PREFIX = "cats."  # of the columns that a JSON object's keys become


def recognise(sheet: Sheet, reading: Reading) -> Export | None:
    titles = dict(enumerate(sheet.columns))
    spread = {p: title[len(_PREFIX) :] for p, title in titles.items() if title.startswith(_PREFIX)}
    # Parquet keeps the object whole, as does a list of pairs: [text, {"cats": {...}}].
    whole = [p for p, title in titles.items() if title.rpartition(".")[2] == "cats"]
    if not spread and not whole:
        return None
    if reading.label:
        if reading.label != "cats" or (has_column(sheet, "cats") and not spread):
            return None
    elif any(plain_name(title) in LABEL_NAMES for title in sheet.columns):
        return None

    def cats_of(row: Sequence[Any]) -> dict[str, str]:
        found = {label: row[place] for place, label in spread.items()}
        for place in whole:
            found |= row[place] if isinstance(row[place], dict) else {}
        return {
            as_text(label): mark for label, weight in found.items() if (mark := as_text(weight))
        }

    scores = [_score(mark) for row in sheet.sample() for mark in cats_of(row).values()]
    if sum(score is not None for score in scores) <= 0.8 * len(scores):
        return None

    def votes(columns: Columns) -> Iterator[Vote]:
        for where, row in sheet.rows():
            cats = cats_of(row)
            for label, mark in cats.items():
                if _score(mark) not in (0, 1):
                    raise row_error(
                        sheet,
                        where,
                        f"{label!r} has {mark[:30]!r} in 'cats', which is neither 0 nor 1. If "
                        "these are a model's scores, round them first.",
                    )
            if cats:
                yield Vote(where, {label: _score(mark) == 1 for label, mark in cats.items()})
            elif columns.text_of(row):
                yield Vote(where, Skipped("with no labels in 'cats'", "row"))

    others = [place for place in titles if place not in spread and place not in whole]
    return Export("spaCy's cats", lambda columns: ("cats", votes(columns)), others)


def _score(mark: str) -> float | None:
    """Reads a number from 0 to 1, or returns None."""
    try:
        score = float({"true": "1", "false": "0"}.get(mark.lower(), mark))
    except ValueError:
        return None
    return score if 0 <= score <= 1 else None

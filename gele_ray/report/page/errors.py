"""The page's error analysis: short tables about the best rows on one dataset's test split."""

from typing import Any

import polars as pl

from gele_ray.common.units import plural
from gele_ray.report.formats.table import Column, Entry, Table, points
from gele_ray.report.outlook import Outlook, parts_table
from gele_ray.results.errors import KEEP_TEST_ROWS, ErrorAnalysis
from gele_ray.stats.metrics import metric_title

MOST_CLASSES, MOST_CONFUSIONS, MOST_CHANGES, MOST_SUSPECTS = 100, 12, 5, 20
LONGEST_TEXT = 300  # characters


def error_tables(outlook: Outlook, models: list[str]) -> dict[str, list[Table]]:
    """Returns the tables by their headings. `Results.errors` has all that they leave out."""
    if (errors := outlook.splits.get("test")) is None or not models:
        return {}
    found = {
        f"The errors of {model}": [
            part(errors, model) for part in (_confusions, _classes, _changes)
        ]
        for model in models
    }
    found["Likely label errors"] = [_suspects(errors, models[0])]
    found["By the length of the text"] = [_lengths(errors)]
    filled = {
        heading: [table for table in tables if table.rows] for heading, tables in found.items()
    }
    return {heading: tables for heading, tables in filled.items() if tables}


def _table(caption: str, frame: pl.DataFrame, titles: dict[str, str], *notes: str) -> Table:
    """Shows these columns of the frame. The texts' column is left out if none is stored."""
    shown = [name for name in titles if name != "text" or frame["text"].is_not_null().any()]
    columns = [
        Column(titles[name], right=frame[name].dtype.is_numeric(), wrap=name == "text")
        for name in shown
    ]
    return Table(caption, columns, [list(map(_entry, row)) for row in frame[shown].rows()], notes)


def _entry(value: Any) -> Entry:
    if isinstance(value, float):
        return points(100 * value)
    if isinstance(value, int):
        return f"{value:,}"
    text = ", ".join(value) if isinstance(value, list) else value
    return (text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…") if text else "(none)"


def _classes(errors: ErrorAnalysis, model: str) -> Table:
    frame = errors.classes(model)
    titles = {
        "label": "Label",
        "examples": "Examples",
        "precision": "Precision",
        "recall": "Recall",
        "f1": "F1",
    }
    cut = (
        [f"These are the weakest {MOST_CLASSES} of {len(frame):,}."]
        if len(frame) > MOST_CLASSES
        else []
    )
    return _table(
        f"{model} on each label (%), weakest first.", frame.head(MOST_CLASSES), titles, *cut
    )


def _confusions(errors: ErrorAnalysis, model: str) -> Table:
    frame = errors.confusions(model).head(MOST_CONFUSIONS)
    titles = {
        "label": "True label",
        "predicted": "Taken for",
        "count": "Times",
        "text": "For example",
    }
    return _table(f"What {model} confuses most often.", frame, titles)


def _changes(errors: ErrorAnalysis, model: str) -> Table:
    frame, baseline = errors.changes(model), errors.baseline(model)
    fixed, broken = (frame.filter(change=change) for change in ("fixed", "broken"))
    shown = pl.concat(
        changed.sort("confidence", descending=True, maintain_order=True).head(MOST_CHANGES)
        for changed in (fixed, broken)
    )
    titles = {
        "change": "Change",
        "label": "True label",
        "predicted": model,
        "baseline_predicted": baseline or "",
        "text": "Text",
    }
    counts = f"fixes {plural(len(fixed), 'example')} and breaks {len(broken):,}"
    caption = f"Against {baseline}, {model} {counts}."
    return _table(caption, shown, titles, "Shown are those of each kind that it is surest about.")


def _suspects(errors: ErrorAnalysis, model: str) -> Table:
    frame = errors.suspects(model)
    titles = {"example": "Example", "label": "Its label", "predicted": model, "text": "Text"}
    caption = f"Every model gets {plural(len(frame), 'example')} wrong. Check these labels first."
    note = "The likeliest come first. Examples are numbered from 0 in their file."
    whole = "gele-ray suspects lists the likely errors among all labelled rows."
    return _table(caption, frame.head(MOST_SUSPECTS), titles, note, KEEP_TEST_ROWS, whole)


def _lengths(errors: ErrorAnalysis) -> Table:
    frames = {model: errors.lengths(model) for model in errors.models}
    bins = next(iter(frames.values())).rows()
    columns = [
        Column(
            f"{least} to {most}" if least < most else str(most),
            "Words and punctuation marks",
            right=True,
        )
        for least, most, *_ in bins
    ]
    caption = f"Test {metric_title(errors.results.metric)} (%) by length."
    return parts_table(caption, columns, frames) if len(bins) > 1 else Table(caption, [], [])

"""The error analysis as tables: where the best rows fail, each class's scores, and confusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gele_ray.common.units import plural
from gele_ray.report.outlook import parts_table
from gele_ray.report.selection import Selection
from gele_ray.report.table import Column, Entry, Table, number_columns, percent
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.errors import KEEP_TEST_ROWS, ErrorAnalysis
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import class_rows
from gele_ray.task.tasks import Task

MOST_CLASSES, MOST_CONFUSIONS, MOST_CHANGES, MOST_SUSPECTS = 100, 12, 5, 20
LONGEST_TEXT = 300  # characters
MOST_OTHER_ROWS = 8  # whose F1 stands in the table of classes


def error_tables(errors: ErrorAnalysis, models: list[str]) -> dict[str, list[Table]]:
    """Returns short tables by their headings. `Results.errors` has all that they leave out."""
    parts = _confusions, _classes, _changes
    found = {f"The errors of {model}": [part(errors, model) for part in parts] for model in models}
    found["Likely label errors"] = [_suspects(errors, models[0])]
    found["By the length of the text"] = [_lengths(errors)]
    filled = {heading: [t for t in tables if t.rows] for heading, tables in found.items()}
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
        return percent(value)
    if isinstance(value, int):
        return f"{value:,}"
    text = ", ".join(value) if isinstance(value, list) else value
    return (text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…") if text else "(none)"


def _classes(errors: ErrorAnalysis, model: str) -> Table:
    first = "lowest" if errors.has_order else "weakest"
    frame, caption = errors.classes(model), f"{model} on each label (%), {first} first."
    titles = {name: name.capitalize() for name in frame.columns}
    cut = f"These are the {first} {MOST_CLASSES} of {len(frame):,}."
    notes = [cut] if len(frame) > MOST_CLASSES else []
    return _table(caption, frame.head(MOST_CLASSES), titles, *notes)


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
    titles = (f"{least} to {most}" if least < most else str(most) for least, most, *_ in bins)
    columns = number_columns(*titles, group="Words and punctuation marks")
    caption = f"Test {errors.results.metric_heading} by length."
    return parts_table(caption, columns, frames) if len(bins) > 1 else Table(caption, [], [])


def class_table(study: Comparisons, selection: Selection) -> Table | None:
    """Precision, recall and F1 of each dataset's analysed row, beside the F1 of other rows."""
    results, datasets = study.results, selection.places(study)
    analysed = {d: rows[0] for d in datasets if (rows := selection.analysed(study, d, most=1))}
    is_one_row = len(set(analysed.values())) == 1
    others = [m for m in selection.rows(study) if not is_one_row or m not in analysed.values()]
    others, blocks = others[:MOST_OTHER_ROWS], []
    lines: list[list[Entry]] = []
    for dataset, model in analysed.items():
        errors = study.errors(dataset, "test")
        f1s = [
            dict(errors.classes(other)["label", "f1"].rows()) if other in errors.models else {}
            for other in others
        ]
        blocks.append(len(lines))
        in_order = pl.col("label").cast(pl.Enum(results.classes(dataset)))
        for label, examples, *scores in errors.classes(model).sort(in_order).rows():
            shares = map(percent, [*scores, *(f1.get(label) for f1 in f1s)])
            lines.append([results.title(dataset), model, label, f"{examples:,}", *shares])
    if not lines:
        return None
    group = next(iter(analysed.values())) if is_one_row else ""
    columns = [
        *map(Column, ("Dataset", "Model", "Class")),
        Column("Examples", right=True),
        *number_columns("Precision", "Recall", "F1", group=group),
        *number_columns(*others, group="F1 of"),
    ]
    caption = "Scores on test for each class (%), as means over the seeds."
    table = Table(caption, columns, lines, rules_before=blocks[1:])
    return table.without("Dataset", when=len(analysed) == 1).without("Model", when=is_one_row)


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, over all of a model's seeds."""

    classes: Sequence[str]
    shares: list[list[float]]  # of each true class
    examples: list[int]

    @classmethod
    def of(cls, model: Predictions) -> "Confusion":
        size = len(model.classes)
        pairs = model.labels * size + model.predicted
        counts = np.bincount(pairs.ravel(), minlength=size**2).reshape(size, size)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return cls(model.classes, shares.tolist(), class_rows(model.labels, size).tolist())


def has_a_matrix(task: Task, most_classes: int) -> bool:
    return task.classes_compete and task.classes <= most_classes

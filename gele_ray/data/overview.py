"""The summary that `gele-ray data inspect` shows."""

from typing import Any

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.data import inspection
from gele_ray.data.dataset import Splits
from gele_ray.data.labelled import LabelledTexts, with_held_out
from gele_ray.data.notes import Note
from gele_ray.data.source import Source
from gele_ray.stats.support import support_warnings
from gele_ray.task.labels import label_counts

SHOWN_CLASSES = 30


def overview(dataset: LabelledTexts, max_length: int) -> dict[str, Any]:
    """Returns the first file's facts, with those of the others under `splits`."""
    sources = dataset.read_sources()
    rows = {name: source.rows for name, source in sources.items()}
    splits = {name: _facts(source, max_length) for name, source in sources.items()}
    for (first, second), count in inspection.shared_rows(rows).items():
        splits[second].setdefault("rows_also_in", {})[first] = count
    for name, labels in inspection.unseen_labels(rows).items():
        splits[name]["labels_not_in_train"] = labels
    notes = (note for source in sources.values() for note in source.notes)
    warnings = [str(note) for note in notes if note.kind != "read_columns"]
    percentiles = inspection.percentiles(inspection.lengths(rows["train"]))
    warnings += filter(None, [inspection.cut_note(percentiles, "max_length", max_length)])
    sizes, of_splits = _as_split(rows)
    overall = {"max_length": max_length, "splits": splits, "split_rows": sizes}
    return {**splits.pop("train"), **overall, "warnings": warnings + of_splits}


def _as_split(rows: Splits) -> tuple[dict[str, int], list[str]]:
    """Returns the sizes of the splits that a study would use, and their warnings."""
    inspection.require_shared_labels(rows)
    notes: list[Note] = []
    try:
        splits = with_held_out(rows, notes)
    except InputError as error:  # the file may be one that is only looked at
        notes += inspection.warnings({"train": rows["train"]})
        return {}, [*map(str, notes), f"A study could not use it as it is. {error}"]
    notes += inspection.warnings(splits) + inspection.shared_sides([splits])
    labels = {name: label_counts(split["label"]) for name, split in splits.items()}
    sizes = {name: len(split) for name, split in splits.items()}
    return sizes, [*map(str, notes), *support_warnings(labels)]


def _facts(source: Source, max_length: int) -> dict[str, Any]:
    lengths = inspection.lengths(source.rows)
    percentiles = inspection.percentiles(lengths)
    repeated, conflicting = inspection.repeated_rows(source.rows)
    labels = label_counts(source.rows["label"])
    return {
        "file": source.name,
        "format": source.format,
        "text_columns": source.inputs.text_names,
        "pair": source.inputs.is_pair,
        "columns": source.column_facts(),
        "label_column": source.label_column,
        **source.task.stored,
        "label_form": source.label_form or None,
        "rows": len(source.rows),
        "labels": dict(sorted(labels.items(), key=lambda item: (-item[1], item[0]))),
        "left_out": source.left_out,
        "groups": len(source.rows["group"].unique())
        if "group" in source.rows.schema.names
        else None,
        "length": {
            "least": percentiles[0],
            "median": percentiles[50],
            "95%": percentiles[95],
            "most": percentiles[100],
        },
        "cut_off": float(np.mean(lengths > max_length)),
        "duplicates": repeated,
        "conflicting_texts": conflicting,
        "first_text": source.rows["text"][0].as_py()[:100],
    }


def overview_text(found: dict[str, Any]) -> str:
    lines = []
    for name, facts in {"train": found, **found["splits"]}.items():
        lengths = ", ".join(f"{title} {value:,}" for title, value in facts["length"].items())
        kind = f"labels (multi-label, {form})" if (form := facts["label_form"]) else "classes"
        role, joiner = ("pair", " and ") if facts["pair"] else ("text", " + ")
        column = (
            "  column      {name}: {kind}, with {values:,} different values and {empty:,} empty"
        )
        lines += [
            f"{facts['file']} ({name}): {facts['format']}",
            f"  {role:12}{joiner.join(facts['text_columns'])}, such as {facts['first_text']!r}",
            *map(column.format_map, facts["columns"]),
            f"  rows        {facts['rows']:,}, and {facts['left_out']:,} without a text or a label",
            f"  duplicates  {facts['duplicates']:,}",
            *([f"  groups      {facts['groups']:,}"] if facts["groups"] else []),
            f"  words       {lengths}; {facts['cut_off']:.1%} cut off at {found['max_length']}",
            f"  label       {facts['label_column']}, with {len(facts['labels']):,} {kind}:",
        ]
        for label, count in list(facts["labels"].items())[:SHOWN_CLASSES]:
            lines.append(f"    {count:>9,} {count / facts['rows']:>6.1%}  {label!r}")
        if len(facts["labels"]) > SHOWN_CLASSES:
            lines.append("    ... (--json has all)")
        lines.append("")
    if sizes := [f"{name} {rows:,}" for name, rows in found["split_rows"].items()]:
        lines.append(f"A study's splits: {', '.join(sizes)}.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in found["warnings"])]).rstrip()

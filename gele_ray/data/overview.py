"""What `gele-ray data inspect` shows."""

from collections import Counter
from typing import Any

import numpy as np

from gele_ray.data import inspection
from gele_ray.data.labelled import LabelledTexts
from gele_ray.data.source import Source, read_source

SHOWN_CLASSES = 30


def overview(dataset: LabelledTexts, max_length: int) -> dict[str, Any]:
    """The first file's facts, with those of the others under `splits`."""
    sources = {name: read_source(given, dataset.reading) for name, given in dataset.sources.items()}
    rows = {name: source.rows for name, source in sources.items()}
    splits = {name: _facts(source, max_length) for name, source in sources.items()}
    for (first, second), count in inspection.shared_rows(rows).items():
        splits[second].setdefault("rows_also_in", {})[first] = count
    for name, labels in inspection.unseen_labels(rows).items():
        splits[name]["labels_not_in_train"] = labels
    warnings = [note for source in sources.values() for note in source.notes]
    warnings += inspection.warnings(rows)
    percentiles = inspection.percentiles(inspection.lengths(rows["train"]))
    warnings += filter(None, [inspection.cut_note(percentiles, max_length)])
    return {**splits.pop("train"), "max_length": max_length, "splits": splits, "warnings": warnings}


def _facts(source: Source, max_length: int) -> dict[str, Any]:
    lengths = inspection.lengths(source.rows)
    percentiles = inspection.percentiles(lengths)
    repeated, conflicting = inspection.repeated_rows(source.rows)
    labels = Counter(source.rows["label"].to_pylist())
    return {
        "file": source.name,
        "format": source.format,
        "text_columns": source.text_columns,
        "label_column": source.label_column,
        "rows": len(source.rows),
        "labels": dict(sorted(labels.items(), key=lambda item: (-item[1], item[0]))),
        "left_out": source.left_out,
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
        lines += [
            f"{facts['file']} ({name}): {facts['format']}",
            f"  text        {' + '.join(facts['text_columns'])}, such as {facts['first_text']!r}",
            f"  rows        {facts['rows']:,}, and {facts['left_out']:,} without a text or a label",
            f"  duplicates  {facts['duplicates']:,}",
            f"  words       {lengths}; {facts['cut_off']:.1%} cut off at {found['max_length']}",
            f"  label       {facts['label_column']}, with {len(facts['labels']):,} classes:",
        ]
        for label, count in list(facts["labels"].items())[:SHOWN_CLASSES]:
            lines.append(f"    {count:>9,} {count / facts['rows']:>6.1%}  {label!r}")
        lines += ["    ... (--json has all)"] * (len(facts["labels"]) > SHOWN_CLASSES) + [""]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in found["warnings"])]).rstrip()

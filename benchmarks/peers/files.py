"""What every peer's script reads and writes. It runs in each peer's own environment.

A script is called as: python SCRIPT SPLITS ANSWERS METRIC ENCODER...
"""

import csv
import sys
from pathlib import Path

SPLITS, ANSWERS, METRIC, *ENCODERS = sys.argv[1:]


def rows_of(*splits):
    rows = []
    for split in splits:
        with Path(SPLITS, f"{split}.csv").open(encoding="utf-8", newline="") as file:
            rows += csv.DictReader(file)
    return rows


def texts_and_labels(*splits):
    rows = rows_of(*splits)
    return [row["text"] for row in rows], [row["label"] for row in rows]


def prompt_of(encoder):
    return "query: " if "e5" in encoder else ""


def write_answers(predicted):
    examples = (row["example"] for row in rows_of("test"))
    with Path(ANSWERS).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("example", "predicted"), *zip(examples, predicted, strict=True)]
        )

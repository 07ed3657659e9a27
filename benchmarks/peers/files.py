"""What every peer's script reads and writes. It runs in each peer's own environment.

A script is called as `python SCRIPT JOB ANSWERS`. JOB is a JSON file that names the folder of the
splits, the metric, the seconds allowed, the encoders, the columns of text and the others, and the
order of the classes if they have one.
"""

import csv
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

JOB = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))


def seconds_left():
    return JOB.began + JOB.seconds - time.time()


def rows_of(*splits):
    rows = []
    for split in splits:
        with Path(JOB.splits, f"{split}.csv").open(encoding="utf-8", newline="") as file:
            rows += csv.DictReader(file)
    return rows


def texts_and_labels(*splits):
    rows = rows_of(*splits)
    texts = [" ".join(row[name] for name in JOB.texts) for row in rows]
    return texts, [row["label"] for row in rows]


def prompt_of(encoder):
    return "query: " if "e5" in encoder else ""


def write_answers(predicted):
    examples = (row["example"] for row in rows_of("test"))
    with Path(sys.argv[2]).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("example", "predicted"), *zip(examples, predicted, strict=True)]
        )

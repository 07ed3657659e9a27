"""Gives the indexes, tables, settings and weights of earlier releases today's keys."""

import re
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pyarrow as pa

from gele_ray.data.notes import Note
from gele_ray.models.classifier import Arrays
from gele_ray.models.contract import FAMILIES
from gele_ray.store.index import RECORDS_OF

Json = dict[str, Any]
_QUOTED_TEXTS = re.compile(
    r"""(in more than one group): ['"].*(\. (?:Groups that share a text|The groups are split) )"""
)


def index(stored: Json) -> Json:
    stored["requires"] = set(stored.get("requires", ())) - {"outside predictions"}
    for row in stored["models"].values():
        row.setdefault("kind", "imported" if row.get("outside") else "trained")
        is_fully_tuned = row["family"] == "fine_tuned" and not row["settings"].get("lora")
        is_tuned_transformer = row["family"] == "transformer" and row["settings"].get("fine_tune")
        row.setdefault("may_fail", bool(is_fully_tuned or is_tuned_transformer))
        if row.get("unused") is None:  # format 1 only left them out of `settings`
            names = fields(FAMILIES[row["family"]]) if row["family"] in FAMILIES else ()
            row["unused"] = sorted({item.name for item in names} - {*row["settings"]})
    for dataset in stored["datasets"].values():
        _add_note_records(dataset)
    for outcome, cells in {"finished": stored["cells"], "paused": stored["unfinished"]}.items():
        for cell in cells:
            cell.setdefault("outcome", outcome)
            cell.setdefault("format", 1)
    _mark_members_with_validation(stored)
    return stored


def _add_note_records(dataset: Json) -> None:
    """Notes were only sentences, and one kind of them quoted texts."""
    for key, records in RECORDS_OF.items():
        if records not in dataset:
            dataset[key] = sentences = list(map(without_texts, dataset.get(key, [])))
            dataset[records] = [asdict(Note.of("sentence", sentence=said)) for said in sentences]


def _mark_members_with_validation(stored: Json) -> None:
    """A blend's final runs were made of its members' refits, wherever those had any."""
    cells = stored["cells"] + stored["unfinished"]
    refitted = {(cell["dataset"], cell["model"]) for cell in cells if cell.get("refits")}
    for cell in (cell for cell in cells if stored["models"][cell["model"]]["family"] == "blend"):
        is_one_run = len(set(cell["finals"])) == 1  # the shares are those of the first
        used = [name for name, share in cell["members"].items() if share or not is_one_run]
        names = [name for name in used if (cell["dataset"], name) in refitted]
        cell.setdefault("members_with_validation", names)


def without_texts(note: str) -> str:
    """Returns an earlier release's note, or a line of its log, less the texts that it quoted."""
    return _QUOTED_TEXTS.sub(r"\1\2", note)


def run(stored: Json) -> Json:
    return {"format": 1, **stored}


def examples(rows: pa.Table) -> pa.Table:
    if "split" in rows.column_names:
        return rows
    return rows.append_column("split", pa.repeat("test", len(rows)))


def model(stored: Json) -> Json:
    stored["settings"].pop("train_rows_limit", None)  # now the job's
    return stored


def export(stored: Json) -> Json:
    stored.setdefault("multi_label", bool(stored.get("thresholds")))
    if stored.get("calibration"):
        stored["calibration"].setdefault("bias", 0.0)
    return model(stored)


def weights(family: str, arrays: Arrays) -> Arrays:
    """Naive Bayes had dense coefficients, (classes, words). They become gains over 0."""
    if family != "naive_bayes" or "coefficients" not in arrays:
        return arrays
    classes, words = (dense := arrays.pop("coefficients")).shape
    return arrays | {
        "gains": dense.T.ravel(),
        "gain_classes": np.tile(np.arange(classes), words),
        "gain_starts": classes * np.arange(words + 1),
        "unseen": np.zeros(classes),
    }

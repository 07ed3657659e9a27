"""A study's folder: `study.json`, and `runs.parquet` as its join with the runs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from gele_ray.errors import InputError
from gele_ray.store.folder import Folder, to_parquet
from gele_ray.store.runs import DamagedError, Run, Runs

_COLUMNS = {
    **dict.fromkeys(("run_id", "path", "dataset", "model", "stage"), pa.string()),
    **dict.fromkeys(("trial", "seed"), pa.int64()),
    **dict.fromkeys(("status", "params"), pa.string()),
    "seconds": pa.float64(),
    "best_epoch": pa.int64(),
    **dict.fromkeys(("cause", "device", "settings", "details", "versions"), pa.string()),
}


def safe_study_name(name: str) -> str:
    safe = "".join(c if c.isprintable() and c not in '/\\@:*?"<>|' else "_" for c in name)
    return safe.encode()[:150].decode(errors="ignore") if safe.strip(". ") else "study"


def check_study_name(name: str) -> None:
    """A name becomes a folder's, on any system, and `@` is where the scale begins."""
    if name != safe_study_name(name):
        raise InputError(
            f"The study's name, {name!r}, cannot be a folder's. Choose one of at most 150 bytes, "
            'without / \\ @ : * ? " < > |, and pass it as --name.'
        )


def without_scale(folder_name: str) -> str:
    return folder_name.partition("@")[0]


def is_named(folder_name: str, wanted: str | None) -> bool:
    """`wanted` is a study at all its scales, or at one; None is any study."""
    return wanted in (None, folder_name, without_scale(folder_name))


def study_names(folder: Folder) -> list[str]:
    names = folder.subfolders("studies")
    return [name for name in names if folder.size(f"studies/{name}/study.json") is not None]


def read_study(folder: Folder, name: str) -> dict[str, Any] | None:
    content = folder.read(f"studies/{name}/study.json")
    if content is None:
        return None
    try:
        study = json.loads(content)
        return {**study, "cells": list(study["cells"])}
    except (ValueError, KeyError, TypeError):
        raise DamagedError(
            f"{folder.shown}/studies/{name}/study.json is damaged. Run the sweep again to rebuild "
            "it from the stored runs."
        ) from None


def write_study(runs: Runs, name: str, study: dict[str, Any]) -> None:
    splits = [split for about in study["datasets"].values() for split in about.get("splits", {})]
    scored = dict.fromkeys(["validation", "test", *(s for s in splits if s != "train")])
    scores = [f"{split}_{kind}" for split in scored for kind in ("accuracy", "macro_f1", "score")]
    schema = pa.schema({**_COLUMNS, **dict.fromkeys(scores, pa.float64())})
    joined = pa.Table.from_pylist(list(_rows(runs, study)), schema)
    runs.folder.write(f"studies/{name}/runs.parquet", to_parquet(joined))
    runs.folder.write(f"studies/{name}/study.json", json.dumps(study, indent=1).encode())


def _rows(runs: Runs, study: dict[str, Any]) -> Iterator[dict[str, Any]]:
    finished = {(cell["dataset"], cell["model"]) for cell in study["cells"]}
    for cell in study["cells"]:
        yield from _results(runs, cell)
    for cell in study["unfinished"]:
        if (cell["dataset"], cell["model"]) not in finished:
            yield from _results(runs, cell)
        for failure in cell["failures"]:
            try:
                yield _row(runs.attempt(failure["path"]), cell, failure["trial"])
            except DamagedError:
                continue


def _results(runs: Runs, cell: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for number, trial in enumerate(cell["trials"]):
        if pruned := trial.get("pruned"):
            with suppress(DamagedError):
                yield _row(replace(runs.attempt(pruned["path"]), **pruned), cell, number)
        elif run := runs.find(trial["run_id"]):
            yield _row(run, cell, number)
    for run_id in cell["finals"]:
        if run := runs.find(run_id):
            yield _row(run, cell, None)


def _row(run: Run, cell: dict[str, Any], trial: int | None) -> dict[str, Any]:
    params = cell["chosen"] if trial is None else cell["trials"][trial]["params"]
    row = {name: getattr(run, name, None) for name in _COLUMNS}
    row.update({name: json.dumps(row[name]) for name in ("settings", "details", "versions")})
    row.update(dataset=cell["dataset"], model=cell["model"], trial=trial, params=json.dumps(params))
    for split, scores in run.scores.items():
        row[f"{split}_accuracy"] = scores["accuracy"]
        row[f"{split}_macro_f1"] = scores["macro_f1"]
        row[f"{split}_score"] = scores[run.metric]
    return row

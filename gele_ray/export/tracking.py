"""Copies a stored study to MLflow: a parent run for the study, and a child for each of its runs."""

import json
import math
import os
import re
import tempfile
import time
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import polars as pl

from gele_ray.common.errors import InputError, require_extra
from gele_ray.common.hashing import digest
from gele_ray.common.terminal import ProgressBar
from gele_ray.export.without_texts import without_texts
from gele_ray.report.files import report_files
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.store.folder import Folder, write_files
from gele_ray.store.runs import Runs

STUDY_TAG, KEY_TAG, PARENT_TAG = "gele_ray.study", "gele_ray.key", "mlflow.parentRunId"
_PLACE = ["dataset", "model", "stage", "fold", "search"]


def track(results: StudyResults, uri: str, with_texts: bool) -> tuple[int, int]:
    """Adds what the store lacks. Returns the numbers of runs that were added and found there."""
    require_extra("mlflow", "track")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient, MlflowException

    if not with_texts:
        results = without_texts(results)
    files = report_files(Comparisons(results).titled())
    report = {name: content for name, content in files.items() if content}
    try:
        return _Tracker(MlflowClient(uri), results).copy(report)
    except MlflowException as error:
        raise InputError(f"MLflow refused: {error.message.strip()}") from None


class _Tracker:
    def __init__(self, client: Any, results: StudyResults) -> None:
        self.client, self.results, self.runs = client, results, Runs(results.folder)
        known = client.get_experiment_by_name(results.name)
        self.experiment = known.experiment_id if known else client.create_experiment(results.name)

    def copy(self, report: dict[str, bytes]) -> tuple[int, int]:
        stored, name = list(self._stored_runs()), self.results.name
        parent = next((run for run in stored if STUDY_TAG in run.data.tags), None)
        parent = parent or self.client.create_run(
            self.experiment, tags={STUDY_TAG: name}, run_name=name
        )
        copied = set()
        for run in (run for run in stored if KEY_TAG in run.data.tags):
            if run.info.status == "RUNNING":  # an earlier copy was cut off inside this one
                self.client.delete_run(run.info.run_id)
            else:
                copied.add(run.data.tags[KEY_TAG])
        # A run that stands for several seeds is copied once.
        rows = self.results.runs.unique([*_PLACE, "path"], keep="first", maintain_order=True)
        new = [row for row in rows.iter_rows(named=True) if _key(row) not in copied]
        with ProgressBar("Copying runs", len(new)) as bar:
            for row in new:
                self._copy_run(row, parent.info.run_id)
                bar.update(1)
        self._copy_report(parent, report)
        return len(new), len(rows) - len(new)

    def _stored_runs(self) -> Iterator[Any]:
        page = self.client.search_runs([self.experiment])
        yield from page
        while page.token:
            yield from (page := self.client.search_runs([self.experiment], page_token=page.token))

    def _copy_run(self, row: dict[str, Any], parent: str) -> None:
        from mlflow.entities import Metric, Param

        numbers = {"final": f"seed {row['seed']}", "refit": f"seed {row['seed']}, with validation"}
        number = numbers.get(row["stage"], f"trial {row['trial']}")
        about = [*_PLACE, "trial", "seed", "status", "cause", "run_id"]
        tags = {
            f"gele_ray.{name}": str(row[name])[:5000] for name in about if row[name] is not None
        }
        tags |= {PARENT_TAG: parent, KEY_TAG: _key(row), "gele_ray.metric": self.results.metric}
        title = f"{row['model']} on {row['dataset']}, {number}"
        run_id = self.client.create_run(self.experiment, tags=tags, run_name=title).info.run_id
        scores = pl.DataFrame([row]).select(pl.selectors.float()).row(0, named=True)
        values = [(name, value, 0) for name, value in scores.items()]
        for check in self.runs.checks(self.runs.attempt(row["path"])):
            curves = {"loss": check["loss"], "validation_score": check["validation_score"]}
            values += [(f"curve/{name}", value, check["step"]) for name, value in curves.items()]
        now = int(1000 * time.time())
        self.client.log_batch(
            run_id,
            metrics=[
                Metric(_name(name), value, now, step)
                for name, value, step in values
                if math.isfinite(value)
            ],
            params=[Param(_name(k), str(v)[:5000]) for k, v in json.loads(row["settings"]).items()],
        )
        failed = row["status"] in ("failed", "diverged")
        self.client.set_terminated(run_id, "FAILED" if failed else "FINISHED")

    def _copy_report(self, parent: Any, report: dict[str, bytes]) -> None:
        stamp, run_id = (
            digest({k: sha256(v).hexdigest() for k, v in report.items()}),
            parent.info.run_id,
        )
        if parent.data.tags.get("gele_ray.report") != stamp:
            with tempfile.TemporaryDirectory() as scratch:
                write_files(report, Folder(scratch))
                self.client.log_artifacts(run_id, scratch)
            self.client.set_tag(run_id, "gele_ray.report", stamp)
            self.client.set_terminated(run_id)


def _key(row: dict[str, Any]) -> str:
    return digest([row[name] for name in (*_PLACE, "path")])


def _name(text: str) -> str:
    """MLflow takes only some characters in the name of a metric or a parameter."""
    return re.sub(r"[^\w -]", "_", text) if not text.startswith("curve/") else text

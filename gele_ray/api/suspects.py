"""Finds likely label errors among all rows. Each is scored by models that never saw it."""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from gele_ray.common.errors import SweepError
from gele_ray.common.terminal import say
from gele_ray.common.units import listed, plural
from gele_ray.data.dataset import inputs_of
from gele_ray.data.labelled import labelled_texts
from gele_ray.data.study_rows import InputRows
from gele_ray.export.outputs import output_file
from gele_ray.models import Blend, NaiveBayes, NgramSvm, Stack, saved
from gele_ray.models.contract import LearnsNothing, Model
from gele_ray.report.formats import inert
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.decisions import chosen_run
from gele_ray.results.stored import StudyResults
from gele_ray.store.runs import Runs
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.sweep.driver import sweep
from gele_ray.task.inputs import as_text
from gele_ray.task.tasks import task_of_column

FOLDS, MOST_JUDGES = 5, 3
_BLEND = "(blend)"


def find_suspects(results: StudyResults, dataset: str, options: Options) -> pl.DataFrame:
    """Returns every labelled row, the likeliest wrong label first: where it stands, its `text`,
    `label`, `suggested` label and `doubt`, and its file's other columns."""
    about = results.index.datasets[dataset]
    if about.files:
        rows = InputRows.of_files(about)
    else:
        rows = InputRows.of_splits((about.folds or [about.splits])[0])
    judges, count = _judges(results, dataset), plural(len(rows.places), "row")
    say(f"Scoring {count} in {FOLDS} folds, with a blend of {listed(judges)}.")
    answers = _out_of_fold(rows, judges, options, about.task.order)
    order = answers["example"].to_list()

    def column(cells: list[dict[str, str]], title: str) -> list[str]:
        return [cells[row].get(title, "").encode(errors="replace").decode() for row in order]

    found: dict[str, Any] = {title: column(rows.places, title) for title in rows.places[0]}
    found["text"] = rows.labelled["text"].take(order).to_pylist()
    found |= answers.select("label", suggested="predicted", doubt="doubt").to_dict()
    for title in dict.fromkeys(title for values in rows.others for title in values):
        free = title
        while free in found:
            free += "_input"
        found[free] = column(rows.others, title)
    return pl.DataFrame(found)


def _judges(results: StudyResults, dataset: str) -> dict[str, Model]:
    """The study's best rows that fit in one step, with their chosen settings. A row with the
    user's code is left out, as that would run what the results folder holds."""
    judges: dict[str, Model] = {}
    left = [name for name in results.trained(dataset) if not results.index.models[name].code]
    while len(judges) < MOST_JUDGES and (name := results.best(dataset, left)):
        left.remove(name)
        if run := chosen_run(results, dataset, name):
            model = saved.from_json(Runs(results.folder).model(run)).but(pinned=None)
            is_new = model not in judges.values() and not isinstance(model, LearnsNothing)
            if is_new and model.schedule().is_one_step and not model.reads_columns:
                judges[name] = model
    for name, model in {"NGRAM": NgramSvm(), "MNB": NaiveBayes()}.items():
        if len(judges) < 2:
            judges.setdefault(name, model)
    return judges


def _out_of_fold(
    rows: InputRows, judges: dict[str, Model], options: Options, ordered: Any
) -> pl.DataFrame:
    """Returns each row's `example`, `predicted` and `doubt`, the likeliest label error first."""
    is_multi = not task_of_column(rows.labelled["label"]).classes_compete
    reading = {"exact_labels": True, "label_separator": None if is_multi else "none"}
    reading["ordered"] = ordered or False
    data = labelled_texts(rows.labelled, text="text", label="label", name="all rows", **reading)
    metric = "micro_f1" if is_multi else "accuracy"
    blend = Stack() if inputs_of(rows.labelled).columns else Blend()
    models: dict[str, Model | Blend] = {**judges, _BLEND: blend}
    study = Study(datasets=[data], models=models, metric=metric, seeds=1, folds=FOLDS)
    with tempfile.TemporaryDirectory() as scratch:
        options = replace(options, out=scratch, keep_weights="none", no_texts=True)
        plan = sweep(study, "suspects", options, show=lambda text: None)
        if plan.failures:
            raise SweepError(f"A model could not be fitted: {plan.failures[0].cause}")
        compared = Comparisons(StudyResults.read(plan.runs.folder, plan.folder_name))
        answers = compared.errors(data.name, "test").answers(_BLEND)
    return answers.sort("right", "doubt", "example", descending=[False, True, False])


def write_suspects(path: Path, suspects: pl.DataFrame) -> None:
    with output_file(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, suspects.columns))
        for row in suspects.iter_rows(named=True):
            row["doubt"] = f"{row['doubt']:.2f}"
            writer.writerow(inert(as_text(value)) for value in row.values())

"""Exports a study's model as a folder. docs/export.md describes it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError, require_extra
from gele_ray.export.abstention import abstaining
from gele_ray.export.calibration import calibration_facts
from gele_ray.export.card import CARD, model_card
from gele_ray.export.choice import as_reported, choose, trained_runs
from gele_ray.export.contents import combined_model, seen_texts, trained_model
from gele_ray.export.fit_familiarity import fit_familiarity, require_texts, stored_scorer
from gele_ray.export.origin import members_origin, origin_of
from gele_ray.export.refit import Refit
from gele_ray.export.writing import convert_to_onnx, new_folder, require_vacant, write_files
from gele_ray.inference.checks import (
    FAMILIARITY,
    FORMAT,
    check_inside,
    pretrained_files,
    source_files,
)
from gele_ray.models import saved
from gele_ray.models.capabilities import HasOnnxGraph
from gele_ray.models.contract import Model
from gele_ray.models.derived import COMBINATIONS
from gele_ray.results.decisions import LEAST_TEXTS, decided_runs
from gele_ray.results.stored import StudyResults
from gele_ray.store.arrays import from_safetensors, to_safetensors
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import WEIGHTS, Run, Runs


def export(
    results: StudyResults,
    to: Path,
    model: str | None = None,
    dataset: str | None = None,
    data: Path | None = None,
    calibrate: bool | None = None,
    onnx: bool = False,
    metric: str | None = None,
    refit: bool | None = None,
    trust_code: bool = False,
    max_error: float | None = None,
) -> dict[str, Any]:
    """Writes the folder, and returns its description.

    The model is by default the best on validation, by `metric` or else by that of the study's
    latest report. It is calibrated if validation is large enough, unless `calibrate` decides.
    After cross-validation it is trained again on all rows, unless `refit` decides. With
    `max_error`, in points, it abstains where it is unsure.
    """
    results = as_reported(results, metric)
    dataset, model, run = choose(results, model, dataset, may_be_combined=not onnx)
    require_vacant(to)
    runs, about = Runs(results.folder), results.index.datasets[dataset]
    is_combined, trained = (
        model in results.of_kind("combined"),
        trained_runs(results, dataset, model, run),
    )
    _check_stored_names(runs, trained)
    if onnx:
        _check_converts(model, None if is_combined else saved.from_json(runs.model(run)))
    is_adapted = any(results.index.models[name].adapt for name in trained)
    abstains = max_error is not None
    refits = bool(about.folds and not abstains) if refit is None else refit
    _check_flags(refits, onnx, abstains)
    least_texts = {None: LEAST_TEXTS, True: 1, False: math.inf}[calibrate]
    folds = decided_runs(results, dataset, model, run.seed, least_texts)
    decision, classes, label_type = folds[run.path].decision, run.classes, about.label_type
    fitted = from_safetensors(runs.file(run, WEIGHTS)) if is_combined else {}
    origin = origin_of(results, dataset, model, run)
    splits, promise = (about.folds or [about.splits])[origin["fold"] or 0], None
    seen = [splits["train"], splits["validation"]] if not origin["fold"] else [about.splits["test"]]
    seen += [about.unlabelled.texts] if is_adapted and about.unlabelled else []
    if max_error is not None:
        examples = results.examples(dataset)
        decision, promise = abstaining(decision, folds.values(), examples, max_error)
        require_texts(splits)
    if refits:
        with _naming_the_way_out(model, is_asked_for=bool(refit)):
            _check_refits(runs, trained, is_adapted, trust_code)
            again = Refit.of_study(results, dataset, data)
        trained = {name: again.of(stored_run, name) for name, stored_run in trained.items()}
        places, seen = again.places_among(classes), [again.labelled.rows]
        origin |= {"refit_rows": again.labelled.rows.rows, "refit_changes": again.changes(classes)}
        if is_combined:
            fitted = COMBINATIONS[run.family](**run.settings).for_classes(fitted, places)
        decision, classes = decision.for_classes(places), again.classes
        label_type = again.labelled.label_type
    parts = [trained_model(runs, member, data) for member in trained.values()]
    stored, files = combined_model(run, fitted, parts) if is_combined else parts[0]
    if promise:
        scorer = stored_scorer(runs, run, list(trained.values()), decision.task, data, trust_code)
        validation = rows_of_split(folds[run.path].predictions, "validation")
        familiarity = fit_familiarity(scorer, splits, decision.certainty(class_scores(validation)))
        files[FAMILIARITY] = to_safetensors(familiarity.arrays)
    origin |= members_origin(results, run, list(trained)) if is_combined else {}
    description = {
        "format": FORMAT,
        "classes": classes,
        "label_type": label_type,
        **about.task.stored,
        **decision.to_json(),
        "text_columns": about.text_columns,
        "origin": origin,
        "seen_texts": seen_texts(results, seen),
        **({"promise": promise} if promise else {}),
        **stored,
    }
    if decision.calibration:
        description["calibration"] |= calibration_facts(folds.values())
    train_rows = results.index.training_rows(dataset, model, origin["fold"] or 0)
    with new_folder(to.resolve()) as home:
        write_files(home, description, files)
        onnx_files = convert_to_onnx(home, description, decision) if onnx else []
        card = model_card(description, train_rows, onnx_files)
        (home / CARD).write_text(card, encoding="utf-8")
    return description


def _check_stored_names(runs: Runs, trained: dict[str, Run]) -> None:
    for name, run in trained.items():
        stored = runs.model(run)
        check_inside(
            [*source_files(stored), *pretrained_files(stored)], f"The stored run of {name}"
        )


@contextmanager
def _naming_the_way_out(name: str, is_asked_for: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        instead = (
            "For the model that the study tested, leave out --refit."
            if is_asked_for
            else "For one fold's model, give --no-refit."
        )
        raise InputError(f"{name} cannot be trained on all rows. {error} {instead}") from None


def _check_refits(runs: Runs, trained: dict[str, Run], is_adapted: bool, trust_code: bool) -> None:
    if is_adapted:
        raise InputError("It is adapted to unlabelled texts, which a refit would undo.")
    if not trust_code and any(runs.model(run)["code"] for run in trained.values()):
        raise InputError(
            "That would run the Python code that the results folder holds. If you trust the "
            "folder, give --trust-code."
        )


def _check_flags(refits: bool, onnx: bool, abstains: bool) -> None:
    if abstains and refits:
        raise InputError(
            "--max-error is a promise about a model that was tested, and --refit trains another. "
            "Leave out one of them."
        )
    if abstains and onnx:
        raise InputError(
            "An export for onnxruntime cannot abstain. Leave out --onnx or --max-error."
        )


def _check_converts(name: str, model: Model | None) -> None:
    if not isinstance(model, HasOnnxGraph) or model.codes():
        raise InputError(
            f"--onnx is for Embeddings and FineTuned rows without preprocessing, and {name} is "
            "not one. Leave out --onnx, or choose another --model."
        )
    require_extra("onnx", "--onnx")

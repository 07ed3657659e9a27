"""Exports a study's model as a folder. docs/export.md describes it."""

from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError, require_extra
from gele_ray.common.terminal import say
from gele_ray.export.abstention import abstaining
from gele_ray.export.calibration import LEAST_TEXTS, calibrated
from gele_ray.export.card import CARD, model_card
from gele_ray.export.choice import as_reported, choose, predictions_like, trained_runs
from gele_ray.export.contents import combined_model, seen_texts, trained_model
from gele_ray.export.fit_familiarity import fit_familiarity, require_texts, stored_scorer
from gele_ray.export.origin import members_origin, origin_of
from gele_ray.export.refit import Refit
from gele_ray.export.writing import convert_to_onnx, new_folder, write_files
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
from gele_ray.results.stored import StudyResults
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.files import from_parquet
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import PREDICTIONS, Run, Runs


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
    place = to.resolve()
    if place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise InputError(f"{to} is there already. Export to a new or empty folder.")
    runs, about = Runs(results.folder), results.index.datasets[dataset]
    is_combined, trained = (
        model in results.of_kind("combined"),
        trained_runs(results, dataset, model, run),
    )
    _check_stored_names(runs, trained)
    if onnx:
        _check_converts(model, None if is_combined else saved.from_json(runs.model(run)))
    decision, errors = run.decision(about.multi_label), dict[str, float]()
    if calibrate is not False:
        predictions = predictions_like(results, dataset, model, run)
        least_texts = 1 if calibrate else LEAST_TEXTS
        decision, errors = calibrated(decision, predictions, run.classes, least_texts)
    origin = origin_of(results, dataset, model, run)
    splits, promise = (about.folds or [about.splits])[origin["fold"] or 0], None
    is_adapted = any(results.index.models[name].adapt for name in trained)
    _check_flags(model, is_adapted, bool(refit), onnx, max_error is not None)
    if max_error is not None:
        stored_predictions = from_parquet(runs.file(run, PREDICTIONS))
        examples = results.examples(dataset)
        decision, promise = abstaining(decision, stored_predictions, examples, max_error)
        require_texts(splits)
    if refit or (refit is None and about.folds and not (promise or is_adapted)):
        again = Refit(runs, splits, data)
        if _can_refit(again, list(trained.values()), trust_code, is_asked_for=bool(refit)):
            trained = {name: again.of(stored_run, name) for name, stored_run in trained.items()}
            origin["refit_rows"] = again.rows
    parts = [trained_model(runs, member, data) for member in trained.values()]
    stored, files = combined_model(runs, run, parts) if is_combined else parts[0]
    if promise:
        scorer = stored_scorer(runs, run, list(trained.values()), decision.task, data, trust_code)
        certainty = decision.certainty(
            class_scores(rows_of_split(stored_predictions, "validation"))
        )
        familiarity = fit_familiarity(scorer, splits, certainty)
        files[FAMILIARITY] = to_safetensors(familiarity.arrays)
    files |= seen_texts(results, dataset, everything=bool(origin["refit_rows"] or origin["fold"]))
    origin |= members_origin(results, run, list(trained)) if is_combined else {}
    description = {
        "format": FORMAT,
        "classes": run.classes,
        "multi_label": about.multi_label,
        **decision.to_json(),
        "text_columns": about.text_columns,
        "origin": origin,
        **({"promise": promise} if promise else {}),
        **stored,
    }
    if errors:
        description["calibration"] |= errors
    train_rows = results.index.training_rows(dataset, model, origin["fold"] or 0)
    with new_folder(place) as home:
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


def _can_refit(again: Refit, stored: list[Run], trust_code: bool, is_asked_for: bool) -> bool:
    if (obstacle := again.obstacle(stored, trust_code)) is None:
        return True
    if is_asked_for:
        raise InputError(obstacle)
    say(f"This export is one fold's model, and not one trained on all rows. {obstacle}")
    return False


def _check_flags(name: str, is_adapted: bool, refit: bool, onnx: bool, abstains: bool) -> None:
    if is_adapted and refit:
        raise InputError(
            f"{name} is adapted to unlabelled texts, which a refit would undo. "
            "Leave out --refit, or choose another --model."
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

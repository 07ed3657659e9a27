"""Writes an exported model's folder. docs/export.md describes it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from gele_ray import __version__
from gele_ray.common import checksums
from gele_ray.common.errors import InputError, require_extra
from gele_ray.common.hashing import hash_file
from gele_ray.common.terminal import say
from gele_ray.common.units import listed
from gele_ray.export.abstention import abstaining
from gele_ray.export.calibration import LEAST_TEXTS, calibrated
from gele_ray.export.card import CARD, model_card
from gele_ray.export.choice import as_reported, choose, predictions_like, trained_runs
from gele_ray.export.fit_familiarity import fit_familiarity, require_texts, stored_scorer
from gele_ray.export.pretrained_files import with_its_files
from gele_ray.export.refit import Refit
from gele_ray.export.scores import stated_scores
from gele_ray.inference.checks import (
    FAMILIARITY,
    FORMAT,
    SEEN_TEXTS,
    check_inside,
    members_of,
    pretrained_files,
    source_files,
)
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import saved
from gele_ray.models.capabilities import HasOnnxGraph
from gele_ray.models.contract import Model
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.row_titles import resolved_row
from gele_ray.results.stored import StudyResults
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.files import from_parquet
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import MODEL, PREDICTIONS, WEIGHTS, Run, Runs
from gele_ray.store.text_hashes import read_text_hashes
from gele_ray.task.decision import Decision

Contents = tuple[dict[str, Any], dict[str, bytes | Path]]  # a model's description, and its files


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
    origin = _origin(results, dataset, model, run)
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
    parts = [_trained_model(runs, member, data) for member in trained.values()]
    stored, files = _combined_model(runs, run, parts) if is_combined else parts[0]
    if promise:
        scorer = stored_scorer(runs, run, list(trained.values()), decision.task, data, trust_code)
        certainty = decision.certainty(
            class_scores(rows_of_split(stored_predictions, "validation"))
        )
        familiarity = fit_familiarity(scorer, splits, certainty)
        files[FAMILIARITY] = to_safetensors(familiarity.arrays)
    files |= _seen_texts(results, dataset, everything=bool(origin["refit_rows"] or origin["fold"]))
    origin |= _members(results, run, list(trained)) if is_combined else {}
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
    with _new_folder(place) as home:
        _write(home, description, files)
        onnx_files = _convert_to_onnx(home, description, decision) if onnx else []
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


def _members(results: StudyResults, run: Run, names: list[str]) -> dict[str, Any]:
    encoders = (results.index.models[name].pretrained_name for name in names)
    return {
        "members": dict(zip(names, run.details["shares"] or repeat(None), strict=False)),
        "pretrained": listed(dict.fromkeys(filter(None, encoders))) or None,
    }


def _seen_texts(results: StudyResults, dataset: str, everything: bool) -> dict[str, bytes]:
    """Returns the file with the hashes of the texts that the model was trained or chosen on."""
    splits = results.index.datasets[dataset].splits
    seen = splits.values() if everything else (splits["train"], splits["validation"])
    if not results.index.has_texts:
        return {}
    found = [read_text_hashes(results.folder, results.name, split) for split in seen]
    if len(hashes := [part for part in found if part is not None]) < len(found):
        return {}
    return {SEEN_TEXTS: to_safetensors({"hashes": np.unique(np.concat(hashes)).view(np.int64)})}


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


def _trained_model(runs: Runs, run: Run, data: Path | None) -> Contents:
    stored, files = runs.model(run), dict[str, bytes | Path]({WEIGHTS: runs.file(run, WEIGHTS)})
    built = saved.from_json(stored)
    if built.predicts_with_pretrained and (pinned := with_its_files(built, data).pinned):
        files |= {f"pretrained/{name}": pinned.folder / name for name in pinned.names}
    for setting, code in stored["code"].items():
        sources, code["files"] = code["files"], list(code["files"])
        files |= {f"source/{setting}/{name}": text.encode() for name, text in sources.items()}
    return stored, files


def _combined_model(runs: Runs, run: Run, members: list[Contents]) -> Contents:
    about = {"family": run.family, "settings": run.settings, "code": {}, "pretrained": None}
    stored = about | {"members": [member for member, _ in members]}
    files = dict[str, bytes | Path]({WEIGHTS: runs.file(run, WEIGHTS)})
    for place, (_, member_files) in zip(members_of(stored), members, strict=True):
        files |= {f"{place}{name}": content for name, content in member_files.items()}
    return stored, files


def _origin(results: StudyResults, dataset: str, model: str, run: Run) -> dict[str, Any]:
    row = results.finals(dataset, model).filter(path=run.path).row(0, named=True)
    about = results.index.models[model]
    return {
        "study": results.name,
        "dataset": dataset,
        "model": model,
        "seed": run.seed,
        "fold": row["fold"],
        "search": row["search"],
        "run_id": run.run_id,
        "metric": results.metric,
        **stated_scores(results, dataset, model, row["seed"]),
        "warnings": [*_unlearnt(results, dataset, model), *results.support_warnings(dataset)],
        # Without the encoder, which may be a path on this machine.
        "settings": {**resolved_row(about, run.settings).settings, "encoder": None},
        "pretrained": about.pretrained_name,
        "members": {},
        "refit_rows": None,
        "gele_ray": __version__,
    }


def _unlearnt(results: StudyResults, dataset: str, model: str) -> list[str]:
    if Comparisons(results).chance[dataset].has_learnt(model):
        return []
    return [f"{model} does not beat guessing on test, so the study does not recommend it."]


@contextmanager
def _new_folder(to: Path) -> Iterator[Path]:
    """Yields a folder to fill, whose files then appear in `to`: all of them, or no model.

    A folder that is there already stays, as it may be somebody's working folder or a mount.
    """
    beside = to if to.exists() else to.parent
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=beside, prefix=".export-") as scratch:
        (home := Path(scratch, "model")).mkdir()
        yield home
        if beside != to:
            home.rename(to)
            return
        for path in sorted(home.iterdir(), key=lambda path: path.name in (MODEL, "model.onnx")):
            path.rename(to / path.name)


def _write(home: Path, description: dict[str, Any], files: dict[str, bytes | Path]) -> None:
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, home / name)
        else:
            (home / name).write_bytes(content)
    hashes = {name: hash_file(home / name) for name in files}
    (home / MODEL).write_bytes(checksums.to_json({**description, "sha256": hashes}))


def _convert_to_onnx(home: Path, description: dict[str, Any], decision: Decision) -> list[str]:
    """Replaces the ordinary export in `home` by one for onnxruntime. Returns its files' names."""
    from gele_ray.export.onnx_files import write_onnx

    ordinary = home.rename(home.with_name("ordinary"))
    home.mkdir()
    model = saved.from_json(description, str(ordinary / "pretrained"))
    classifier = TrainedScorer(model, (ordinary / WEIGHTS).read_bytes(), decision.task).classifier
    write_onnx(home, model, classifier, decision, description["classes"])
    return sorted(path.name for path in home.iterdir())

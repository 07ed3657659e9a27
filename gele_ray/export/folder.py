"""Exports a study's model as a folder, which appears whole or not at all."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gele_ray.common import checksums
from gele_ray.common.errors import InputError, StorageError, require_extra
from gele_ray.common.hashing import hash_file
from gele_ray.common.whole_files import ASIDE, finished_files, new_files, require_writable
from gele_ray.data.corpus import Split
from gele_ray.export.card import CARD, model_card
from gele_ray.export.choice import as_reported, choose, trained_runs
from gele_ray.export.confidence import (
    abstaining,
    calibration_facts,
    fit_familiarity,
    require_texts,
    stored_scorer,
)
from gele_ray.export.origin import members_origin, origin_of
from gele_ray.export.refit import Refit
from gele_ray.inference.export import (
    FAMILIARITY,
    check_inside,
    format_for,
    members_of,
    pretrained_files,
    pretrained_holders,
    source_files,
)
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import saved
from gele_ray.models.classifier import Arrays
from gele_ray.models.contract import HasOnnxGraph, Model
from gele_ray.models.derived import COMBINATIONS
from gele_ray.models.saved import with_its_files
from gele_ray.models.trees.model import Stack
from gele_ray.results.decisions import LEAST_TEXTS, decided_runs
from gele_ray.results.promises import Promise
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_of
from gele_ray.store.arrays import from_safetensors, to_safetensors
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import MODEL, WEIGHTS, Run, Runs
from gele_ray.store.text_hashes import remember_folder, write_text_hashes
from gele_ray.task.decision import Decision
from gele_ray.task.labels import label_values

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
    _require_vacant(to)
    runs, about = Runs(results.folder), results.index.datasets[dataset]
    is_combined, trained = (
        model in results.of_kind("combined"),
        trained_runs(results, dataset, model, run),
    )
    _check_stored_names(runs, trained)
    if onnx:
        _check_converts(
            model, None if is_combined else saved.from_json(runs.model(run)), trust_code
        )
    is_adapted = any(results.index.models[name].adapt for name in trained)
    abstains, promised = max_error is not None, metric_of(run.metric).promises
    refits = bool(about.folds and not (abstains or promised)) if refit is None else refit
    _check_flags(refits, onnx, abstains, promised)
    least_texts = {None: LEAST_TEXTS, True: 1, False: math.inf}[calibrate]
    folds = decided_runs(results, dataset, model, run.seed, least_texts)
    decision, classes, label_type = folds[run.path].decision, run.classes, about.label_type
    fitted = from_safetensors(runs.file(run, WEIGHTS)) if is_combined else {}
    origin = origin_of(results, dataset, model, run)
    splits, promise = (about.folds or [about.splits])[origin["fold"] or 0], None
    seen = [splits["train"], splits["validation"]] if not origin["fold"] else [about.splits["test"]]
    seen += [about.unlabelled.texts] if is_adapted and about.unlabelled else []
    kept = Promise.of(results, dataset, model, run) if promised else None
    if kept:
        decision = decision.with_threshold(classes.index(kept.metric.label or ""), kept.threshold)
        folds[run.path] = replace(folds[run.path], decision=decision)
    if max_error is not None:
        examples = results.examples(dataset)
        decision, promise = abstaining(decision, folds.values(), examples, max_error)
        require_texts(splits)
    if refits:
        with _naming_the_way_out(model, is_asked_for=bool(refit)):
            _check_refits(runs, trained, is_adapted, trust_code)
            again = Refit.of_study(results, dataset, data)
        row = COMBINATIONS[run.family](**run.settings) if is_combined else None
        trained = {name: again.of(r, name, isinstance(row, Stack)) for name, r in trained.items()}
        places, seen = again.places_among(classes), [again.labelled.rows]
        origin |= {"refit_rows": again.labelled.rows.rows, "refit_changes": again.changes(classes)}
        if isinstance(row, Stack):
            fitted = again.with_new_trees(row, fitted, trained.values(), classes)
        if row:
            fitted = row.for_classes(fitted, places)
        decision, classes = decision.for_classes(again.classes, places), again.classes
        label_type = again.labelled.label_type
    parts = [_trained_model(runs, member, data) for member in trained.values()]
    stored, files = _combined_model(run, fitted, parts) if is_combined else parts[0]
    if promise:
        scorer = stored_scorer(runs, run, list(trained.values()), decision.task, data, trust_code)
        validation = rows_of_split(folds[run.path].predictions, "validation")
        familiarity = fit_familiarity(scorer, splits, decision.certainty(class_scores(validation)))
        files[FAMILIARITY] = to_safetensors(familiarity.arrays)
    origin |= members_origin(results, run, list(trained)) if is_combined else {}
    description = {
        "format": format_for(decision, splits["train"].inputs),
        "classes": classes,
        "label_type": label_type,
        **about.task.stored,
        **decision.to_json(),
        "text_columns": about.text_columns,
        **({"inputs": fields} if (fields := splits["train"].input_fields) else {}),
        "origin": origin,
        "seen_texts": _seen_texts(results, seen),
        **({"promise": promise} if promise else {}),
        **({"promised": kept.to_json()} if kept else {}),
        **({"metric": run.metric} if metric_of(run.metric).amounts else {}),
        **stored,
    }
    if decision.calibration:
        description["calibration"] |= calibration_facts(folds.values())
    train_rows = results.index.training_rows(dataset, model, origin["fold"] or 0)
    with new_folder(to.resolve()) as home:
        _write_files(home, description, files)
        onnx_files = []
        if onnx:  # the description only names the files of a user's code
            with_source = description | {"code": runs.model(run)["code"]}
            onnx_files = _convert_to_onnx(home, with_source, decision)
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


def _check_flags(refits: bool, onnx: bool, abstains: bool, promised: str | None) -> None:
    if promised and (refits or abstains):
        flag, change = ("--refit", "another model") if refits else ("--max-error", "other answers")
        raise InputError(
            f"The study promises the {promised} of a model that it tested, and {flag} would give "
            f"{change}. Leave it out."
        )
    if abstains and refits:
        raise InputError(
            "--max-error is a promise about a model that was tested, and --refit trains another. "
            "Leave out one of them."
        )
    if abstains and onnx:
        raise InputError(
            "An export for onnxruntime cannot abstain. Leave out --onnx or --max-error."
        )


def _check_converts(name: str, model: Model | None, trust_code: bool) -> None:
    if not isinstance(model, HasOnnxGraph) or model.preprocess_code:
        raise InputError(
            "--onnx is for Embeddings, TunedEmbeddings and FineTuned models and modules over a "
            f"tokenizer, without preprocessing, and {name} is not one. Leave out --onnx, or choose "
            "another --model."
        )
    if model.inputs.is_pair:
        raise InputError(f"--onnx is for models of one text, and {name} reads pairs. Leave it out.")
    if "code" in model.codes() and not trust_code:  # a module's; a loss is not run
        raise InputError(
            "--onnx would run the Python code that the results folder holds. If you trust the "
            "folder, give --trust-code."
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


def _combined_model(run: Run, fitted: Arrays, members: list[Contents]) -> Contents:
    about = {"family": run.family, "settings": run.settings, "code": {}, "pretrained": None}
    stored = about | {"members": [member for member, _ in members]}
    files = dict[str, bytes | Path]({WEIGHTS: to_safetensors(fitted)})
    holders = pretrained_holders(members_of(stored))
    for (place, holder), (_, member_files) in zip(holders.items(), members, strict=True):
        for name, content in member_files.items():
            files[f"{holder if name.startswith('pretrained/') else place}{name}"] = content
    return stored, files


def _seen_texts(results: StudyResults, splits: list[Split]) -> dict[str, Any] | None:
    """Names the hashes of the texts that the model has seen, which stay in the results folder."""
    if not results.index.has_texts:
        return None
    fingerprints = [split.fingerprint for split in splits]
    with suppress(StorageError):  # a folder that is only read can still be exported from
        write_text_hashes(results.folder, results.name, splits)
        remember_folder(results.folder, results.name, fingerprints)
    return {"study": results.name, "splits": fingerprints}


def _require_vacant(to: Path) -> None:
    """Refuses a place that holds anything but what a killed export left, or cannot be written."""
    place = to.resolve()
    if place.exists() and not place.is_dir():
        raise InputError(f"{to} is there already. Export to a new or empty folder.")
    if place.exists() and (held := finished_files(place)):
        raise InputError(
            f"{to} is there already, and holds {held[0].name}. Export to a new or empty folder."
        )
    require_writable(place)


@contextmanager
def new_folder(to: Path) -> Iterator[Path]:
    """Yields a folder to fill, whose files then appear in `to`: all of them, or no model."""
    with new_files(to, last=(MODEL, "model.onnx")) as home:
        yield home
        _require_vacant(to)  # another command may have filled it since this one began


def _write_files(home: Path, description: dict[str, Any], files: dict[str, bytes | Path]) -> None:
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

    ordinary = home.rename(home.with_name(ASIDE))
    home.mkdir()
    model = saved.from_json(description, str(ordinary / "pretrained"))
    classifier = TrainedScorer(model, (ordinary / WEIGHTS).read_bytes(), decision.task).classifier
    classes = label_values(description["classes"], description["label_type"])
    write_onnx(home, model, classifier, decision, classes)
    return sorted(path.name for path in home.iterdir())

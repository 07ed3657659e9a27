"""Finds the studies of a results folder by name and scale."""

import math
import os
from collections.abc import Iterator

from gele_ray.common.errors import InputError, unknown
from gele_ray.results.stored import StudyResults
from gele_ray.store.folder import Folder
from gele_ray.store.studies import is_named, study_names, without_scale


def open_results(location: str | os.PathLike[str] | None) -> Folder:
    folder = Folder(location)
    if not folder.check_format():
        raise InputError(f"{folder.shown} holds no results. Run a sweep first, or name its folder.")
    return folder


def studies_named(folder: Folder, wanted: str | None) -> Iterator[StudyResults]:
    """Reads the studies that have this name, with or without a scale. None means all."""
    if not (known := study_names(folder)):
        raise InputError(f"{folder.shown} holds no study yet. Run a sweep first.")
    if not (names := [name for name in known if is_named(name, wanted)]):
        raise unknown("study", wanted, known, folder.shown)
    return (StudyResults.read(folder, name) for name in names)


def scales_of(folder: Folder, study: str) -> list[StudyResults]:
    """Reads the study at each scale that has a score, largest first."""
    names = [name for name in study_names(folder) if without_scale(name) == study]
    found = [StudyResults.read(folder, name) for name in names]

    def size(results: StudyResults) -> list[float]:
        return [results.index.scale.get(key, math.inf) for key in ("train", "epochs", "test")]

    scored = [r for r in found if not r.runs.filter(stage="final", status="done").is_empty()]
    return sorted(scored, key=size, reverse=True)


def find_study(folder: Folder, name: str | None) -> StudyResults:
    """Reads the named study, at its largest scale unless one is named. None means the only one."""
    known = study_names(folder)
    studies = list(dict.fromkeys(without_scale(folder_name) for folder_name in known))
    if name is None and len(studies) != 1:
        raise InputError(
            f"{folder.shown} holds {len(studies)} studies ({', '.join(studies)}). "
            "Name one with --study."
        )
    name = name or studies[0]
    if name in studies and (scales := scales_of(folder, name)):
        return scales[0]
    unscored = (folder_name for folder_name in known if without_scale(folder_name) == name)
    return StudyResults.read(folder, next(unscored, name))


def find_dataset(results: StudyResults, wanted: str | None) -> str:
    if wanted is None and len(results.datasets) > 1:
        raise InputError(
            f"The study has several datasets: {', '.join(results.datasets)}. Give --dataset."
        )
    if (dataset := wanted or next(iter(results.datasets), "")) not in results.datasets:
        raise unknown("dataset", dataset, results.datasets)
    return dataset

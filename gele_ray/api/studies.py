"""Runs a study from Python: one that `compare` makes, or one of the caller's own."""

import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from gele_ray.api.compare_study import comparison_of
from gele_ray.api.driver_process import in_driver_process
from gele_ray.api.flags import CompareFlags, DataFlags
from gele_ray.api.results import Results
from gele_ray.common.errors import InputError, unknown
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from gele_ray.study.study import Study
from gele_ray.study.study_file import find_study, load_study

_KINDS = DataFlags, CompareFlags, Options
COMPARE_KEYWORDS = {  # each with its flag's name
    "data_folder" if name == "data" else name: name for kind in _KINDS for name in kind.declared()
}


def compare(data: Any, **flags: Any) -> Results:
    """Tunes and compares models on labelled texts, as `gele-ray compare` does.

    `data` is a file, a folder or a data frame, and so are `validation`, `test`, `cross` and
    `unlabelled`. `flags` are the command's, such as `text="body"`, `label="queue"`, `quick=True`,
    `models=["LSVM", "E5"]`, `time="5m"` or `out="results"`; `--data` is `data_folder`. Without
    `models`, `quick` or `time`, it pauses after ten minutes, and the same call goes on from there.
    """
    reading, choosing, options = compare_flags(flags, "compare")
    comparison = comparison_of(reading.with_train(data), choosing, options)
    return _results(comparison.study, comparison.name, comparison.options)


def compare_flags(flags: dict[str, Any], caller: str) -> tuple[DataFlags, CompareFlags, Options]:
    for name in flags.keys() - COMPARE_KEYWORDS:
        raise unknown("option", name, COMPARE_KEYWORDS, caller)
    named = {COMPARE_KEYWORDS[name]: value for name, value in flags.items()}
    reading, choosing, running = (
        {name: value for name, value in named.items() if name in kind.declared()} for kind in _KINDS
    )
    options = _options(running, caller)
    return DataFlags.from_keywords(reading), CompareFlags.from_keywords(choosing), options


def run_study(study: Study | str | os.PathLike[str], **flags: Any) -> Results:
    """Trains what the results folder lacks, and returns the study's results.

    `study` is a Study, a study file or a shipped study's name. `flags` are those of the sweep
    command, such as `out="results"`, `name="mine"`, `models=["CNN"]` or `max_train=1000`.
    A run that fails gives a warning, and is in `Results.runs` with its cause.
    """
    options = _options(flags, "run_study")
    if isinstance(study, Study):
        return _results(study, options.name or "study", options)
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"run_study takes a Study or a study file, not {study!r:.80}.")
    path = find_study(os.fspath(study))
    return _results(path, options.name or path.stem, options)


def _options(flags: dict[str, Any], caller: str) -> Options:
    options = Options.from_keywords(flags)
    if options.dry_run or options.as_job:
        raise InputError(
            f"{caller} returns results, so it takes no dry_run, detach or http:// address. Use "
            "the command."
        )
    return options


def _results(study: Study | Path, name: str, options: Options) -> Results:
    folder_name, failed = in_driver_process(partial(sweep_here, study, name), options)
    warn_of_failures(failed, stacklevel=4)
    return Results(StudyResults.read(Folder(options.out), folder_name))


def warn_of_failures(failed: int, stacklevel: int = 3) -> None:
    if failed:
        warnings.warn(f"{failed} run(s) failed: see `cause` in the runs.", stacklevel=stacklevel)


def sweep_here(
    study: Study | Path, name: str, options: Options, with_report: bool = True
) -> tuple[str, int]:
    """Returns the study's folder name and the number of failed runs."""
    from gele_ray.report.files import refresh_report
    from gele_ray.sweep.driver import sweep

    loaded = load_study(study) if isinstance(study, Path) else study
    swept = sweep(loaded, name, options, with_page=with_report)
    if with_report:
        results = StudyResults.read(swept.runs.folder, swept.folder_name)
        refresh_report(Comparisons(results).titled())
    return swept.folder_name, len(swept.failures)

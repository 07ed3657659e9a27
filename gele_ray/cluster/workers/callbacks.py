"""Calls a study's Tune callbacks, for which a whole sweep is one experiment."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from gele_ray.cluster import internals
from gele_ray.common.errors import InputError
from gele_ray.common.terminal import log, say
from gele_ray.store.folder import Folder
from gele_ray.store.studies import safe_study_name

TUNES_PICKLES = ("params.pkl", "error.pkl")  # each has a twin in text


class Callbacks:
    """They hear only of trials that have a job, and only of results that are checks."""

    def __init__(self, callbacks: Sequence[Any], folder: Folder) -> None:
        self.callbacks, self.folder = callbacks, folder
        self.trials: list[Any] = []
        self.open: set[Any] = set()
        self.steps = 0
        self.faults: set[tuple[int, str]] = set()
        for callback in callbacks:
            try:
                with redirect_stdout(sys.stderr):
                    callback.setup(stop=None, num_samples=None, total_num_samples=None)
            except Exception as error:
                name = type(callback).__name__
                raise InputError(f"The callback {name} cannot be set up: {error}") from None

    def start(self, trial: Any) -> None:
        if not self.callbacks:
            return
        if not self.folder.is_uri:
            internals.move_trials_folder(trial, Path(self.folder.location, _folder_name(trial)))
        # TensorBoard's logger takes these for the settings, and drops them all over a list.
        trial.evaluated_params = {
            name: str(value) if isinstance(value, list | dict) else value
            for name, value in trial.config.items()
        }
        self.trials.append(trial)
        self.open.add(trial)
        self.call("on_trial_start", trial=trial)
        _remove_pickles(trial)

    def end(self, trial: Any, failed: bool) -> None:
        if trial not in self.open:
            return
        self.open.remove(trial)
        self.call("on_trial_error" if failed else "on_trial_complete", trial=trial)
        _remove_pickles(trial)
        for file in Path(trial.local_path).rglob("*") if self.folder.is_uri else ():
            if file.is_file():
                name = file.relative_to(trial.local_path).as_posix()
                self.folder.write(f"{_folder_name(trial)}/{name}", file.read_bytes())

    def close(self) -> None:
        for trial in list(self.open):
            self.end(trial, failed=True)
        self._call("on_experiment_end", trials=self.trials)

    def call(self, hook: str, **arguments: Any) -> None:
        self._call(hook, iteration=self.steps, trials=self.trials, **arguments)

    def _call(self, hook: str, **arguments: Any) -> None:
        """A fault is said once, and ends nothing: no result rests on a callback."""
        for number, callback in enumerate(self.callbacks):
            try:
                with redirect_stdout(sys.stderr):  # what it prints is no result
                    getattr(callback, hook)(**arguments)
            except Exception as error:
                if (number, hook) not in self.faults:
                    self.faults.add((number, hook))
                    say(f"{type(callback).__name__}.{hook} raised {error!r}. The sweep goes on.")
                    log(traceback.format_exc())


def _folder_name(trial: Any) -> str:
    return f"{safe_study_name(str(trial))} {trial.trial_id}"


def _remove_pickles(trial: Any) -> None:
    for name in TUNES_PICKLES:
        Path(trial.local_path, name).unlink(missing_ok=True)

"""Runs a study from Python. Unless the executor is serial, the driver is a child process.

Ray reads its loopback-only settings when it is imported, which the caller may have done already.
The child also keeps Ray's threads and signal handlers out of a notebook.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from gele_ray.cluster import ray_settings
from gele_ray.common.errors import InputError, SweepError
from gele_ray.common.terminal import restart_in_utf8
from gele_ray.study.options import Options

if TYPE_CHECKING:
    from gele_ray.study.study import Study
    from gele_ray.sweep.results import Results


def run_study(study: "Study | str | os.PathLike[str]", **flags: Any) -> "Results":
    """Trains what the results folder lacks, and returns the study's results.

    `study` is a Study, a study file or a shipped study's name. `flags` are those of the sweep
    command, such as `out="results"`, `name="mine"`, `models=["CNN"]` or `max_train=1000`.
    A run that fails gives a warning, and is in `Results.runs` with its cause.
    """
    from gele_ray.results.stored import StudyResults
    from gele_ray.store.folder import Folder
    from gele_ray.sweep.results import Results

    options = Options.from_keywords(flags)
    if options.dry_run or options.as_job:
        raise InputError(
            "run_study returns results, so it takes no dry_run, detach or http:// address. Use "
            "the command."
        )
    train = _sweep if options.executor == "serial" else _sweep_in_a_child
    name, failed = train(study, options)
    if failed:
        warnings.warn(f"{failed} run(s) failed: see `cause` in the runs.", stacklevel=2)
    return Results(StudyResults.read(Folder(options.out), name))


def _sweep(study: Any, options: Options) -> tuple[str, int]:
    """Runs the sweep here. Returns the study's folder name and the number of failed runs."""
    from gele_ray.report.files import refresh_report
    from gele_ray.results.comparisons import Comparisons
    from gele_ray.results.stored import StudyResults
    from gele_ray.study.study import Study
    from gele_ray.study.study_file import find_study, load_study
    from gele_ray.sweep.driver import sweep

    name = "study"
    if isinstance(study, str | os.PathLike):
        path = find_study(os.fspath(study))
        study, name = load_study(path), path.stem
    if not isinstance(study, Study):
        raise InputError(f"run_study takes a Study or a study file, not {study!r:.80}.")
    plan = sweep(study, options.name or name, options, with_page=True)
    refresh_report(Comparisons(StudyResults.read(plan.runs.folder, plan.folder_name)).titled())
    return plan.folder_name, len(plan.failures)


def _sweep_in_a_child(study: Any, options: Options) -> tuple[str, int]:
    with tempfile.TemporaryDirectory(prefix="gele-ray-") as scratch:
        request, reply = Path(scratch, "request"), Path(scratch, "reply")
        request.write_bytes(pickle.dumps((options, sys.path, cloudpickle.dumps(study))))
        status = _relay([sys.executable, "-m", __name__, scratch])
        if not reply.exists():
            raise SweepError(f"The sweep's process ended with status {status}. Run it again.")
        outcome: tuple[str, int] | Exception = pickle.loads(reply.read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _relay(command: list[str]) -> int:
    """Runs a command and forwards its stderr to `sys.stderr`, the only one a notebook shows."""
    on_terminal = sys.stderr is sys.__stderr__
    pipe = None if on_terminal else subprocess.PIPE
    with subprocess.Popen(command, stderr=pipe, text=True, errors="replace") as child:
        try:
            for line in child.stderr or ():
                print(line, end="", file=sys.stderr, flush=True)
            return child.wait()
        except KeyboardInterrupt:
            if not on_terminal:  # a terminal's Ctrl-C reaches the child by itself
                child.send_signal(signal.SIGINT)
            child.communicate()
            raise


def _main(scratch: Path) -> None:
    options, search_path, packed = pickle.loads((scratch / "request").read_bytes())
    ray_settings.prepare(embedded=options.cluster_address is None)
    sys.path += [entry for entry in search_path if entry not in sys.path]
    outcome: tuple[str, int] | Exception
    try:
        outcome = _sweep(pickle.loads(packed), options)
    except (InputError, SweepError, OSError) as error:
        outcome = (InputError if isinstance(error, InputError) else SweepError)(str(error))
    except KeyboardInterrupt:
        return
    (scratch / "reply").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    restart_in_utf8()
    _main(Path(sys.argv[1]))

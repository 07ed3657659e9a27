"""`gele-ray status`, `logs` and `stop`: through the results folder, or a cluster's dashboard."""

import argparse
import os
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gele_ray.cli.command import AddParser, add_command, add_results_flags
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.terminal import printable, say
from gele_ray.study.options import is_jobs_address

if TYPE_CHECKING:
    from gele_ray.cluster.jobs.client import Jobs
    from gele_ray.store.sweeps import SweepFiles

PATIENCE_SECONDS = 60  # with an object store that has answered once


@dataclass(frozen=True)
class Sweep:
    id: str
    study: str
    alive: bool


def register(add_parser: AddParser) -> None:
    commands = {
        "status": (status, "show the runs, workers, time left and scores of each study"),
        "logs": (logs, "print what a sweep has said; by default the latest"),
        "stop": (stop, "stop a running sweep; the same command will go on where it ended"),
    }
    for name, (run, about) in commands.items():
        parser = add_command(add_parser, name, about, run)
        add_results_flags(parser)
        add = parser.add_argument
        add("--address", metavar="URL", help="ask a cluster's dashboard instead (RAY_ADDRESS)")
        if name != "status":
            add("--id", help="a sweep's id, as `status` shows it")
        if name == "logs":
            add("--follow", action="store_true", help="go on until the sweep ends")


def status(given: argparse.Namespace) -> int:
    if jobs := _jobs(given):
        return _status_of_cluster(jobs, given)

    from gele_ray.report.status import scores_text, sweep_text
    from gele_ray.results.lookup import open_results
    from gele_ray.results.stored import StudyResults
    from gele_ray.store.files import DamagedError
    from gele_ray.store.studies import study_names
    from gele_ray.store.sweeps import sweeps_in

    folder = open_results(given.results)
    folder.patience = PATIENCE_SECONDS
    sweeps, stored = sweeps_in(folder), study_names(folder)
    known = sorted({*stored, *(sweep.study for sweep in sweeps)})
    names = [name for name in known if _is_meant(name, given)]
    if not names and given.study:
        raise unknown("study", given.study, known, folder.shown)
    for name in names:
        its_sweeps = [sweep for sweep in sweeps if sweep.study == name]
        shown = [sweep for sweep in its_sweeps if sweep.alive] or its_sweeps[-1:]
        lines = [line for sweep in shown for line in sweep_text(sweep)]
        try:
            lines += scores_text(StudyResults.read(folder, name)) if name in stored else []
        except DamagedError as error:  # the sweep that mends it may be running
            lines.append(f"No scores: {error}")
        print(printable("\n  ".join([name, *lines])), end="\n\n")
    return 0


def _status_of_cluster(jobs: "Jobs", given: argparse.Namespace) -> int:
    from gele_ray.cluster.jobs.client import STUDY_KEY
    from gele_ray.cluster.jobs.submission import run_there

    results = given.results or os.environ.get("GELE_RAY_RESULTS")
    for job in jobs.sweeps():
        if _is_meant(study := (job.metadata or {})[STUDY_KEY], given):
            print(printable(f"Job {job.submission_id} ({study}): {job.status.value.lower()}"))
            its_own = (job.runtime_env or {}).get("env_vars", {}).get("GELE_RAY_RESULTS")
            results = given.results or its_own or os.environ.get("GELE_RAY_RESULTS")
    study_flag = [f"--study={given.study}"] if given.study else []
    return run_there(jobs, ["status", *study_flag, *(["--", results] if results else [])])


def logs(given: argparse.Namespace) -> int:
    if jobs := _jobs(given):
        from gele_ray.cluster.jobs.submission import follow

        job_id = _meant(_jobs_as_sweeps(jobs), given)[-1].id
        if given.follow:
            return follow(jobs, job_id)
        print(printable("\n".join(jobs.log(job_id))))
        return 0

    from gele_ray.store.sweeps import BEAT_SECONDS

    files = _files(given, _meant(_stored_sweeps(given), given)[-1])
    last: list[str] = []
    while True:
        going, lines = given.follow and _is_alive(files), files.log()
        seen = max((n + 1 for n, line in enumerate(lines) if [line] == last), default=0)
        for line in lines[seen:]:
            print(printable(line), flush=True)
        last = lines[-1:] or last
        if not going:
            return 0
        time.sleep(BEAT_SECONDS)


def stop(given: argparse.Namespace) -> int:
    jobs = _jobs(given)
    sweeps = _meant(_jobs_as_sweeps(jobs) if jobs else _stored_sweeps(given), given)
    running = [sweep for sweep in sweeps if sweep.alive]
    if len(running) > 1:
        listed = ", ".join(f"{sweep.id} ({sweep.study})" for sweep in running)
        raise InputError(f"Several sweeps are running: {listed}. Choose one with --study or --id.")
    if not running:
        print("No such sweep is running.")
        return 0
    say(f"Stopping sweep {running[0].id} ({running[0].study})...")
    if jobs:
        jobs.stop(running[0].id)
    else:
        files = _files(given, running[0])
        files.ask_to_stop()
        while _is_alive(files):
            time.sleep(1)
    print("Stopped. Finished work is stored; run the same sweep again to go on.")
    return 0


def _jobs(given: argparse.Namespace) -> "Jobs | None":
    usual = os.environ.get("RAY_ADDRESS")
    address = given.address or (usual if is_jobs_address(usual) and not given.results else None)
    if not address:
        return None
    from gele_ray.cluster.jobs.client import Jobs

    return Jobs(address)


def _jobs_as_sweeps(jobs: "Jobs") -> list[Sweep]:
    from gele_ray.cluster.jobs.client import STUDY_KEY

    return [
        Sweep(str(job.submission_id), (job.metadata or {})[STUDY_KEY], not job.status.is_terminal())
        for job in jobs.sweeps()
    ]


def _stored_sweeps(given: argparse.Namespace) -> list[Sweep]:
    from gele_ray.results.lookup import open_results
    from gele_ray.store.sweeps import sweeps_in

    folder = open_results(given.results)
    folder.patience = PATIENCE_SECONDS
    return [Sweep(found.id, found.study, found.alive) for found in sweeps_in(folder)]


def _files(given: argparse.Namespace, sweep: Sweep) -> "SweepFiles":
    from gele_ray.store.folder import Folder
    from gele_ray.store.sweeps import SweepFiles

    return SweepFiles(Folder(given.results, PATIENCE_SECONDS), sweep.id)


def _is_alive(files: "SweepFiles") -> bool:
    return bool((found := files.status()) and found.alive)


def _is_meant(study: str, given: argparse.Namespace) -> bool:
    from gele_ray.store.studies import is_named

    return is_named(study, given.study)


def _meant(sweeps: list[Sweep], given: argparse.Namespace) -> list[Sweep]:
    if not sweeps:
        raise InputError("No sweep has been started there.")
    of_study = [sweep for sweep in sweeps if _is_meant(sweep.study, given)]
    if not of_study:
        raise unknown("study", given.study, [sweep.study for sweep in sweeps])
    meant = [sweep for sweep in of_study if given.id in (None, sweep.id)]
    if not meant:
        raise unknown("sweep", given.id, [sweep.id for sweep in of_study])
    return meant

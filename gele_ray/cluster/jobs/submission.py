"""Submits a sweep, and follows it as if it ran here."""

import os
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from ray.job_submission import JobStatus

from gele_ray.cluster.job_protocol import ID_VARIABLE, RESULTS_MARK, STARTED, refuse_relative
from gele_ray.cluster.jobs import bundle
from gele_ray.cluster.jobs.client import STUDY_KEY, Jobs
from gele_ray.common import paths
from gele_ray.common.terminal import HungUp, printable, say
from gele_ray.store.folder import Folder
from gele_ray.store.studies import check_study_name
from gele_ray.store.sweeps import new_sweep_id
from gele_ray.study.options import Options, is_jobs_address

STOP_SECONDS = 60  # for a stopped sweep to close its workers and record what is finished


def submit(study_file: Path, name: str, options: Options) -> int:
    assert options.cluster_address
    check_study_name(name)
    out = options.out or os.environ.get("GELE_RAY_RESULTS")  # else the cluster's own
    if out and is_jobs_address(options.cluster_address):
        refuse_relative(Folder(out))
    elif not is_jobs_address(options.cluster_address):  # this is a node, so its paths hold
        out = Folder(out).location
    job_id = new_sweep_id()
    with tempfile.TemporaryDirectory(prefix="gele-ray-") as scratch:
        archive = Path(scratch, "study.zip")
        packed = bundle.pack(study_file, options, archive)
        there = replace(options, out=None, name=name, data=packed.data, address=None, detach=False)
        variables = {
            ID_VARIABLE: job_id,
            paths.MOVED_VARIABLE: bundle.MOVES,
            "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS),
            **({"GELE_RAY_RESULTS": out} if out else {}),
        }
        jobs = Jobs(options.cluster_address)
        jobs.submit(
            job_id,
            shlex.join(
                ["exec", "python", "-m", "gele_ray.sweep", packed.study, *there.as_arguments()]
            ),
            runtime_env={"working_dir": str(archive), "env_vars": variables},
            metadata={} if options.dry_run else {STUDY_KEY: options.folder_name(name)},
        )
    say(f"Submitted job {job_id} to {jobs.address}.")
    return follow(jobs, job_id, until_started=options.detach)


def follow(jobs: Jobs, job_id: str, until_started: bool = False) -> int:
    """Prints the job's log as it comes. Returns its exit status, or 0 if it is still running."""
    in_results = detached = False

    def show(line: str) -> bool:
        nonlocal in_results, detached
        if in_results:
            print(printable(line), flush=True)
        elif not (in_results := line == RESULTS_MARK):
            say(line)
        detached = until_started and line == STARTED.format(job_id)
        return not detached

    status = 0
    try:
        jobs.follow(job_id, show)
    except KeyboardInterrupt:
        detached, status = True, 130
    if detached:
        flags = f"--address {shlex.quote(jobs.address)}"
        say(
            f"The sweep goes on without this terminal:\n  gele-ray status {flags}\n"
            f"  gele-ray logs {flags} --id {job_id} --follow\n  gele-ray stop {flags} --id {job_id}"
        )
        return status
    job = jobs.about(job_id)
    if job.status == JobStatus.FAILED and job.driver_exit_code not in (1, 2, 130):
        reason = (job.message or "").partition(", last available logs")[0].strip()
        say(f"error: {reason}\nFinished runs are stored. Run the same command again to go on.")
        return 1
    return 130 if job.status == JobStatus.STOPPED else job.driver_exit_code or 0


def run_there(jobs: Jobs, arguments: list[str]) -> int:
    """Runs a gele-ray command on the head, which can read the results folder."""
    job_id = f"{arguments[0]}-{new_sweep_id()}"
    jobs.submit(job_id, shlex.join(["python", "-m", "gele_ray.cli.main", *arguments]))
    job = jobs.wait(job_id)
    text = "\n".join(jobs.log(job_id))
    jobs.forget(job_id)
    if job.status == JobStatus.SUCCEEDED:
        print(printable(text))
        return 0
    say(text or f"error: {job.message}")
    return job.driver_exit_code or 1


def run_and_follow(jobs: Jobs, arguments: list[str]) -> int:
    """Runs a long gele-ray command on the head, and prints its log as it comes. Ctrl-C ends it."""
    job_id = f"{arguments[0]}-{new_sweep_id()}"
    jobs.submit(job_id, shlex.join(["exec", "python", "-m", "gele_ray.cli.main", *arguments]))
    say(f"Submitted job {job_id} to {jobs.address}.")

    def show(line: str) -> bool:
        say(line)
        return True

    try:
        jobs.follow(job_id, show)
    except KeyboardInterrupt as stop:
        if not isinstance(stop, HungUp):  # a job outlives its terminal
            jobs.stop(job_id)
        raise
    job = jobs.about(job_id)
    return 0 if job.status == JobStatus.SUCCEEDED else job.driver_exit_code or 1

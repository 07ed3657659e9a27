"""Ray's Jobs API, with errors that name the fix."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import ray
from ray.job_submission import JobDetails, JobSubmissionClient

from gele_ray.cluster.existing import connected, token_error
from gele_ray.common.errors import InputError

STUDY_KEY = "gele_ray_study"  # in a job's metadata
_RAYS_OWN = re.compile(r"Running entrypoint for job |\S+ \S+\s+INFO job_manager")


class Jobs:
    def __init__(self, address: str) -> None:
        for part in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
            logging.getLogger(part).setLevel(logging.ERROR)
        self.address = address
        if "://" not in address:
            with connected(address) as dashboard:
                self.address = dashboard
        os.environ["RAY_API_SERVER_ADDRESS"] = self.address  # or Ray would prefer RAY_ADDRESS
        with self._explained():
            self.client = JobSubmissionClient(self.address)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.AuthenticationError:
            raise token_error(self.address) from None
        except BrokenPipeError:
            raise
        except (OSError, aiohttp.ClientError):
            raise InputError(
                f"No Ray dashboard answers at {self.address}. If the cluster is up, its jobs go "
                "on. `ray dashboard CLUSTER.yaml` opens a tunnel to it."
            ) from None
        except RuntimeError as error:
            raise InputError(f"The Ray dashboard at {self.address} refused: {error}") from None

    def submit(self, job_id: str, entrypoint: str, **arguments: Any) -> None:
        with self._explained():
            self.client.submit_job(submission_id=job_id, entrypoint=entrypoint, **arguments)

    def about(self, job_id: str) -> JobDetails:
        with self._explained():
            details: JobDetails = self.client.get_job_info(job_id)
        return details

    def sweeps(self) -> list[JobDetails]:
        """Lists the jobs that are sweeps, oldest first."""
        with self._explained():
            our_jobs = [job for job in self.client.list_jobs() if STUDY_KEY in (job.metadata or {})]
        return sorted(our_jobs, key=lambda job: job.start_time or 0)

    def log(self, job_id: str) -> list[str]:
        with self._explained():
            lines = self.client.get_job_logs(job_id).splitlines()
        return [line for line in lines if not _RAYS_OWN.match(line)]

    def follow(self, job_id: str, take: Callable[[str], bool]) -> None:
        """Hands each line of the log to `take`, until that returns False or the job has ended."""
        seen = 0

        async def stream() -> bool:
            nonlocal seen
            rest = ""
            async for text in self.client.tail_job_logs(job_id):
                *lines, rest = (rest + text).split("\n")
                for line in (line for line in lines if not _RAYS_OWN.match(line)):
                    seen += 1
                    if not take(line):
                        return False
            return True

        with self._explained():
            if not asyncio.run(stream()):
                return
        # The stream may end before the job does, or without its last lines.
        while True:
            ended = self.about(job_id).status.is_terminal()
            for line in self.log(job_id)[seen:]:
                seen += 1
                if not take(line):
                    return
            if ended:
                return
            time.sleep(2)

    def stop(self, job_id: str) -> None:
        with self._explained():
            self.client.stop_job(job_id)
        self.wait(job_id)

    def wait(self, job_id: str) -> JobDetails:
        while not (job := self.about(job_id)).status.is_terminal():
            time.sleep(0.5)
        return job

    def forget(self, job_id: str) -> None:
        with self._explained():
            self.client.delete_job(job_id)

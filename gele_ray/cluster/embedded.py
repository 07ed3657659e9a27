"""Starts a private Ray for one command, reachable from this machine only."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import ray

from gele_ray.cluster import ray_settings
from gele_ray.cluster.internals import no_cloud_metadata_queries
from gele_ray.common import cache
from gele_ray.common.terminal import say, stop_on_sigterm
from gele_ray.schedule.cost.resources import Capacity

LONGEST_TEMPORARY_PATH = 20  # a socket's path has about 100 bytes, and Ray adds up to 80


@contextmanager
def started(capacity: Capacity) -> Iterator[str]:
    """Runs a Ray with this machine's capacity. Yields its dashboard's address."""
    ray_settings.require_loopback()
    (node,) = capacity.nodes
    for_workers = {"HOME": str(Path.home()), "GELE_RAY_CACHE": str(cache.root())}
    with ExitStack() as stack:
        for name in ("TMPDIR", "RAY_TMPDIR"):  # Ray's processes open sockets in both
            if len(os.fsencode(os.environ.get(name, ""))) > LONGEST_TEMPORARY_PATH:
                stack.enter_context(_through_a_short_link(name))
        others, of_ray = psutil.Process().children(), list[psutil.Process]()
        stack.callback(_shut_down, of_ray)
        with no_cloud_metadata_queries():
            context = ray.init(
                address="local",
                num_cpus=int(node.cpus),
                num_gpus=int(node.gpus),
                include_dashboard=True,
                dashboard_host="127.0.0.1",
                object_store_memory=1 << 30,
                runtime_env={"env_vars": for_workers},
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        of_ray += [child for child in psutil.Process().children() if child not in others]
        stop_on_sigterm()
        token = os.environ["RAY_AUTH_TOKEN"]
        url = f"http://{context.dashboard_url}"
        say(f"Ray dashboard: {url} (when it asks, the token is {token})", logged=False)
        yield url


def _shut_down(of_ray: list[psutil.Process]) -> None:
    """Ends Ray, and any process that it started: now and then, Train's controller outlives it."""
    descendants = []
    for process in of_ray:
        with suppress(psutil.NoSuchProcess):
            descendants += process.children(recursive=True)
    try:
        ray.shutdown()
    finally:
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def _through_a_short_link(variable: str) -> Iterator[None]:
    """Points an environment variable at a short link to the folder that it names."""
    folder = os.environ[variable]
    tempfile.gettempdir()  # settled now, so that this process never uses the link
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        Path(folder).mkdir(parents=True, exist_ok=True)
        (link := Path(short, "t")).symlink_to(Path(folder).absolute())
        os.environ[variable] = str(link)
        try:
            yield
        finally:
            os.environ[variable] = folder

"""Connects to a running Ray cluster, and reads its capacity."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import ray

from gele_ray.cluster.autoscaler import startable_nodes
from gele_ray.cluster.internals import keep_job_files_on_the_head
from gele_ray.cluster.job_protocol import ID_VARIABLE
from gele_ray.common.errors import InputError
from gele_ray.common.terminal import stop_on_sigterm
from gele_ray.schedule.cost.resources import Capacity, NodeType, workers_in_memory

# For each worker, the head runs a Train controller and a Tune trial actor.
HEAD_BYTES_PER_WORKER = 1e9


@contextmanager
def connected(address: str) -> Iterator[str]:
    """Connects to a cluster. Yields its dashboard's address."""
    if "://" in address:
        raise InputError(
            f"Cannot use the address {address} here. `gele-ray sweep` takes the dashboard's "
            "http:// address; on a node of the cluster, use auto or HOST:PORT."
        )
    if ID_VARIABLE in os.environ:
        keep_job_files_on_the_head()
    try:
        if address != "auto":
            host, _, port = address.rpartition(":")
            # Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        context = ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Give its head as HOST:PORT, or unset "
            "--address and RAY_ADDRESS to run on this machine."
        ) from None
    except ray.exceptions.AuthenticationError:
        raise token_error(address) from None
    stop_on_sigterm()
    try:
        yield f"http://{context.dashboard_url}"
    finally:
        ray.shutdown()


def token_error(address: str) -> InputError:
    return InputError(
        f"The Ray cluster at {address} wants its token. Set RAY_AUTH_MODE=token, and put the token "
        "in RAY_AUTH_TOKEN or ~/.ray/auth_token."
    )


def capacity(asked_for: int | None, head_bytes_each: float = HEAD_BYTES_PER_WORKER) -> Capacity:
    alive = [NodeType.of(found["Resources"]) for found in ray.nodes() if found["Alive"]]
    startable = startable_nodes()
    shapes = {(kind.cpus, kind.gpus) for kind in startable}
    nodes = startable + [found for found in alive if (found.cpus, found.gpus) not in shapes]
    return Capacity(nodes, workers_in_memory(head_bytes_each), asked_for, shared=True)

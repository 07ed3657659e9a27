"""The Ray to run on: an embedded one that stays on this machine, or an existing cluster."""

import logging
import os
import site
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray._common.utils import get_system_memory

from gele_ray import cache
from gele_ray.errors import InputError
from gele_ray.sweep import ray_settings
from gele_ray.sweep.resources import Capacity, NodeType
from gele_ray.terminal import say

# Beside a worker of its own, a slot has Train's controller and Tune's proxy on the driver's node.
DRIVER_BYTES_PER_WORKER = 1e9
EMBEDDED_BYTES_PER_WORKER = 2.5e9
UNLIMITED_NODES = 1000


def this_machine() -> Capacity:
    import torch
    from ray._private.utils import get_num_cpus

    node = NodeType(get_num_cpus(override_docker_cpu_warning=True), torch.cuda.device_count())
    return Capacity([node], _workers_in_memory(EMBEDDED_BYTES_PER_WORKER))


@contextmanager
def embedded(capacity: Capacity) -> Iterator[None]:
    ray_settings.require_loopback()
    (node,) = capacity.nodes
    for_workers = {"HOME": str(Path.home()), "GELE_RAY_CACHE": str(cache.root())}
    try:
        with _home_that_names_no_cloud():
            context = ray.init(
                address="local",
                num_cpus=int(node.cpus),
                num_gpus=int(node.gpus),
                include_dashboard=True,  # without it, Train leaks its placement groups
                dashboard_host="127.0.0.1",
                object_store_memory=1 << 30,
                runtime_env={"env_vars": for_workers},
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        token = os.environ["RAY_AUTH_TOKEN"]
        say(f"Ray dashboard: http://{context.dashboard_url} (when it asks, the token is {token})")
        yield
    finally:
        ray.shutdown()


@contextmanager
def existing(address: str) -> Iterator[Capacity]:
    if "://" in address:
        raise InputError(
            f"Cannot use the address {address}. Run the sweep on a node of the cluster, with "
            "--address auto or HOST:PORT."
        )
    try:
        if address != "auto":
            host, _, port = address.rpartition(":")
            # Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Give its head as HOST:PORT, or unset "
            "--address and RAY_ADDRESS to run on this machine."
        ) from None
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The Ray cluster at {address} wants its token. Set RAY_AUTH_MODE=token and "
            "RAY_AUTH_TOKEN."
        ) from None
    try:
        yield Capacity(_node_types(), _workers_in_memory(DRIVER_BYTES_PER_WORKER))
    finally:
        ray.shutdown()


def on_driver_node() -> dict[str, float]:
    """A resource request that only the driver's node can meet."""
    return {f"node:{ray.util.get_node_ip_address()}": 0.001}


@contextmanager
def _home_that_names_no_cloud() -> Iterator[None]:
    """Ray's head asks the cloud metadata addresses where it runs, unless its home says so.

    There is no switch for that, so the head is started with such a home.
    """
    home = cache.root() / "ray-home"
    with cache.writing(home / "ray_bootstrap_config.yaml") as scratch:
        scratch.write_text("provider: {type: local}\n")
    real = {name: os.environ.get(name) for name in ("HOME", "USERPROFILE", "PYTHONUSERBASE")}
    os.environ.update(HOME=str(home), USERPROFILE=str(home), PYTHONUSERBASE=site.getuserbase())
    try:
        yield
    finally:
        for name, value in real.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _node_types() -> list[NodeType]:
    from ray._private.state import state

    def node(resources: dict[str, float], count: int) -> NodeType:
        return NodeType(resources.get("CPU", 0), resources.get("GPU", 0), count)

    alive = [node(found["Resources"], 1) for found in ray.nodes() if found["Alive"]]
    config = state.get_cluster_config()
    startable = [
        node(dict(group.resources), group.max_count if group.max_count > 0 else UNLIMITED_NODES)
        for group in (config.node_group_configs if config else [])
        if group.max_count and group.resources.get("CPU")
    ]
    shapes = {(kind.cpus, kind.gpus) for kind in startable}
    return startable + [found for found in alive if (found.cpus, found.gpus) not in shapes]


def _workers_in_memory(bytes_each: float) -> int:
    return max(1, int(get_system_memory() // bytes_each))

"""Refuses a results folder that some node cannot use."""

import time
import uuid

import ray

from gele_ray.cluster.job_protocol import SHARED_FOLDER_FIX
from gele_ray.common.errors import InputError, StorageError
from gele_ray.common.terminal import ProgressBar
from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import SweepFiles

APPEAR_SECONDS = 10  # a network file system may take a moment to show a new file

_checked: set[str] = set()  # sweeps, by this process


def check_from_every_node(sweep: SweepFiles) -> None:
    """Checks the results folder from each live node. With no CPU node up, waits for the first."""
    # The driver has just used the folder, so a node that cannot is at fault and need not wait.
    sweep = SweepFiles(Folder(sweep.folder.location), sweep.id)
    task = ray.remote(num_cpus=0, max_retries=0)(check_from_here)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    checks = [
        task.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(sweep)
        for node in nodes
    ] or [task.options(num_cpus=0.01).remote(sweep)]
    with ProgressBar("Checking the results folder" if nodes else "Waiting for a first node"):
        while checks:
            # A node that has just gone never answers. Each worker checks again when it starts.
            done, checks = ray.wait(checks, timeout=6 * APPEAR_SECONDS if nodes else None)
            if not done:
                break
            try:
                ray.get(done)
            except InputError as error:
                raise getattr(error, "cause", error) from None
            except ray.exceptions.RayTaskError:
                raise
            except ray.exceptions.RayError:
                continue
    for check in checks:
        ray.cancel(check)


def check_from_here(sweep: SweepFiles) -> None:
    """Raises unless this node can read the driver's status file and write beside it."""
    if sweep.id in _checked:
        return
    node, deadline = ray.util.get_node_ip_address(), time.monotonic() + APPEAR_SECONDS
    try:
        while sweep.status() is None:
            if time.monotonic() > deadline:
                raise InputError(
                    f"The node {node} does not see the results folder {sweep.folder.shown}. "
                    + SHARED_FOLDER_FIX
                )
            time.sleep(0.5)
        sweep.folder.write(mark := f"{sweep.home}/{uuid.uuid4().hex}", b"")
        sweep.folder.remove(mark)
    except StorageError as error:
        raise InputError(f"On the node {node}: {error}") from None
    _checked.add(sweep.id)

"""Serves an export from this machine, on a private Ray that ends with the command."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from ray import serve

from gele_ray.cluster import embedded, ray_settings
from gele_ray.cluster.serving.access import Access
from gele_ray.cluster.serving.replica import DEPLOYMENT
from gele_ray.common.errors import InputError, PredictionError
from gele_ray.common.terminal import ProgressBar
from gele_ray.common.units import plural
from gele_ray.inference.export import Export
from gele_ray.schedule.cost.resources import Share, this_machine


@contextmanager
def serving(
    export: Export, host: str, port: int, replicas: int, gpus: float, access: Access
) -> Iterator[str]:
    """Yields the server's address once it answers. The replicas share the cores evenly, and each
    has `gpus` of a GPU."""
    (node,) = (machine := this_machine()).nodes
    port, share = _free_port(host, port), Share(gpus, max(node.cpus // replicas, 1))
    if node.fits(share) < replicas:  # Serve would wait for room for ever
        raise InputError(
            f"{plural(replicas, 'replica')} with {share} each cannot run on this machine, which "
            f"has {node.cpus:g} CPU and {node.gpus:g} GPU."
        )
    resources = {"num_cpus": share.cpus, "num_gpus": share.gpus}
    deployment = DEPLOYMENT.options(
        num_replicas=replicas, ray_actor_options=resources, max_constructor_retry_count=1
    )
    proxy_port = port
    if replicas == 1:  # Serve's proxy would cost a short text more than the model does
        ray_settings.let_the_replica_listen_on(port)
        proxy_port = _free_port(host, 0)
    with embedded.started(machine):
        quiet = {"log_level": "WARNING", "enable_access_log": False}
        with ProgressBar("Loading the model"):
            logging.getLogger("ray.serve").disabled = True
            serve.start(http_options={"host": host, "port": proxy_port}, logging_config=quiet)
            try:
                serve.run(deployment.bind(str(export.home), trust_code=True, access=access))
            except RuntimeError as error:
                cause = str(error).strip().splitlines()[-1]
                raise PredictionError(f"The model could not be loaded: {cause}") from None
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
        finally:
            serve.shutdown()  # which lets the requests under way finish


def _free_port(host: str, port: int) -> int:
    """Returns the port, or for 0 a free one. Serve would take long to say that it is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as server:
            return int(server.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None

"""Every use of Ray's internals, each with the reason why no public API will do.

The tests in `tests/cluster/` fail when Ray changes any of them. Ray is imported only inside
the functions, so that a command can use this file's constants without waiting for it.
"""

import json
import os
import site
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from gele_ray.common import cache

# A request that only the head can meet. Tune places its trials by resources alone.
ON_THE_HEAD = {"node:__internal_head__": 0.001}
# Ray sets it in a job's driver, which has no other way to learn that it is one before it connects.
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"


@contextmanager
def no_cloud_metadata_queries() -> Iterator[None]:
    """Sets a temporary HOME, so that a starting Ray head queries no cloud metadata address.

    Ray has no switch for that, but takes the answer from a file in the home folder.
    """
    home = cache.root() / "ray-home"
    config, answer = home / "ray_bootstrap_config.yaml", b"provider: {type: local}\n"
    if not config.is_file() or config.read_bytes() != answer:  # the cache may be read-only by now
        with cache.writing(config) as scratch:
            scratch.write_bytes(answer)
    changed = {"HOME": str(home), "USERPROFILE": str(home), "PYTHONUSERBASE": site.getuserbase()}
    real = {name: os.environ[name] for name in changed if name in os.environ}
    os.environ.update(changed)
    try:
        yield
    finally:
        for name in changed:
            del os.environ[name]
        os.environ.update(real)


def keep_job_files_on_the_head() -> None:
    """Stops Ray from copying a job's files to every node, as only the driver reads them."""
    if JOB_VARIABLE in os.environ:
        config = json.loads(os.environ[JOB_VARIABLE])
        config["runtime_env"].pop("working_dir", None)
        os.environ[JOB_VARIABLE] = json.dumps(config)


def keep_replica_on_its_nodes_address() -> None:
    """Makes this Serve replica's own gRPC port listen where its node does, which for an embedded
    Ray is 127.0.0.1. Serve would open it on every interface, and has no setting for that."""
    import ray

    replica: Any = import_module("ray.serve._private.replica")
    add_port, node = replica.add_port_to_grpc_server, ray.util.get_node_ip_address()
    address = f"[{node}]:0" if ":" in node else f"{node}:0"
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, address)


def serve_host() -> str | None:
    """Where Serve takes requests. No public call tells a replica."""
    from ray.serve.context import _get_global_client

    client: Any = _get_global_client()
    host: str | None = client.http_config.host
    return host


def start_train_state() -> None:
    """Starts the actor that lists Train's runs for the dashboard, so no worker waits for it."""
    from ray.train.v2._internal.state.state_actor import get_or_create_state_actor

    get_or_create_state_actor()


def light_trainer(train: Callable[[], None], doing: Callable[[], str], **configs: Any) -> Any:
    """Makes a Ray Train trainer without three helper processes that slow a worker's start.

    It is no `TorchTrainer`: even for one worker, that opens a port on every interface.
    `doing` gives its status in the dashboard, to which Train has no call to add anything.
    """
    from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
    from ray.train.v2._internal.callbacks.placement_group_callback import (
        PlacementGroupCleanerCallback,
    )
    from ray.train.v2._internal.callbacks.state_manager import StateManagerCallback
    from ray.train.v2._internal.execution.callback import WorkerGroupCallback
    from ray.train.v2._internal.execution.scaling_policy.fixed import FixedScalingPolicy
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class NoDatasets(WorkerGroupCallback):
        def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
            return {"dataset_shard_provider": [None] * len(workers)}

    class NoResourceRequest(FixedScalingPolicy):
        # The autoscaler sees a waiting placement group by itself. Train's own request would also
        # keep nodes for three minutes after a driver is killed.
        def after_controller_start(self, train_run_context: Any) -> None:
            return

        def _maybe_send_resource_request(self) -> None:
            return

    class ShownState(StateManagerCallback):
        def after_worker_group_poll_status(self, worker_group_status: Any) -> None:
            run = self._state_manager._runs[self._run_id]
            if (detail := doing()) != run.status_detail:
                run.status_detail = detail
                self._state_manager._create_or_update_train_run(run)

    class LightTrainer(DataParallelTrainer):
        def _initialize_and_run_controller(self, **parts: Any) -> Any:
            parts["scaling_policy"] = NoResourceRequest(parts["scaling_policy"].scaling_config)
            return super()._initialize_and_run_controller(**parts)

        def _create_default_callbacks(self) -> list[Any]:
            unused = DatasetsCallback | PlacementGroupCleanerCallback | StateManagerCallback
            kept = [
                callback
                for callback in super()._create_default_callbacks()
                if not isinstance(callback, unused)
            ]
            return [NoDatasets(), ShownState(datasets={}), *kept]

    return LightTrainer(train, **configs)


def waited_for_a_node(error: Exception) -> bool:
    """Whether a Train run timed out waiting for resources. The error's class is not public."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(getattr(error, "controller_failure", None), WorkerGroupStartupTimeoutError)


def free_orphaned_shares() -> None:
    """Removes the placement groups of this job's killed controllers, in place of Train's cleaner.

    The public table of placement groups does not say who made one.
    """
    import ray
    from ray._private.state import state
    from ray.util.placement_group import PlacementGroup

    messages: Any = import_module("ray.core.generated.gcs_pb2")
    job = ray.get_runtime_context().get_job_id()
    for packed in state._connect_and_get_accessor().get_placement_group_table():
        group = messages.PlacementGroupTableData.FromString(packed)
        of_an_actor = not ray.ActorID(group.creator_actor_id).is_nil()
        ours = group.creator_job_id.hex() == job and group.state != group.REMOVED
        if ours and of_an_actor and group.creator_actor_dead:
            orphan = PlacementGroup(ray.PlacementGroupID(group.placement_group_id))
            ray.util.remove_placement_group(orphan)


def set_worker_title(title: str) -> None:
    """Sets the name under which Ray's dashboard lists this process.

    Ray would overwrite the title at each of Train's polls, so its own setter is switched off.
    """
    raylet: Any = import_module("ray._raylet")
    setter = getattr(raylet.setproctitle, "original", raylet.setproctitle)
    raylet.setproctitle = switched_off = lambda _: None
    vars(switched_off)["original"] = setter
    setter(title.replace(" ", "\N{NO-BREAK SPACE}"))


def move_trials_folder(trial: Any, folder: Path) -> None:
    """Makes this the folder in which callbacks write a started trial's files.

    Tune would keep them in a temporary one, and copy them at its end together with its pickles.
    """
    folder.mkdir(parents=True, exist_ok=True)
    trial.storage.trial_dir_name = str(folder)  # it is joined to a path, which it so replaces


def drop_finished(trials: list[Any]) -> None:
    """Drops finished trials from the list that Tune scans. Tune's results need the last one."""
    trials[:-1] = [trial for trial in trials[:-1] if not trial.is_finished()]


def forget_trial(finished: Any) -> None:
    """Empties a finished trial, which Tune also keeps elsewhere and serialises at its end."""
    finished.config.clear()
    finished.evaluated_params.clear()
    for kept in ("last_result", "metric_analysis", "metric_n_steps"):
        getattr(finished.run_metadata, kept).clear()

"""One Ray node on loopback, alive until its stdin closes: `head`, or `ADDRESS CPUS GPUS`."""

import json
import os
import sys

from gele_ray.cluster import ray_settings


def head():
    import ray

    from gele_ray.cluster import embedded
    from gele_ray.schedule.cost.resources import Capacity, NodeType

    with embedded.started(Capacity([NodeType(cpus=0, gpus=0)], max_workers=1)) as dashboard:
        about = {
            "address": ray.get_runtime_context().gcs_address,
            "dashboard": dashboard,
            "metrics": f"http://127.0.0.1:{ray.nodes()[0]['MetricsExportPort']}/metrics",
        }
        print(json.dumps(about), flush=True)
        sys.stdin.read()


def worker(address, cpus, gpus):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    params = RayParams(
        gcs_address=address,
        num_cpus=int(cpus),
        num_gpus=int(gpus),
        object_store_memory=1 << 28,
        node_ip_address="127.0.0.1",
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
    )
    node = Node(params, head=False)
    print("{}", flush=True)
    sys.stdin.read()
    node.kill_all_processes(check_alive=False, allow_graceful=True)


if __name__ == "__main__":
    ray_settings.prepare(embedded=True)
    for name in ray_settings.COMMON_SETTINGS.keys() - {"RAY_USAGE_STATS_ENABLED"}:
        del os.environ[name]  # a real cluster's nodes do not have them
    head() if sys.argv[1] == "head" else worker(*sys.argv[1:])

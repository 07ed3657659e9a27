"""Finds the nodes that a cluster can start, from `GELE_RAY_NODES` or its cluster file."""

import json
import os
from functools import cache
from pathlib import Path

import yaml

from gele_ray.common.errors import InputError
from gele_ray.schedule.cost.resources import NodeType

NODES_VARIABLE = "GELE_RAY_NODES"  # for KubeRay, whose autoscaler has no file
CLUSTER_FILE = "~/ray_bootstrap_config.yaml"  # where `ray up` puts it on the head
UNLIMITED_NODES = 1000


@cache
def startable_nodes() -> list[NodeType]:
    kinds = _declared() or _in_the_cluster_file()
    return [kind for kind in kinds if kind.cpus and kind.count]


def _declared() -> list[NodeType]:
    given = os.environ.get(NODES_VARIABLE) or "[]"
    try:
        return [
            NodeType(float(n["cpus"]), float(n["gpus"]), int(n["count"])) for n in json.loads(given)
        ]
    except (ValueError, TypeError, KeyError):
        raise InputError(
            f'{NODES_VARIABLE} must read like [{{"cpus": 8, "gpus": 1, "count": 6}}], not {given}.'
        ) from None


def _in_the_cluster_file() -> list[NodeType]:
    path = Path(CLUSTER_FILE).expanduser()
    config = yaml.safe_load(path.read_bytes()) if path.is_file() else {}
    most = config.get("max_workers", UNLIMITED_NODES)
    return [
        NodeType.of(kind.get("resources") or {}, min(kind.get("max_workers", most), most))
        for name, kind in config.get("available_node_types", {}).items()
        if name != config.get("head_node_type")
    ]

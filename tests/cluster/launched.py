"""Scenes that use Ray's own `ray start` and `ray up`. Only for a walled-in network and process
table: see the `isolated` fixture."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil
import yaml

from gele_ray.cluster.autoscaler import CLUSTER_FILE
from tests.cluster.harness import Machine, latest, until, write_study
from tests.support import ROOT

COMMAND_LISTS = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
SHAPES = """
from gele_ray.models import NaiveBayes
study = Study(datasets=study.datasets, models={**study.models, "MNB": NaiveBayes()}, seeds=3)
"""


def autoscaler(folder):
    import ray
    from ray.autoscaler._private.fake_multi_node import node_provider as fake_nodes

    machine = Machine(folder, RAY_TMPDIR=str(folder))
    os.environ.update(machine.environment)
    kinds = {
        "gpu": {"resources": {"CPU": 2, "GPU": 1}, "max_workers": 2},
        "cpu": {"resources": {"CPU": 1}, "max_workers": 1},
    }
    for kind in kinds.values():
        kind.update(node_config={}, min_workers=0)
        kind["resources"]["object_store_memory"] = 1 << 27
    config = {
        "cluster_name": "fake",
        "max_workers": 3,
        "idle_timeout_minutes": 0.15,
        "provider": {
            "type": "external",  # by its own name it wants a file that Ray's wheel lacks
            "module": f"{fake_nodes.__name__}.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": fake_nodes.FAKE_HEAD_NODE_ID,
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "file_mounts_sync_continuously": False,
        **{f"{part}_commands": [] for part in COMMAND_LISTS.split()},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            **kinds,
        },
    }
    (file := Path(CLUSTER_FILE).expanduser()).write_text(yaml.safe_dump(config))  # as `ray up` does
    fake = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1"}
    fake |= dict.fromkeys(
        ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], fake_nodes.FAKE_HEAD_NODE_ID
    )
    start = ["ray", "start", "--head", "--num-cpus=0", f"--autoscaling-config={file}"]
    subprocess.run(start, env={**os.environ, **fake}, check=True)
    ray.init("auto", log_to_driver=False)

    def gpus():
        return sum(node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"])

    seen = {"gpus": [gpus()], "wanted": [0]}
    study = write_study(folder / "study", rows=1500)
    study.write_text(study.read_text() + SHAPES)
    sweep = machine.start("sweep", study, "--address", "auto")

    def watch():
        status = latest(folder / "results")
        for name, now in (("gpus", gpus()), ("wanted", status.workers_wanted if status else 0)):
            seen[name] += [now] * (now != seen[name][-1])
        return sweep.process.poll() is not None and not seen["gpus"][-1]

    until(watch, 500)
    return {**seen, "err": sweep.ends_with(0).err}


def local_yaml(folder):
    """A head and a worker, each an sshd with a home, a /tmp and a process table of its own."""
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-f", folder / "key"], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    for address in ("127.0.0.1", "127.0.0.2"):
        _sshd(folder, address)
    edited = (ROOT / "cluster/local.yaml").read_text()
    for marked, own in {
        "192.0.2.10": "127.0.0.1",
        "192.0.2.11, 192.0.2.12": "127.0.0.2",
        "YOUR-USER": "root",
        "~/.ssh/gele-ray": str(folder / "key"),
        "/mnt/shared/results": str(folder / "results"),
    }.items():
        assert marked in edited
        edited = edited.replace(marked, own)
    (file := folder / "local.yaml").write_text(edited)
    assert yaml.safe_load(edited)["provider"]["head_ip"] == "127.0.0.1"

    def ray(*arguments):
        words = [Path(sys.executable).with_name("ray"), *arguments]
        own = {**os.environ, "RAY_TMPDIR": str(folder)}
        done = subprocess.run(words, cwd=ROOT, env=own, text=True, stdout=subprocess.PIPE)
        assert done.returncode == 0, done.stdout[-3000:]
        return done.stdout

    def on_head(command):
        return ray("exec", file, f"cd gele-ray && {command}")

    ray("up", file, "-y", "--no-config-cache")
    # The head sets the worker up. It cannot join: a Ray that is kept to loopback refuses that.
    until((folder / "127.0.0.2/gele-ray-env/settings.sh").exists, 120)
    small = "--max-train 32 --max-test 16 --max-epochs 1 --trials 0 --seeds 2"
    cells = "--datasets yelp_full --models CNN,RNN-CNN-S"
    seen = {
        "sweep": on_head(f"python -m gele_ray.sweep search_spaces/table5.py {small} {cells}"),
        "tables": on_head("python analysis/make_tables.py"),
        "package": on_head("cd / && python -c 'import gele_ray; print(gele_ray.__file__)'"),
    }
    ray("down", file, "-y")
    return seen


def _sshd(folder, address):
    from tests.tiny import write_benchmarks

    home = folder / address
    # There is no network, so the environment starts with the pinned packages of this one.
    venv.create(home / "gele-ray-env", symlinks=True)
    (packages,) = home.glob("gele-ray-env/lib/*/site-packages")
    (packages / "tested.pth").write_text(sysconfig.get_path("purelib"))
    for program in ("pip", "ray"):
        _, _, script = Path(sys.executable).with_name(program).read_text().partition("\n")
        (own := home / "gele-ray-env/bin" / program).write_text(f"#!{own.parent}/python\n{script}")
        own.chmod(0o755)
    kept = (
        "RAY_USAGE_STATS_REPORT_URL",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
        "AWS_EC2_METADATA_DISABLED",
    )
    variables = {
        **{name: os.environ[name] for name in kept},
        "RAY_TMPDIR": folder / address[-1],
        "PIP_NO_INDEX": 1,
        "PIP_NO_BUILD_ISOLATION": 0,  # pip reads this one backwards
        "GELE_RAY_DATA": write_benchmarks(home / "data") if address == "127.0.0.1" else "/nowhere",
    }
    (home / "sshd_config").write_text(
        f"ListenAddress {address}\nHostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\n"
        "StrictModes no\nPermitRootLogin prohibit-password\nPidFile none\nUsePAM no\n"
        f"SetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
    )
    users = Path("/etc/passwd").read_text().replace(":/root:", f":{home}:")  # where ssh finds ~
    (home / "passwd").write_text(users)
    script = "mount --bind passwd /etc/passwd && exec /usr/sbin/sshd -D -f $PWD/sshd_config"
    subprocess.Popen(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script], cwd=home)


if __name__ == "__main__":
    assert list(psutil.net_if_addrs()) == ["lo"] and len(psutil.pids()) < 10, "not walled in"
    scene, home = (
        {"autoscaler": autoscaler, "local_yaml": local_yaml}[sys.argv[1]],
        Path(sys.argv[2]),
    )
    (home / "seen.json").write_text(json.dumps(scene(home)))

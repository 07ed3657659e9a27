"""Real sweeps on a real Ray, each in a process of its own that starts it on loopback."""

import inspect
import ipaddress
import json
import os
import re
import shutil
import subprocess

import polars as pl
import psutil
import pytest

from tests.own_models import Mean
from tests.support import python

pytestmark = pytest.mark.xdist_group("ray")  # one Ray at a time

STUDY = """
from ray import tune
from gele_ray import Row, Search, Study
from tests.support import TINY, Scripted, numbered

study = Study(
    datasets=[numbered(40, extra=["cross"])],
    models={
        "RNN-CNN-S": TINY.but(encoder1="rnn"),
        "tuned": Row(Scripted(x=0.1, curve=[0.5, 0.9]), space={"x": tune.uniform(0, 1)}),
        "raises": Row(Scripted(fate="raise"), space={}),
        "diverges": Row(Scripted(fate="diverge"), space={}),
    },
    search=Search({"lr": tune.loguniform(0.1, 1.5)}, trials=6),
    seeds=2,
)
"""
SWEEP = ("-m", "gele_ray.sweep", "small.py")


def own_network():
    """Words that run a command with loopback as its only network, or None without the rights."""
    words = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    works = (
        shutil.which("unshare")
        and not subprocess.run([*words, "true"], capture_output=True).returncode
    )
    return words if works else None


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "small.py").write_text(STUDY)
    (folder / "home").mkdir()
    environment = {"GELE_RAY_CACHE": str(folder / "cache"), "HOME": str(folder / "home")}
    # Traced only where a stray connection could not leave the machine.
    before = shutil.which("strace") and own_network()
    if before:
        calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
        before += ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", "trace.txt"]
    done = python(*SWEEP, cwd=folder, before=before or (), **environment)
    return folder, done, environment


def test_a_sweep_trains_every_cell_it_can_and_says_what_failed(swept):
    folder, done, _ = swept
    assert done.returncode == 1, done.stderr
    runs = pl.read_parquet(folder / "results/studies/small/runs.parquet")
    counts = runs.group_by("model", "status").len().sort("model").rows()
    assert counts == [
        ("RNN-CNN-S", "done", 8),
        ("diverges", "diverged", 2),
        ("raises", "failed", 2),
        ("tuned", "done", 8),
    ]
    assert "raises on numbered, seed 1 failed: RuntimeError: scripted fault" in done.stderr
    assert len(list((folder / "results/runs").glob("*/*"))) == 20


def test_the_table_goes_to_stdout_and_the_rest_to_stderr_without_noise(swept):
    folder, done, _ = swept
    assert done.stdout.lstrip().startswith("small: accuracy")
    assert "Report: results/studies/small/report.html" in done.stdout
    assert (folder / "results/studies/small/report.html").exists()
    assert "Runs: 20 to train, 0 reused." in done.stderr
    assert re.search(r"Ray dashboard: http://127\.0\.0\.1:\d+ .*token is \w{32}", done.stderr)
    assert not re.search(r"INFO|WARNING|Warning|Traceback|pid=|\x1b", done.stderr)


def test_the_embedded_ray_listens_on_and_connects_to_loopback_only(swept):
    folder, _, _ = swept
    if not (folder / "trace.txt").exists():
        pytest.skip("needs strace, and root to make a network namespace")
    trace = (folder / "trace.txt").read_text()
    addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace)
    assert len(addresses) > 50
    plain = {ipaddress.ip_address(found.removeprefix("::ffff:")) for found in addresses}
    assert all(address.is_loopback for address in plain), plain
    assert "htons(53)" not in trace  # no name was looked up
    assert not list((folder / "home").glob(".ray/*")) and not (folder / "home/ray_results").exists()


def test_no_process_is_left_behind(swept):
    _, _, environment = swept
    marked = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("GELE_RAY_CACHE") == environment["GELE_RAY_CACHE"]
    ]
    assert psutil.wait_procs(marked, timeout=30)[1] == []


def test_with_nothing_to_train_no_ray_starts(swept):
    folder, _, environment = swept
    again = python(*SWEEP, "--models", "RNN-CNN-S,tuned,diverges", cwd=folder, **environment)
    assert again.returncode == 0, again.stderr
    assert "Runs: 0 to train, 18 reused." in again.stderr
    assert "dashboard" not in again.stderr


FOUR_ON_ONE_GPU = """
import os, sys, time, json
from dataclasses import dataclass
from pathlib import Path
from gele_ray.sweep import ray_settings
ray_settings.prepare(embedded=True)

import ray
from gele_ray import Study
from gele_ray.sweep.cluster import embedded
from gele_ray.sweep.driver import sweep
from gele_ray.sweep.options import Options
from gele_ray.sweep.cluster.resources import Capacity, NodeType
from tests.support import Scripted, numbered

here = Path.cwd()

@dataclass(frozen=True, kw_only=True)
class Meets(Scripted):
    def start(self, train, seed, hardware):
        if seed == 1 and not (here / "died").exists():
            (here / "died").touch()
            os._exit(1)
        seen = {"pid": os.getpid(), "gpus": ray.get_gpu_ids(), "gpu_share": hardware.gpu,
                "train_workers": ray.train.get_context().get_world_size()}
        (here / f"{seed}.waiting").touch()
        deadline = time.time() + 400
        while len(list(here.glob("*.waiting"))) < 4:  # none can finish before all four have begun
            assert time.time() < deadline
            time.sleep(0.2)
        seen["free"] = ray.available_resources().get("GPU", 0)
        (here / f"{seed}.json").write_text(json.dumps(seen))
        return super().start(train, seed, hardware)

embedded.this_machine = lambda *_: Capacity([NodeType(cpus=2, gpus=1)], max_workers=8)
plan = sweep(Study(datasets=[numbered()], models={"m": Meets()}, seeds=4), "gpu", Options())
sys.exit(not plan.cells[0].complete)
"""


def test_four_workers_share_one_gpu_and_a_killed_one_loses_no_run(tmp_path):
    done = python("-c", FOUR_ON_ONE_GPU, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert len({worker.pop("pid") for worker in seen} - {os.getpid()}) == 4
    for worker in seen:
        assert list(map(int, worker.pop("gpus"))) == [0]
        assert worker == {"gpu_share": 0.25, "train_workers": 1, "free": 0}
    assert (tmp_path / "died").exists()
    assert len(list((tmp_path / "results/runs").glob("*/*"))) == 4


TWO_NODES = """
import os, subprocess, sys
from gele_ray.sweep import ray_settings
ray_settings.prepare(embedded=True)

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from gele_ray.sweep.cluster import embedded
from gele_ray.sweep.cluster.resources import Capacity, NodeType

# The head can train nothing; the other node has a cache of its own.
with embedded.started(Capacity([NodeType(cpus=0, gpus=0)], max_workers=1)):
    address, drivers = ray.get_runtime_context().gcs_address, dict(os.environ)
    os.environ["GELE_RAY_CACHE"] = os.path.abspath("other node")
    params = RayParams(gcs_address=address, num_cpus=1, num_gpus=1, object_store_memory=1 << 28,
                       node_ip_address="127.0.0.1", node_manager_port=0, include_log_monitor=False,
                       min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=None)
    node = Node(params, head=False)
    while len(ray.nodes()) < 2:
        pass
    sweep = [sys.executable, "-m", "gele_ray.sweep", "far/study.py", "--address", address]
    flags = ["--gpus-per-trial", "1"]
    refused = subprocess.run([*sweep, "--cpus-per-trial", "2"], env=drivers).returncode
    status = subprocess.run([*sweep, *flags], env=drivers).returncode
    node.kill_all_processes(check_alive=False, allow_graceful=True)
sys.exit(0 if (refused, status) == (2, 0) else 1)
"""
FAR_STUDY = """
import os
from sklearn.naive_bayes import ComplementNB
from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.models import Transformer, from_sklearn, from_torch
from neighbour import Mean

models = {
    "mine": from_torch(Mean, max_epochs=1),
    "estimator": from_sklearn(ComplementNB()),
    "frozen": Transformer(encoder=os.environ["BERT"], max_epochs=1),
}
study = Study(datasets=[distant_cue(64)], models=models, seeds=1)
"""


def test_code_data_and_weights_reach_another_node_of_an_existing_cluster(tmp_path, tiny_bert):
    (tmp_path / "far").mkdir()  # on no worker's import path
    (tmp_path / "far/study.py").write_text(FAR_STUDY)
    (tmp_path / "far/neighbour.py").write_text("from torch import nn\n" + inspect.getsource(Mean))
    done = python("-c", TWO_NODES, cwd=tmp_path, BERT=str(tiny_bert))
    assert done.returncode == 0, done.stderr
    assert "A worker needs 2 CPU and 0.25 GPU, but no node has that" in done.stderr
    runs = pl.read_parquet(tmp_path / "results/studies/study/runs.parquet")
    assert runs["status"].to_list() == ["done"] * 3
    fetched = {path.name for path in (tmp_path / "other node").iterdir()}
    assert {"features", "indexes", "pretrained", "splits"} <= fetched
    assert not list((tmp_path / "other node").rglob("*.texts.arrow"))

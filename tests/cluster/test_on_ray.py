"""Real sweeps on a real Ray, each in a process of its own that starts it on loopback."""

import inspect
import ipaddress
import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import polars as pl
import psutil
import pytest

from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import sweeps_in
from tests.cluster.harness import (
    Cluster,
)
from tests.custom_models import Mean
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
SWEEP = ("-m", "gele_ray.sweep", "small.py", "--executor", "ray")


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
    (long := folder / ("too long for a socket " * 5)).mkdir()
    places = {"GELE_RAY_CACHE": folder / "cache", "HOME": folder / "home", "TMPDIR": long}
    environment = {name: str(path) for name, path in places.items()}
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


def test_the_results_folder_holds_the_sweeps_status_and_log_but_not_the_token(swept):
    folder, done, _ = swept
    (status,) = sweeps_in(Folder(folder / "results"))
    assert (status.state, status.done, status.failed, status.waiting) == ("failed", 18, 2, 0)
    log = (folder / "results/sweeps" / status.id / "log.txt").read_text()
    assert "Runs: 20 to train" in log and "tuned on numbered, seed 2: " in log
    assert 'raise RuntimeError("scripted fault")' in log
    assert re.search(r"token is (\w+)", done.stderr)[1] not in log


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
from gele_ray.cluster import ray_settings
ray_settings.prepare(embedded=True)

import ray
from gele_ray import Study
from gele_ray.schedule.cost import resources
from gele_ray.sweep.driver import sweep
from gele_ray.study.options import Options
from gele_ray.schedule.cost.resources import Capacity, NodeType
from tests.support import Scripted, numbered

here = Path.cwd()

@dataclass(frozen=True, kw_only=True)
class Meets(Scripted):
    def start(self, train, seed, hardware):
        if seed == 1 and not (here / "died").exists():
            (here / "died").touch()
            os.kill(os.getpid(), 9)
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

resources.this_machine = lambda *_: Capacity([NodeType(cpus=2, gpus=1)], max_workers=8)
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


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory, tiny_bert):
    with closing(Cluster(tmp_path_factory.mktemp("two"), BERT=str(tiny_bert))) as cluster:
        cluster.add_node(cpus=1, gpus=1)
        cluster.add_node()
        yield cluster


@pytest.mark.cluster
def test_code_data_and_weights_reach_another_node_of_an_existing_cluster(tmp_path, two_nodes):
    cache, out = two_nodes.nodes[0], tmp_path / "results"
    (study := two_nodes.folder / "study.py").write_text(FAR_STUDY)  # on no worker's import path
    neighbour = "from torch import nn\n" + inspect.getsource(Mean)
    study.with_name("neighbour.py").write_text(neighbour)
    refused = two_nodes.sweep(study, out, "--cpus-per-trial", "2").ends_with(2)
    two_nodes.sweep(study, out, "--gpus-per-trial", "1", "--max-workers", "1").ends_with(0)
    assert "A worker needs 2 CPU and 0.25 GPU, but no node has that" in refused.err
    runs = pl.read_parquet(out / "studies/study/runs.parquet")
    assert runs.filter(stage="final")["status"].to_list() == ["done"] * 3
    assert {"features", "indexes", "pretrained", "splits"} <= {p.name for p in cache.iterdir()}
    assert not list(cache.rglob("*.texts.arrow"))

"""A Ray of several nodes and an S3 server, all on loopback, and commands to run against them."""

import json
import logging
import os
import re
import secrets
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from gele_ray.results.stored import StudyResults
from gele_ray.store.files import DamagedError
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Runs
from gele_ray.store.sweeps import sweeps_in
from tests.support import ROOT

AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
STUDY = """
from ray import tune
from gele_ray import Search, Study
from gele_ray.data import labelled_texts
from sizes import small

study = Study(
    datasets=[labelled_texts("data/texts.csv")],
    models={"CNN": small, "RNN-CNN-S": small.but(encoder1="rnn")},
    search=Search({"lr": tune.loguniform(0.1, 1.5)}, trials=5),
    seeds=2,
)
"""
SIZES = """
from gele_ray.models import Gele

small = Gele(word_dim=16, filters=8, rnn_size=8, batch_size=8, max_epochs=5)
"""


def write_study(folder, rows=560):
    """Real models, with runs of a few seconds; a neighbouring module and a data file."""
    (folder / "data").mkdir(parents=True)
    lines = [
        f"{' '.join(f'w{i * k % 97}' for k in range(1, 12))} n{i},{'ab'[i % 97 % 2]}"
        for i in range(rows)
    ]
    (folder / "data/texts.csv").write_text("\n".join(["text,label", *lines]))
    (folder / "sizes.py").write_text(SIZES)
    (folder / "mine.py").write_text(STUDY)
    return folder / "mine.py"


def until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return found


def can_hide_folders():
    with suppress(FileNotFoundError):
        return not subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode
    return False


def with_tmpfs(folder, size="1m"):
    """Words that run a command which sees an empty disk of that size in place of the folder."""
    script = 'mount -t tmpfs -o size="$1" tmpfs "$2" && shift 2 && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "-", size, str(folder)]


class S3:
    """moto's server, which keeps its content while it is down."""

    def __init__(self):
        import boto3

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.up()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        boto3.client("s3", "us-east-1", endpoint_url=self.endpoint).create_bucket(Bucket="bucket")

    def up(self):
        from moto.server import ThreadedMotoServer

        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()

    def down(self):
        self.server.stop()
        self.server._server.server_close()

    def new_folder(self):
        return f"s3://bucket/{uuid.uuid4().hex}?scheme=http&endpoint_override=127.0.0.1:{self.port}"


class Command:
    def __init__(self, arguments, folder, environment, before=()):
        self.files = [folder / f"{uuid.uuid4().hex}.{kind}" for kind in ("out", "err")]
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            words = [*before, sys.executable, "-m", "gele_ray.cli.main", *map(str, arguments)]
            self.process = subprocess.Popen(
                words, cwd=folder, env=environment, stdout=out, stderr=err, start_new_session=True
            )

    @property
    def out(self):
        return self.files[0].read_text()

    @property
    def err(self):
        return self.files[1].read_text()

    def ends_with(self, status):
        assert self.process.wait(300) == status, self.err
        return self


class Machine:
    """Runs commands. Whatever they start carries a mark, by which it is found and ended."""

    def __init__(self, folder, **variables):
        self.folder, self.mark = folder, uuid.uuid4().hex
        self.environment = {
            **os.environ,
            **AWS,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_maximum_startup_concurrency": "4",
            "RAY_worker_niceness": "0",
            "GELE_RAY_CACHE": str(folder / "cache"),
            "GELE_RAY_CHECKPOINT_SECONDS": "0.5",
            "STARTED_BY_TEST": self.mark,
            "SPT_NOENV": "1",  # or a process's title would overwrite its environment
            **variables,
        }
        folder.mkdir(parents=True, exist_ok=True)

    def start(self, *arguments, before=(), **variables):
        return Command(arguments, self.folder, {**self.environment, **variables}, before)

    def run(self, *arguments, status=0, **variables):
        return self.start(*arguments, **variables).ends_with(status)

    def processes(self, title="", **variables):
        wanted = {"STARTED_BY_TEST": self.mark, **variables}.items()
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if wanted <= (process.info["environ"] or {}).items()
            and re.search(title, " ".join(process.info["cmdline"] or []))
        ]

    def close(self):
        kill(self.processes())


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Cluster(Machine):
    """The head trains nothing. Each other node has a cache of its own and, given root, cannot see
    the head's folder, where studies and data lie."""

    def __init__(self, folder, **variables):
        super().__init__(folder / "head", **variables)
        self.root, self.nodes, self.handles = folder, [], []
        about = self._node([], ["head"], self.environment)
        self.address, self.dashboard, self.metrics = about.values()

    def add_node(self, cpus=1, gpus=0):
        cache = self.root / f"node-{uuid.uuid4().hex[:6]}"
        before = with_tmpfs(self.folder) if can_hide_folders() else []
        environment = {**self.environment, "GELE_RAY_CACHE": str(cache)}
        self._node(before, [self.address, str(cpus), str(gpus)], environment)
        self.nodes.append(cache)
        return cache

    def remove_node(self, cache):
        self.nodes.remove(cache)
        kill(self.processes(GELE_RAY_CACHE=str(cache)))

    def sweep(self, study, out, *flags):
        return self.start("sweep", study, "--out", out, "--address", self.address, *flags)

    def leftovers(self):
        return self.processes(r"^ray::(?!IDLE|\w+Agent|TrainStateActor)|-m gele_ray\.")

    def _node(self, before, arguments, environment):
        process = subprocess.Popen(
            [*before, sys.executable, "-m", "tests.cluster.node", *arguments],
            cwd=self.root,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.handles.append(process)
        return json.loads(process.stdout.readline())


def latest(out):
    """The latest sweep's status, or None. Patient, as moto fails a read that meets a write."""
    return next(reversed(sweeps_in(Folder(out, patience=20))), None)


def in_mid_run(out, done=1):
    """Waits until that many runs are done and another is under way. Returns its worker."""

    def found():
        status = latest(out)
        return status and status.alive and status.done >= done and status.running

    return psutil.Process(int(until(found)[0]["worker"].split()[1]))


def outcome(out, study="mine"):
    """Each run's id, with its validation score and its predictions."""
    results = StudyResults.read(Folder(out), study)
    assert not results.index.unfinished
    runs = Runs(results.folder)
    return {
        run.run_id: (run.scores, run.files.get("predictions.parquet"))
        for run in map(runs.attempt, results.runs["path"])
    }


def trained_twice(out):
    runs, counts = Runs(Folder(out)), Counter()
    for run_id in runs.folder.subfolders("runs"):
        for attempt in runs.folder.subfolders(f"runs/{run_id}"):
            with suppress(DamagedError):
                counts[run_id] += runs.attempt(f"runs/{run_id}/{attempt}").status == "done"
    return [run_id for run_id, count in counts.items() if count > 1]

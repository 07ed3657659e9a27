"""The executor that trains in this process."""

import os
import random
import signal
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gele_ray import Study, read_results, run_study
from gele_ray.cli.main import main
from gele_ray.common.hardware import Hardware
from gele_ray.data import distant_cue
from gele_ray.encoders import devices
from gele_ray.models import NaiveBayes, Transformer, from_torch
from gele_ray.schedule.cost import resources
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study
from gele_ray.sweep.driver import sweep
from gele_ray.testing import check_model
from tests.cluster.harness import Machine, in_mid_run, latest, outcome, trained_twice, write_study
from tests.custom_models import Mean
from tests.support import ROOT, Scripted, numbered, python, sweep_here

WITH_A_BREAKPOINT = """
from torch import nn
from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.models import from_torch

class Mine(nn.Module):
    def __init__(self, words, classes):
        super().__init__()
        self.bag = nn.EmbeddingBag(words, classes)
        breakpoint()
    def forward(self, ids):
        return self.bag(ids)

study = Study(datasets=[distant_cue(16)], models={"m": from_torch(Mine, max_epochs=1)}, seeds=2)
"""


def test_a_breakpoint_in_a_model_opens_the_debugger_and_quitting_it_stops_the_sweep(tmp_path):
    (tmp_path / "mine.py").write_text(WITH_A_BREAKPOINT)
    done = subprocess.run(
        [sys.executable, "-m", "gele_ray.sweep", "mine.py", "--executor", "serial"],
        input="p f'{classes} classes'\ncontinue\nquit\n",
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert "(Pdb) '2 classes'" in done.stderr and done.returncode == 130 and not done.stdout
    assert read_results(tmp_path / "results").runs["status"].to_list() == ["done"]


def test_run_study_stays_in_the_callers_process_and_leaves_it_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:9")
    torch.optim.SGD([torch.zeros(1)])  # a process's first optimiser sets a variable of torch's own
    before = torch.get_num_threads(), dict(os.environ), signal.getsignal(signal.SIGTERM)
    study = Study(datasets=[distant_cue(16)], models={"m": from_torch(Mean, max_epochs=1)}, seeds=1)
    results = run_study(study, out=tmp_path, executor="serial", cpus_per_trial=0.5)
    assert results.runs["status"].to_list() == ["done"]
    assert (torch.get_num_threads(), dict(os.environ), signal.getsignal(signal.SIGTERM)) == before


@pytest.mark.parametrize("work", ["run_study", "check_model"])
def test_the_callers_random_numbers_and_denormals_stay_as_they_were(tmp_path, work):
    def seed():
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(99)

    def drawn():
        return random.random(), np.random.rand(), torch.rand(1).item()

    seed()
    expected, model = drawn(), from_torch(Mean, lr=0.05, max_epochs=1)
    seed()
    can_flush = torch.set_flush_denormal(True)
    try:
        if work == "check_model":
            check_model(model)
        else:
            study = Study(datasets=[distant_cue(16)], models={"m": model}, seeds=1)
            run_study(study, out=tmp_path, executor="serial")
        assert (torch.tensor(1e-37) / 1000 == 0) == can_flush and drawn() == expected
    finally:
        torch.set_flush_denormal(False)


class Placed(torch.nn.Module):
    def to(self, device):
        self.place = device.type
        return self

    def cpu(self):
        return self.to(torch.device("cpu"))


ENCODER = Placed()


@dataclass(frozen=True, kw_only=True)
class OnTheGpu(Scripted):
    def start(self, train, seed, hardware):
        devices.keep_frozen_encoder(ENCODER, devices.claim_device(hardware))
        return super().start(train, seed, hardware)


@pytest.mark.parametrize(("callers_cap", "stop_after"), [(None, None), (0.8, 1)])
def test_the_callers_gpu_is_left_with_its_own_cap_and_without_our_encoder(
    tmp_path, monkeypatch, callers_cap, stop_after
):
    caps, card = [callers_cap] if callers_cap else [], SimpleNamespace(total_memory=20e9)
    machine = resources.Capacity([resources.NodeType(2, 1)], 2)
    monkeypatch.setattr(resources, "this_machine", lambda _: machine)
    monkeypatch.setattr(Hardware, "has_usable_gpu", lambda own: own.gpu > 0)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: bool(caps))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", caps.append)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda: caps[-1])
    study = Study(datasets=[numbered()], models={"m": OnTheGpu()}, seeds=2)
    sweep_here(study, tmp_path, stop_after=stop_after)
    assert pytest.approx(0.225) in caps and caps[-1] == (callers_cap or 1)
    assert ENCODER.place == "cpu"


def test_a_library_that_is_first_loaded_in_a_run_gets_its_threads_back():
    script = (
        "import numpy\n"
        "from threadpoolctl import threadpool_info\n"
        "from gele_ray.sweep.serial import limited_threads\n"
        "with limited_threads(1): import scipy.linalg\n"
        "print(len({pool['num_threads'] for pool in threadpool_info()}))"
    )
    done = python("-c", script, OMP_NUM_THREADS="2")
    assert done.stdout == "1\n", done.stderr  # it has as many as numpy's, which came before


def test_it_is_stopped_from_another_terminal_and_goes_on(tmp_path):
    laptop, out = Machine(tmp_path), tmp_path / "results"
    command = [
        "sweep",
        write_study(tmp_path),
        "--executor",
        "serial",
        "--models",
        "CNN",
        "--trials",
        "0",
    ]
    sweep_here(load_study(command[1]), tmp_path / "undisturbed", "mine", models=["CNN"], trials=0)
    sweep = laptop.start(*command, "--seeds", "300", "--name", "long")
    assert in_mid_run(out).pid == sweep.process.pid
    assert main(["stop", str(out)]) == 0 and sweep.ends_with(130) and latest(out).state == "stopped"
    assert (
        len(sweep_here(load_study(command[1]), out, "mine", models=["CNN"], trials=0).trained) < 2
    )
    assert outcome(out) == outcome(tmp_path / "undisturbed") and not trained_twice(out)


@dataclass(frozen=True, kw_only=True)
class Slow(Scripted):
    def flops(self, words):
        return 1e10


def test_rows_that_take_seconds_are_trained_and_shown_first(tmp_path, tiny_bert, capsys):
    models = {"slow": Slow(x=0.6), "frozen": Transformer(encoder=tiny_bert), "MNB": NaiveBayes()}
    study = Study(datasets=[numbered()], models=models, seeds=1)
    sweep(study, "study", Options(out=str(tmp_path / "a"), executor="serial"))
    said = capsys.readouterr().err
    assert said.index("MNB on numbered is done: 100.0 on validation.") < said.index("Encoding 300")
    trained = sweep_here(study, tmp_path / "b").trained
    assert trained[-1].model.family == "scripted"

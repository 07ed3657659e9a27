"""The executor that trains in this process."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import torch

from gele_ray import Study, read_results, run_study
from gele_ray.cli.main import main
from gele_ray.data import distant_cue
from gele_ray.models import NaiveBayes, Transformer, from_torch
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study
from gele_ray.sweep.driver import sweep
from tests.cluster.harness import Machine, in_mid_run, latest, outcome, trained_twice, write_study
from tests.custom_models import Mean
from tests.support import ROOT, Scripted, numbered, sweep_here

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

"""Whole sweeps on a real GPU. `make test-gpu` runs them, with the other tests that take one."""

import numpy as np
import pytest
import torch

from benchmarks.families import MeanOfWords
from gele_ray import Study, load_model, run_study
from gele_ray.models import Elmo, Embeddings, FineTuned, LinearSvm, Transformer, from_torch
from gele_ray.training import checkpoints
from tests.support import TINY, Listed, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.gpu

SPLITS = {"train": labelled(320, 0), "validation": labelled(60, 1), "test": labelled(60, 2)}
EASY = Listed(SPLITS)
GELE = TINY.but(word_dim=32, filters=16, rnn_size=16, drnn_size=16, max_epochs=6)


@pytest.fixture(scope="module")
def models(tiny_bert, tiny_gpt2, tiny_elmo):
    head = {"hidden_size": 16, "lr": 0.01, "max_epochs": 6}
    recipe = {"lr": 0.01, "max_epochs": 8}
    return {
        "CNN": GELE.but(class_weight="balanced"),
        "RNN-CNN-A": GELE.but(encoder1="rnn", mode="attend"),
        "Attention-DRNN-S": GELE.but(encoder1="attention", encoder2="drnn"),
        "DBERT": Transformer(encoder=tiny_bert, **head),
        "DBERT-BiLSTM": Transformer(encoder=tiny_bert, head="bilstm", **head),
        "DBERT-ft": Transformer(encoder=tiny_bert, fine_tune=True, **head),
        "ELMo": Elmo(weights=tiny_elmo, **head),
        "ELMo-ft": Elmo(weights=tiny_elmo, fine_tune=True, **head),
        "FineTuned": FineTuned(str(tiny_bert), **recipe),
        "LoRA": FineTuned(str(tiny_bert), lora=8, **recipe),
        "GPT-2": FineTuned(str(tiny_gpt2), **recipe),
        "own": from_torch(MeanOfWords, lr=0.01),
    }


NAMES = "CNN RNN-CNN-A Attention-DRNN-S DBERT DBERT-BiLSTM DBERT-ft ELMo ELMo-ft FineTuned LoRA"
NAMES = [*NAMES.split(), "GPT-2", "own"]


def swept(model, out, dataset=EASY, **flags):
    study = Study(datasets=[dataset], models={"m": model}, seeds=1)
    return run_study(study, out=out, executor="serial", **flags)


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("name", NAMES)
def test_a_model_learns_on_the_gpu_and_its_export_agrees_on_a_cpu(
    models, tmp_path, name, precision
):
    if precision == "bf16" and "precision" not in models[name].settings():
        pytest.skip("It has one precision.")
    model = models[name] if precision == "float32" else models[name].but(precision=precision)
    results = swept(model, tmp_path / "results")
    assert results.runs["device"].to_list() == [torch.cuda.get_device_name()]
    losses = results.epochs()["loss"]
    assert losses[-1] < losses[0]
    results.export(tmp_path / "model")
    on_cpu = load_model(tmp_path / "model").probabilities(text for text, _ in SPLITS["test"])
    on_gpu = results.predictions().filter(split="test").sort("example")["scores"].to_list()
    np.testing.assert_allclose(on_cpu, on_gpu, atol=0.02)


@pytest.mark.parametrize("cuda_graphs", [False, True])
@pytest.mark.parametrize("name", NAMES[:3])
def test_gele_follows_the_cpus_losses_through_its_checks(models, tmp_path, name, cuda_graphs):
    """Checks come between the replays of a graph, and change batch norm's state."""
    model = models[name].but(dropout=0, lr=0.1, max_epochs=3, check_every=7)
    on_cpu = swept(model, tmp_path / "cpu", gpus_per_trial=0).epochs()["loss"]
    on_gpu = swept(model, tmp_path / "gpu", cuda_graphs=cuda_graphs).epochs()["loss"]
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0.05)


@pytest.mark.parametrize("name", ["RNN-CNN-A", "FineTuned"])
def test_several_labels_train_on_the_gpu(models, tmp_path, name):
    splits = {
        split: [(text, [label] + ["film"] * ("film" in text)) for text, label in rows]
        for split, rows in SPLITS.items()
    }
    model = models[name].but(class_weight="balanced")
    results = swept(model, tmp_path, Listed(splits), cuda_graphs=True)
    assert results.runs["test_macro_f1"][0] > 0.8


@pytest.mark.parametrize("name", ["Attention-DRNN-S", "DBERT-ft", "LoRA"])
def test_a_run_resumes_from_its_checkpoint(models, tmp_path, monkeypatch, name):
    study = Study(datasets=[EASY], models={"m": models[name].but(max_epochs=3)}, seeds=1)
    whole = run_study(study, out=tmp_path / "whole", executor="serial", cuda_graphs=True)
    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 0)
    save = checkpoints.Checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoints, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        sweep_here(study, tmp_path / "cut", cuda_graphs=True)
    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 1000)
    resumed = run_study(study, out=tmp_path / "cut", executor="serial", cuda_graphs=True)
    np.testing.assert_allclose(resumed.epochs()["loss"], whole.epochs()["loss"], rtol=0.05)


class Greedy(MeanOfWords):
    def forward(self, ids):
        if ids.is_cuda:
            third = torch.cuda.get_device_properties(0).total_memory // 3
            torch.empty(third, dtype=torch.uint8, device=ids.device)
        return super().forward(ids)


def test_rays_workers_share_the_gpu_and_each_is_held_to_its_share(models, tiny_bert, tmp_path):
    rows = {name: models[name] for name in ("CNN", "Attention-DRNN-S", "DBERT", "LoRA")}
    rows |= {"greedy": from_torch(Greedy), "LSVM": LinearSvm(), "E": Embeddings(str(tiny_bert))}
    with pytest.warns(UserWarning, match="failed"):
        study = Study(datasets=[EASY], models=rows, seeds=2)
        runs = run_study(study, out=tmp_path, trials=0).runs.remove(stage="refit")
    by_model = {name: own for (name,), own in runs.group_by("model")}
    assert "--gpus-per-trial 0.5" in by_model.pop("greedy")["cause"][0]
    for name, own in by_model.items():
        device = "cpu" if name in ("LSVM", "E") else torch.cuda.get_device_name()
        assert own.select("status", "device").rows() == [("done", device)] * 2

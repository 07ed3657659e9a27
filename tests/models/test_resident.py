"""The GPU path's step, wherever it can run: on the CPU it is the same code without graphs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import plain
from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.models import Transformer
from gele_ray.models.gele import resident
from gele_ray.models.gele.learner import new_optimiser
from gele_ray.models.gele.resident import PaddedBatch, Shape, Stepper, rounded_up
from tests.models.test_gele_against_plain import (
    AWKWARD,
    CLASSES,
    DEVICES,
    MODELS,
    assert_close,
    every_model,
    pair,
    random_texts,
    word_ids,
)
from tests.support import TINY, sweep_here

TEXTS = AWKWARD + random_texts(np.random.default_rng(0), 18)
LABELS = np.arange(len(TEXTS)) % CLASSES


def stepper(network):
    return Stepper(network, new_optimiser(network), word_ids(TEXTS), LABELS, cuda_graphs=True)


@pytest.mark.parametrize("device", DEVICES)
@every_model
def test_losses_and_weights_agree_with_plain_in_float64(name, device):
    tuned, reference = pair(MODELS[name].but(clip=2, dropout=0), device)
    ours, theirs = stepper(tuned), plain.optimiser(reference)
    for rows in [*np.random.default_rng(1).permutation(len(TEXTS)).reshape(3, -1)] * 4:
        ids, labels = plain.pad([TEXTS[row] for row in rows], device), torch.tensor(LABELS[rows])
        expected = plain.train_step(reference, theirs, ids, labels.to(device))
        assert float(ours.step(rows)) == pytest.approx(expected)
    for key, value in tuned.named_parameters():
        assert_close(value, reference.get_parameter(key), key)
    assert device == "cpu" or all(ours.graphs.values())


@pytest.mark.parametrize(
    ("flags", "value"),
    [(torch.backends.cuda.matmul, "tf32"), (torch.backends.cudnn.conv, "ieee")],
)
def test_a_step_works_after_other_code_has_set_fp32_precision(flags, value, request):
    request.addfinalizer(partial(setattr, flags, "fp32_precision", flags.fp32_precision))
    flags.fp32_precision = value
    before = torch.backends.cuda.matmul.fp32_precision
    network, _ = pair(MODELS["CNN"], "cpu")
    assert np.isfinite(float(stepper(network).step(np.arange(4))))
    assert torch.backends.cuda.matmul.fp32_precision == before


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        self.seen.append((operation, getattr(result, "shape", None)))
        return result


@every_model
def test_a_step_never_reads_a_value_so_the_host_need_not_wait(name):
    """Tensors on the meta device have shapes and no values: reading one raises."""
    assert stepper(pair(MODELS[name])[0].to("meta")).step(np.arange(8)).is_meta


@pytest.mark.parametrize("name", ["CNN-CNN-A", "Attention-DRNN-S"])
def test_batches_of_one_shape_run_the_same_operations_as_a_graph_needs(name):
    ours, traces = stepper(pair(MODELS[name])[0]), []
    for first in (0, 8):
        ours.rows[:8] = torch.arange(first, first + 8)
        with Operations() as operations:
            ours._step(Shape(8, 24, 160))
        traces.append(operations.seen)
    assert traces[0] == traces[1] and len(traces[0]) > 100


def test_without_a_compiler_the_drnn_says_so_and_uses_stock_operations(monkeypatch, capsys):
    monkeypatch.setattr(resident, "find_spec", lambda name: True)
    monkeypatch.setenv("PATH", "")
    assert resident.fastest_windows.__wrapped__() is resident.stock_windows
    assert "lacks a C compiler" in capsys.readouterr().err


@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=11), min_size=1, max_size=5))
def test_a_padded_batch_holds_each_word_once_and_every_token(texts):
    ids, length = word_ids(texts), rounded_up(max(map(len, texts)))
    shape = Shape(len(texts), length, min(rounded_up(len(ids.ids)), len(texts) * length))
    batch = PaddedBatch(
        torch.tensor(ids.ids), torch.tensor(ids.offsets), torch.arange(len(texts)), shape
    )
    assert batch.words[batch.words != 0].tolist() == sorted(set(ids.ids))
    packed = batch.pack(batch.words[batch.slots]).tolist()
    assert packed == ids.ids.tolist() + [0] * (shape.tokens - len(ids.ids))


@pytest.mark.parametrize("family", ["cnn", "drnn", "frozen", "fine-tuned"])
def test_bf16_is_another_run_with_nearly_the_same_loss(tmp_path, tiny_bert, family):
    model = TINY.but(encoder1="attention", mode="attend", dropout=0)
    if family == "drnn":
        model = model.but(encoder2="drnn")
    elif family != "cnn":
        tuned = family == "fine-tuned"
        model = Transformer(encoder=tiny_bert, fine_tune=tuned, hidden_size=8, max_epochs=1)
    models = {"float32": model, "bf16": replace(model, precision="bf16")}
    outcome = sweep_here(Study(datasets=[distant_cue(48)], models=models, seeds=1), tmp_path)
    runs = outcome.schedule.runs
    losses = [runs.checks(runs.find(job.run_id))[0]["loss"] for job in outcome.trained]
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.02)

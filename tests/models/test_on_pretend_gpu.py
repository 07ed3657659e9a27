"""Every family's GPU path, on a device that computes on the CPU and counts what it is asked."""

import json

import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.xdist_group("pretend")

MOST_OPERATIONS = {
    "CNN-CNN-S": 300,
    "RNN-CNN-S": 400,
    "RNN-CNN-S:bf16": 400,
    "Attention-DRNN-A": 800,
    "DBERT": 100,
    "DBERT-BiLSTM": 150,
    "DBERT-BiLSTM:bf16": 150,
    "DBERT-ft": 800,
    "ELMo": 100,
    "ELMo-ft": 6000,  # a second piece would double its 4,100
    "FineTuned": 800,
    "LoRA": 1200,
    "own module": 50,
}


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    """From a process of its own, as a device cannot be unregistered."""
    flags = ["--json", "--words", 16, "--models", ",".join([*MOST_OPERATIONS, "SetFit"])]
    cache = str(tmp_path_factory.mktemp("cache"))
    done = python("-m", "benchmarks.launches", *flags, cwd=ROOT, GELE_RAY_CACHE=cache)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", MOST_OPERATIONS)
def test_a_step_takes_few_operations_never_waits_and_gives_the_cpus_loss(counts, name):
    own = counts[name]
    assert 10 < own["operations"] <= MOST_OPERATIONS[name] and own["waits"] == 0
    assert own["disagreement"] < (0.02 if name.endswith("bf16") else 1e-5)


def test_setfit_gives_the_cpus_loss_and_waits_only_for_its_inputs(counts):
    assert counts["SetFit"]["disagreement"] < 1e-5 and counts["SetFit"]["waits"] <= 4


@pytest.mark.parametrize("name", ["DBERT", "ELMo"])
def test_a_frozen_encoder_is_not_copied_to_the_device_again_for_each_shard(counts, name):
    assert 0 < counts[name]["bytes uploaded for a next shard"] < 2000


def test_a_blends_encoders_stay_on_the_device_between_batches(counts):
    assert 0 < counts["blend"] < 3000

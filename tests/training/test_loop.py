import tracemalloc

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from gele_ray import Study
from gele_ray.common.hardware import Hardware
from gele_ray.data import distant_cue
from gele_ray.features.featurizer import Features
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.learner import GeleLearner
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.store.folder import Folder
from gele_ray.task.tasks import SingleLabel
from gele_ray.training import checkpoints
from tests.support import TINY, sweep_here

MODEL = TINY.but(encoder1="rnn", mode="attend", max_epochs=3, check_every=3)
STUDY = Study(datasets=[distant_cue(80)], models={"m": MODEL}, seeds=1)


@given(st.integers(2, 200), st.integers(2, 64))
def test_an_epoch_sees_each_row_once_and_no_batch_of_one(rows, size):
    batches = shuffled_batches(rows, size, seed=1, epoch=1)
    assert sorted(np.concatenate(batches)) == list(range(rows))
    assert all(2 <= len(batch) <= size + 1 for batch in batches)


def test_checks_come_every_so_many_steps_and_at_each_epochs_end(tmp_path):
    path = sweep_here(STUDY, tmp_path).results.runs["path"][0]
    epochs = pl.read_parquet(tmp_path / path / "epochs.parquet")
    assert epochs["step"].to_list() == [3, 5, 6, 9, 10, 12, 15]
    assert epochs["epoch"].to_list() == [1, 1, 2, 2, 2, 3, 3]
    assert epochs["examples"][-1] == 240


@pytest.mark.parametrize("damaged", [False, True])
def test_a_run_resumes_from_its_checkpoint_to_the_same_bits(tmp_path, monkeypatch, damaged):
    whole = tmp_path / "whole" / sweep_here(STUDY, tmp_path / "whole").results.runs["path"][0]
    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 0)
    step, steps = GeleLearner.step, []

    def cut_at_step_8(learner, rows):
        steps.append(rows)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return step(learner, rows)

    monkeypatch.setattr(GeleLearner, "step", cut_at_step_8)
    with pytest.raises(KeyboardInterrupt):
        sweep_here(STUDY, tmp_path)
    (saved,) = (tmp_path / "checkpoints").iterdir()
    if damaged:
        saved.write_bytes(saved.read_bytes()[:-100])
    resumed = tmp_path / sweep_here(STUDY, tmp_path).results.runs["path"][0]
    assert len(steps) - 8 == (15 if damaged else 15 - 6)
    for name in ("weights.safetensors", "predictions.parquet"):
        assert (resumed / name).read_bytes() == (whole / name).read_bytes()
    assert not saved.exists()


def test_a_checkpoint_is_safetensors_and_is_written_without_a_copy(tmp_path):
    arrays = {"odd": np.arange(3, dtype=np.uint8), "large": np.ones((1000, 1000), np.float32)}
    arrays |= {"scalar": np.array(0.5), "none": np.ones((0, 2)), "turned": np.eye(2, 3).T}
    saver = checkpoints.Checkpoints(Folder(tmp_path), "id")
    saver.save({}, {})  # for its imports
    tracemalloc.start()
    saver.save({"checks": [1]}, {"weights": arrays})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays["large"].nbytes / 10
    np.testing.assert_equal(saver.load(), ({"checks": [1]}, {"weights": arrays}))
    assert load_file(tmp_path / saver.name)["weights/large"].sum() == 1e6


def test_batch_norm_statistics_are_a_fresh_plain_average():
    texts = [f"w{i % 7} w{i % 5} w{i}" for i in range(48)]
    model = TINY.but(encoder1="cnn").resolved({})
    train = TrainingSet(Features.of(model.featurizer(), texts), np.arange(48) % 2, SingleLabel(2))
    learner = model.start(train, 0, Hardware())
    for rows in shuffled_batches(48, 16, seed=0, epoch=1):
        learner.step(rows)
    learner.before_check()
    network, batch = learner.network, Batch(learner.texts, np.arange(48), learner.place)
    pooled = network.encoder1.summary(network.embedding(batch.words), batch)
    torch.testing.assert_close(network.interaction.mlp.norm.running_mean, pooled.mean(dim=0))


def test_gele_learns_the_distant_cue(tmp_path):
    model = TINY.but(
        encoder1="rnn", word_dim=32, filters=16, rnn_size=32, batch_size=32, max_epochs=4
    )
    study = Study(datasets=[distant_cue(1200)], models={"m": model}, seeds=1)
    results = sweep_here(study, tmp_path).results
    assert (
        results.score("distant_cue", "m").mean
        > 90
        > results.score("distant_cue", "m", "cross").mean
    )

"""What is kept of a run when its model misbehaves, has no randomness, or has very many classes."""

import sys

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

from gele_ray import InputError, Study, read_results
from gele_ray.data import distant_cue, labelled_texts
from gele_ray.models import NaiveBayes, from_torch
from gele_ray.training import checkpoints
from tests.custom_models import Mean
from tests.support import sweep_here


class Unsavable(Mean):
    def __init__(self, words, classes):
        super().__init__(words, classes)
        self.register_buffer("odd", torch.zeros(1, dtype=torch.bfloat16))  # numpy has no such type


class Exits(nn.Module):
    def __init__(self, words, classes):
        sys.exit("why")


def test_weights_that_cannot_be_saved_cost_no_score(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 0)
    models = {name: from_torch(own, max_epochs=6) for name, own in [("a", Mean), ("b", Unsavable)]}
    sweep_here(Study(datasets=[distant_cue(200)], models=models, seeds=3), tmp_path)
    results = read_results(tmp_path)
    assert (results.runs["best_epoch"] < 6).any()  # so the best check is not just the last
    assert results.predictions("a").drop("model").equals(results.predictions("b").drop("model"))
    with pytest.raises(InputError, match=r"weights of b could not be saved: TypeError.*BFloat16"):
        results.export(tmp_path / "model", "b")


def test_a_model_that_calls_sys_exit_fails_with_its_words(tmp_path):
    study = Study(datasets=[distant_cue(16)], models={"m": from_torch(Exits)}, seeds=1)
    (run,) = sweep_here(study, tmp_path).schedule.failures
    assert run.cause == "Its code called sys.exit('why')." and "in __init__" in run.details["trace"]


def test_a_deterministic_model_is_trained_once_for_all_its_seeds(tmp_path):
    study = Study(datasets=[distant_cue(64)], models={"m": NaiveBayes()}, seeds=3)
    assert len(sweep_here(study, tmp_path, keep_weights="none").trained) == 1
    assert sweep_here(study, tmp_path, seeds=5).trained == []
    results = read_results(tmp_path)
    finals = results.runs.filter(stage="final")
    assert finals["seed"].to_list() == [1, 2, 3, 4, 5] and finals["path"].n_unique() == 1
    assert results.predictions()["seed"].n_unique() == 5
    assert "±" not in str(results) and "One run of each model, as" in str(results)

    with pytest.raises(InputError, match="--seeds 6 --keep-weights all"):
        results.export(tmp_path / "model")
    assert len(sweep_here(study, tmp_path, seeds=6, keep_weights="all").trained) == 1
    read_results(tmp_path).export(tmp_path / "model")


def test_many_classes_are_scored_in_parts_and_keep_their_highest_scores(tmp_path, monkeypatch):
    rows = [{"text": f"w{i % 300} v{i % 7} n{i}", "label": i % 300} for i in range(2100)]
    study = Study(datasets=[labelled_texts(rows)], models={"m": NaiveBayes()}, seeds=1)
    sweep_here(study, tmp_path / "whole")
    monkeypatch.setattr("gele_ray.models.classifier.SCORES_AT_ONCE", 300 * 100)
    sweep_here(study, tmp_path / "parts")
    whole, parts = (read_results(tmp_path / name).predictions() for name in ("whole", "parts"))
    assert parts.equals(whole)
    run_id = read_results(tmp_path / "parts").runs.filter(stage="final")["run_id"].item()
    scores, classes = np.array(parts["scores"].to_list()), list(range(300))
    assert [classes[best] for best in scores.argmax(axis=1)] == parts["predicted"].to_list()
    (stored,) = (tmp_path / "parts").glob(f"runs/{run_id}/*/predictions.parquet")
    assert set((np.array(pl.read_parquet(stored)["scores"].to_list()) > 0).sum(axis=1)) == {32}
    assert parts.select((pl.col("label") == pl.col("predicted")).mean()).item() > 0.9

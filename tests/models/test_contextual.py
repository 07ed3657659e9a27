import shutil
import threading
from functools import partial

import numpy as np
import pytest
import torch
from ray import tune
from safetensors.numpy import load
from transformers import AutoModel, AutoTokenizer

from gele_ray import InputError, Search, Study
from gele_ray.cli.main import main
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import text_keys
from gele_ray.encoders import batching, state_network
from gele_ray.encoders.state_network import TransformerEncoder
from gele_ray.features.cache import FeatureCache, compute_shard, open_features, save_shard
from gele_ray.features.featurizer import Features
from gele_ray.features.tokenizers import WholeText
from gele_ray.models import Elmo, Transformer
from gele_ray.models.contextual.learner import ContextualLearner
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from gele_ray.training import checkpoints
from tests.support import Listed, sweep_here
from tests.tiny import labelled, write_bert

DATA = Listed({name: labelled(40, name) for name in ("train", "validation", "test")})
TEXTS = [text for text, _ in DATA.splits["train"]]
LABELS = np.arange(40) % 2
SMALL = {"hidden_size": 8, "max_epochs": 2, "batch_size": 8, "max_length": 8}


@pytest.fixture(params=["transformer", "elmo"])
def model(request, tiny_bert, tiny_elmo):
    if request.param == "elmo":
        return Elmo(weights=tiny_elmo, **SMALL)
    return Transformer(encoder=tiny_bert, layers=2, **SMALL)


def start(model):
    model = model.located(None).resolved({})
    features = Features.of(model.featurizer(), TEXTS)
    return model.start(TrainingSet(features, LABELS, SingleLabel(2)), 1, Hardware()), features


def test_cached_features_are_the_mean_of_the_last_layers_of_each_text_alone(tiny_bert):
    model = Transformer(encoder=tiny_bert, layers=2, head="bilstm", max_length=8)
    featurizer = model.located(None).featurizer()
    for part in (TEXTS[25:], TEXTS[:25]):
        save_shard(featurizer, text_keys(part), compute_shard(featurizer, part, Hardware()))
    cached = open_features(FeatureCache(featurizer).write_index(text_keys(TEXTS))[0])
    tokenizer, bert = AutoTokenizer.from_pretrained(tiny_bert), AutoModel.from_pretrained(tiny_bert)
    for row, text in enumerate(TEXTS):
        ids = tokenizer(text, truncation=True, max_length=8, return_tensors="pt")["input_ids"]
        layers = bert(ids, output_hidden_states=True).hidden_states
        states = ((layers[2] + layers[3]) / 2)[0].detach().numpy()
        np.testing.assert_allclose(cached.numbers("states")(row), states.ravel(), atol=1e-5)
        np.testing.assert_allclose(cached.numbers("pooled")(row), states.mean(0), atol=1e-5)


@pytest.mark.parametrize("head", ["ffnn", "bilstm"])
def test_a_head_scores_cached_features_as_it_does_a_live_encoder(model, head):
    frozen, cached = start(model.but(head=head))
    for _ in range(5):  # moves ELMo's mix away from the plain average too
        frozen.step(np.arange(40))
    live, texts = start(model.but(head=head, fine_tune=True))
    live.head.load_state_dict(frozen.head.state_dict())
    np.testing.assert_allclose(frozen.probabilities(cached), live.probabilities(texts), atol=1e-5)
    if isinstance(model, Elmo):
        assert frozen.head.mix.logits.abs().min() > 0 and frozen.head.mix.scale != 1


def gradients(learner, monkeypatch):
    found = {}

    def record():
        found.update({n: p.grad for n, p in learner.network.named_parameters()})

    monkeypatch.setattr(learner.optimiser, "step", record)
    learner.step(np.arange(16))
    assert any(name.startswith("encoder") and grad.any() for name, grad in found.items())
    return found


def test_accumulating_over_pieces_gives_the_whole_batchs_gradient(model, monkeypatch):
    found = []
    for tokens in (10_000, 20):
        monkeypatch.setitem(batching.ON_A_CPU, "states", batching.Budget(tokens))
        learner, _ = start(model.but(fine_tune=True, head="bilstm"))
        monkeypatch.setattr(learner.network.eval(), "train", lambda: None)  # no dropout
        found.append(gradients(learner, monkeypatch))
    torch.testing.assert_close(*found)


def test_checkpointed_activations_give_the_same_gradient(model, monkeypatch):
    kept = gradients(start(model.but(fine_tune=True))[0], monkeypatch)
    monkeypatch.setattr(
        state_network, "BatchLimits", partial(state_network.BatchLimits, recompute_above=0)
    )
    learner, _ = start(model.but(fine_tune=True))
    torch.testing.assert_close(gradients(learner, monkeypatch), kept)
    assert learner.encoder.checkpointing


def test_the_memory_that_a_token_keeps_is_measured_and_sets_the_pieces(model):
    learner, _ = start(model.but(fine_tune=True))
    network, encoder = learner.network, learner.encoder
    each, weights = state_network.bytes_per_token(encoder), learner.details()["model_bytes"]
    assert state_network.limits_within(4 * weights + 1.5 * each * 100.5, network, encoder) == (
        300,
        100,
    )
    encoder.checkpoint_activations(True)
    assert state_network.bytes_per_token(encoder) < each / state_network.RECOMPUTING_GAIN


def test_the_rate_decays_after_every_three_epochs_without_gain(tiny_bert):
    learner, _ = start(Transformer(encoder=tiny_bert, lr=0.8, lr_decay=0.5))
    rates = []
    for without_gain in (0, 1, 2, 3, 4, 5, 6, 0):
        learner.after_check(without_gain)
        rates.append(learner.optimiser.param_groups[0]["lr"])
    assert rates == [0.8, 0.8, 0.8, 0.4, 0.4, 0.4, 0.2, 0.2]


def test_fine_tuning_learns_and_resumes_to_the_same_bits(model, tmp_path, monkeypatch):
    tuned = model.but(fine_tune=True, lr=0.01, max_epochs=8, max_length=20, dropout=0.1)
    study = Study(datasets=[DATA], models={"m": tuned}, seeds=1)
    whole = sweep_here(study, tmp_path / "whole").results
    assert whole.score("listed", "m").mean >= 85
    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 0)
    step, steps = ContextualLearner.step, []

    def cut_once(learner, rows):
        steps.append(rows)
        if len(steps) == 12:
            raise KeyboardInterrupt
        return step(learner, rows)

    monkeypatch.setattr(ContextualLearner, "step", cut_once)
    with pytest.raises(KeyboardInterrupt):
        sweep_here(study, tmp_path)
    resumed = sweep_here(study, tmp_path).results
    assert len(steps) == 12 + 30
    for name in ("weights.safetensors", "predictions.parquet"):
        found, expected = (r.folder.read(f"{r.runs['path'][0]}/{name}") for r in (resumed, whole))
        assert found == expected


def test_a_frozen_encoder_sees_each_text_once(tiny_bert, tmp_path, monkeypatch, no_timing):
    seen, tokenize = [], TransformerEncoder.tokenize
    monkeypatch.setattr(
        TransformerEncoder,
        "tokenize",
        lambda self, texts: seen.extend(texts) or tokenize(self, texts),
    )
    ffnn = Transformer(encoder=tiny_bert, **SMALL)
    search = Search({"dropout": tune.uniform(0, 0.5)}, trials=2)
    both = {"ffnn": ffnn, "bilstm": ffnn.but(head="bilstm")}
    outcome = sweep_here(Study(datasets=[DATA], models=both, search=search, seeds=2), tmp_path)
    assert set(outcome.results.runs["status"]) == {"done"}
    sweep_here(Study(datasets=[DATA], models={"m": ffnn.but(relu=False)}), tmp_path, max_train=10)
    assert sorted(seen) == sorted({text for rows in DATA.splits.values() for text, _ in rows})
    weights = load(next(tmp_path.rglob("weights.safetensors")).read_bytes())
    assert all(name.startswith("head.") for name in weights)


def test_ffnn_heads_keep_no_token_states_and_caches_can_be_cleared(
    tiny_bert, tmp_path, private_cache, capsys
):
    study = Study(datasets=[DATA], models={"m": Transformer(encoder=tiny_bert, **SMALL)}, seeds=1)
    sweep_here(study, tmp_path)
    assert {shard.parent.name for shard in private_cache.glob("features/*/*/*.arrow")} == {"pooled"}
    for kept in ("downloads/set", "my notes"):
        (private_cache / kept).mkdir(parents=True)
    assert main(["cache", "list"]) == 0
    assert f"first 8 tokens, from {tiny_bert}" in capsys.readouterr().out
    assert main(["cache", "clear", "../my notes"]) == 2
    assert main(["cache", "clear"]) == 0
    assert not list(private_cache.rglob("*.arrow")) and (tiny_bert / "config.json").exists()
    assert (private_cache / "downloads/set").exists() and (private_cache / "my notes").exists()
    assert len(sweep_here(study, tmp_path, seeds=2).trained) == 1


def test_two_writers_and_a_killed_one_leave_a_sound_cache(tiny_bert, private_cache):
    featurizer = Transformer(encoder=tiny_bert, max_length=8).located(None).featurizer()
    table, keys = compute_shard(featurizer, TEXTS, Hardware()), text_keys(TEXTS)

    def write(size):
        for first in range(0, 40, size):
            save_shard(featurizer, keys[first : first + size], table.slice(first, size))

    writers = [threading.Thread(target=write, args=[size]) for size in (4, 4, 7)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    shard = next(private_cache.glob("features/*/*/*.arrow"))
    shard.with_name(".killed.partial").write_bytes(shard.read_bytes()[:100])
    numbers = open_features(FeatureCache(featurizer).write_index(keys)[0]).numbers("pooled")
    assert [numbers(row).tolist() for row in range(40)] == table["pooled"].to_pylist()


def test_runs_follow_the_weights_content_not_their_place(tiny_bert, tmp_path):
    def trained(folder):
        model = Transformer(encoder=folder, **SMALL)
        return len(
            sweep_here(Study(datasets=[DATA], models={"m": model}, seeds=1), tmp_path).trained
        )

    moved = shutil.copytree(tiny_bert, tmp_path / "moved")
    (moved / "trainer_state.json").write_text("{}")
    assert (trained(tiny_bert), trained(moved)) == (1, 0)
    assert trained(write_bert(moved, seed=1)) == 1


@pytest.mark.parametrize("family", ["Bert", "Roberta", "GPT2", "T5"])
def test_other_architectures_work_in_distilberts_place(tiny_bert, tmp_path, family):
    import transformers

    sizes = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(**sizes)
    getattr(transformers, f"{family}Model")(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(tmp_path)
    learner, features = start(Transformer(encoder=tmp_path, fine_tune=True, **SMALL))
    learner.step(np.arange(8))
    alone = learner.probabilities(Features.of(WholeText(), TEXTS[:1]))
    np.testing.assert_allclose(learner.probabilities(features)[:1], alone, atol=1e-5)


def test_weights_are_never_made_up(tiny_bert, tmp_path):
    deeper = shutil.copytree(tiny_bert, tmp_path / "deeper") / "config.json"
    deeper.write_text(deeper.read_text().replace('"n_layers": 3', '"n_layers": 4'))
    with pytest.raises(InputError, match="arrays are missing"):
        start(Transformer(encoder=deeper.parent))


def test_settings_that_cannot_work_are_refused(tiny_bert, tmp_path):
    with pytest.raises(InputError, match="at most 300 tokens"):
        start(Transformer(encoder=tiny_bert, max_length=400))
    with pytest.raises(InputError, match="not a Hugging Face model's folder"):
        start(Transformer(encoder=tmp_path / "nowhere"))
    with pytest.raises(InputError, match="its own entry in `models`"):
        search = Search({"encoder": tune.choice(["a/b", "c/d"])})
        Study(datasets=[DATA], models={"m": Transformer()}, search=search)

"""`FineTuned`, against transformers' `Trainer`."""

import shutil

import numpy as np
import pytest
import torch

from benchmarks.fine_tuning import train_with_trainer
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import FineTuned
from gele_ray.models.contract import Model
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.task.tasks import SingleLabel
from gele_ray.testing import check_model
from tests.tiny import labelled

ROWS = [(text + " the film" * (i % 5) ** 2, int(y)) for i, (text, y) in enumerate(labelled(48, 0))]
BATCHES = [batch for epoch in (1, 2, 3) for batch in shuffled_batches(len(ROWS), 12, 1, epoch)]


def ready(encoder, **settings):
    return FineTuned(encoder, batch_size=12, **settings).located(None).resolved({})


def started(encoder, **settings):
    model = ready(encoder, **settings)
    features = Features.of(model.featurizer(), [text for text, _ in ROWS], CALLERS_CPU)
    train = TrainingSet(features, np.array([label for _, label in ROWS]), SingleLabel(2))
    return model.start(train, 1, CALLERS_CPU)


@pytest.mark.parametrize("encoder", ["tiny_bert", "tiny_gpt2"])
def test_it_follows_trainer_step_for_step(request, encoder):
    from transformers import AutoModelForSequenceClassification

    folder = request.getfixturevalue(encoder)
    settings = {"dropout": 0, "lr": 0.003, "weight_decay": 0.1, "clip": 0.1, "warmup": 0.25}
    ours = started(folder, **settings)
    theirs = AutoModelForSequenceClassification.from_config(ours.network.config).double()
    ours.network.double()
    if ours.word_gradient is not None:
        ours.word_gradient = ours.word_gradient.double()
    theirs.load_state_dict(before := {k: v.clone() for k, v in ours.network.state_dict().items()})

    expected, _ = train_with_trainer(theirs, folder, ROWS, BATCHES, ready(folder, **settings))
    losses = [float(ours.step(batch)) / len(batch) for batch in BATCHES]
    np.testing.assert_allclose(losses, expected, atol=1e-5)
    for name, weights in theirs.state_dict().items():
        torch.testing.assert_close(ours.network.state_dict()[name], weights, atol=1e-5, rtol=0)
    assert max((theirs.state_dict()[k] - before[k]).abs().max() for k in before) > 0.01


@pytest.mark.parametrize("encoder", ["tiny_bert", "tiny_gpt2"])
def test_lora_moves_and_stores_only_the_adapters_and_the_head(request, encoder):
    learner = started(request.getfixturevalue(encoder), lora=2, lr=0.01)
    before = {name: value.clone() for name, value in learner.network.state_dict().items()}
    for batch in BATCHES[:4]:
        learner.step(batch)
    now = learner.network.state_dict()
    moved = {name for name in before if not torch.equal(before[name], now[name])}
    assert moved == set(learner.weights())
    assert all("lora_" in name or "classifier" in name or "score" in name for name in moved)


@pytest.mark.parametrize("lora", [None, 4])
def test_a_decoder_keeps_the_contract(tiny_gpt2, lora):
    check_model(FineTuned(tiny_gpt2, lora, lr=0.01, max_length=20), steps=60)


def test_a_resumed_run_ends_as_an_unbroken_one(tiny_bert):
    whole, resumed = (started(tiny_bert, lr=0.01, dropout=0) for _ in range(2))
    for batch in BATCHES[:5]:
        whole.step(batch)
    resumed.load_weights(whole.weights())
    resumed.load_progress(whole.progress())
    for learner in (whole, resumed):
        for batch in BATCHES[5:]:
            learner.step(batch)
    np.testing.assert_equal(resumed.weights(), whole.weights())


def test_with_top_layers_the_lower_ones_are_neither_trained_nor_stored(tiny_bert):
    texts, labels = zip(*labelled(8, 0), strict=True)
    model = FineTuned(tiny_bert, top_layers=1, warmup=0).located(None).resolved({})
    features = Features.of(model.featurizer(), list(texts))
    train = TrainingSet(features, np.array(labels, dtype=int), SingleLabel(2))
    learner = model.start(train, 0, CALLERS_CPU)
    before = {name: p.clone() for name, p in learner.network.named_parameters()}
    learner.step(np.arange(8))
    after = dict(learner.network.named_parameters())
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert any("layer.2." in name for name in changed) and "classifier.weight" in changed
    lower = ("embeddings", "layer.0.", "layer.1.")
    assert not [name for name in (*changed, *learner.weights()) if any(w in name for w in lower)]


SIZES = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
BART = {"decoder_layers": 1, "decoder_attention_heads": 2, "eos_token_id": 3, "pad_token_id": 0}


def write_encoder(folder, tokenizer, kind, **settings):
    from transformers import AutoConfig, AutoModel

    shutil.copytree(tokenizer, folder)
    AutoModel.from_config(AutoConfig.for_model(kind, **SIZES, **settings)).save_pretrained(folder)
    return folder


def rates_in(network, *names):
    layers = [vars(layer) for layer in network.modules()]
    return {layer[name] for layer in layers for name in names if type(layer.get(name)) is float}


@pytest.mark.parametrize(
    ("kind", "settings", "layerdrop"),
    [
        ("opt", {"ffn_dim": 8}, {0.0}),
        ("bart", {**BART, "encoder_layerdrop": 0.05, "decoder_layerdrop": 0.05}, {0.05}),
        ("bert", {"hidden_dropout_prob": 0}, set()),  # a whole number
        ("mpt", {}, set()),  # in an inner config
    ],
)
def test_dropout_sets_every_dropout_layer_and_no_layerdrop(
    tmp_path, tiny_bert, kind, settings, layerdrop
):
    folder = write_encoder(tmp_path / kind, tiny_bert, kind, **settings)
    learner = started(folder, dropout=0.3)
    layers = [layer for layer in learner.network.modules() if isinstance(layer, torch.nn.Dropout)]
    rates = rates_in(learner.network, "dropout", "activation_dropout", "attn_dropout_p")
    assert rates | {layer.p for layer in layers} == {0.3}
    assert rates_in(learner.network, "layerdrop") == layerdrop
    assert "trained again" in ready(folder, dropout=0.3).remarks()[0]


def test_only_runs_whose_dropout_gave_another_network_have_new_ids(tmp_path, tiny_bert, tiny_gpt2):
    plain = write_encoder(tmp_path / "plain", tiny_bert, "opt", ffn_dim=8)
    skipping = write_encoder(tmp_path / "skipping", tiny_bert, "opt", ffn_dim=8, layerdrop=0.1)

    def keeps_its_id(encoder, dropout):
        model = FineTuned(encoder, dropout=dropout).located(None).resolved({})
        return model.identity() == Model.identity(model)

    for encoder, dropout in [(tiny_bert, 0.3), (tiny_gpt2, 0), (plain, None), (plain, 0)]:
        assert keeps_its_id(encoder, dropout)
    assert keeps_its_id(skipping, 0.1)
    assert not keeps_its_id(plain, 0.1) and not keeps_its_id(skipping, 0)

"""The packed networks against `benchmarks/plain.py`, in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import plain
from benchmarks.variants import VARIANTS
from gele_ray.features.vocabulary import WordIds
from gele_ray.models import Gele
from gele_ray.models.gele import gru
from gele_ray.models.gele.batch import Batch, _grouped
from gele_ray.models.gele.learner import new_optimiser, train_step
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.task.tasks import MultiLabel, SingleLabel

WORDS, CLASSES = 60, 3
SMALL = {"word_dim": 10, "filters": 6, "rnn_size": 7, "drnn_size": 8, "window": 5}
SWITCHES = {
    "sum pooling": Gele(encoder1="attention", attention_pooling="sum"),
    "deep CNN head": Gele(encoder1="rnn", head="deep"),
    "deep DRNN head": Gele(encoder1="cnn", encoder2="drnn", mode="attend", head="deep"),
    "width 1": Gele(encoder1="attention", mode="attend", widths=(1,)),
    "width 15": Gele(encoder1="attention", widths=(15,)),
    "DRNN concat": Gele(encoder1="attention", encoder2="drnn", mode="concat"),
}
MODELS = {name: model.but(**SMALL) for name, model in {**VARIANTS, **SWITCHES}.items()}
MODELS["window 1"] = MODELS["RNN-DRNN-S"].but(window=1)
AWKWARD = [
    [5],  # one word
    [7, 8],  # shorter than every window
    [2, 3, 4] * 8,  # a repeated phrase: its windows tie in the max
    [9] * 17,
    [1, 1, 1],  # unknown words only
    [7, 8],  # the same text twice
]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
every_model = pytest.mark.parametrize("name", MODELS)


def pair(model, device="cpu"):
    torch.manual_seed(0)
    model = model.resolved({})
    tuned = GeleNetwork(model, WORDS, SingleLabel(CLASSES)).double()
    with torch.no_grad():
        tuned.embedding.weight *= 50  # so that every layer works away from its linear range
    reference = plain.PlainGele(model, WORDS, CLASSES).double()
    reference.load_state_dict(tuned.state_dict())
    return tuned.to(device), reference.to(device)


def word_ids(texts):
    return WordIds(np.concatenate(texts).astype(np.int32), np.cumsum([0, *map(len, texts)]))


def packed(texts, device="cpu"):
    return Batch(word_ids(texts), np.arange(len(texts)), torch.device(device))


def random_texts(rng, count):
    # Zipf-like, so that some words sit out several steps and come back.
    return [np.minimum(rng.zipf(1.4, rng.integers(1, 25)), WORDS - 1) for _ in range(count)]


def assert_close(found, expected, what):
    torch.testing.assert_close(found, expected, rtol=1e-7, atol=1e-9, msg=lambda m: f"{what}: {m}")


def assert_same_gradients(model, texts, device="cpu"):
    tuned, reference = pair(model, device)
    labels = torch.arange(len(texts), device=device) % CLASSES
    logits = []
    for network, inputs in ((tuned, packed(texts, device)), (reference, plain.pad(texts, device))):
        torch.manual_seed(1)  # both draw the same dropout masks
        logits.append(network(inputs))
        F.cross_entropy(logits[-1], labels, reduction="sum").backward()
    assert_close(*logits, "logits")
    expected = dict(reference.named_parameters())
    assert expected.keys() == dict(tuned.named_parameters()).keys()
    for name, parameter in tuned.named_parameters():
        assert_close(parameter.grad.to_dense(), expected[name].grad, name)


def test_there_are_sixteen_variants():
    assert len(VARIANTS) == 16


@pytest.mark.parametrize("device", DEVICES)
@every_model
def test_logits_and_every_gradient(name, device):
    assert_same_gradients(MODELS[name], AWKWARD + random_texts(np.random.default_rng(0), 6), device)


@pytest.mark.parametrize("device", DEVICES)
@every_model
def test_weights_after_twenty_steps(name, device):
    tuned, reference = pair(MODELS[name].but(clip=2), device)
    ours, theirs = new_optimiser(tuned), plain.optimiser(reference)
    rng = np.random.default_rng(1)
    for step in range(20):
        texts = AWKWARD[step % 4 :][:3] + random_texts(rng, 5)
        labels = torch.from_numpy(rng.integers(CLASSES, size=len(texts))).to(device)
        torch.manual_seed(step)
        loss = train_step(tuned, ours, packed(texts, device), labels)
        torch.manual_seed(step)
        assert loss == pytest.approx(
            plain.train_step(reference, theirs, plain.pad(texts, device), labels)
        )
    expected = reference.state_dict()
    for key, value in tuned.state_dict().items():
        if not key.endswith("num_batches_tracked"):
            assert_close(value, expected[key], key)
    found = tuned.eval()(packed(AWKWARD, device))
    assert_close(found, reference.eval()(plain.pad(AWKWARD, device)), "logits in evaluation")


@pytest.mark.parametrize("name", ["CNN", "RNN-CNN-S", "Attention-CNN-A", "CNN-DRNN-S"])
def test_multi_label_training(name):
    tuned, reference = pair(MODELS[name], "cpu")
    tuned.task = MultiLabel(CLASSES)
    ours, theirs, rng = new_optimiser(tuned), plain.optimiser(reference), np.random.default_rng(1)
    for step in range(5):
        texts, labels = random_texts(rng, 6), torch.from_numpy(rng.random((6, CLASSES)) < 0.4)
        torch.manual_seed(step)
        loss = train_step(tuned, ours, packed(texts), labels)
        torch.manual_seed(step)
        expected = plain.train_step(reference, theirs, plain.pad(texts, "cpu"), labels.double())
        assert loss == pytest.approx(expected)
    assert_close(tuned.eval()(packed(texts)), reference.eval()(plain.pad(texts, "cpu")), "logits")


@pytest.mark.parametrize("name", ["DRNN", "RNN-DRNN-S", "RNN-DRNN-A"])
@pytest.mark.parametrize("tape_bytes", [0, 30_000, 1 << 30])
def test_drnn_in_chunks_with_and_without_kept_activations(name, tape_bytes, monkeypatch):
    monkeypatch.setitem(gru.CHUNK, "cpu", 7)
    monkeypatch.setattr(gru, "TAPE_BYTES", tape_bytes)
    assert_same_gradients(MODELS[name], AWKWARD + random_texts(np.random.default_rng(2), 6))


texts_strategy = st.lists(
    st.lists(st.integers(1, 6), min_size=1, max_size=14), min_size=3, max_size=6
)


@settings(max_examples=60)
@given(st.sampled_from(sorted(VARIANTS)), texts_strategy)
def test_any_batch_agrees(name, texts):
    assert_same_gradients(MODELS[name], texts)


@every_model
def test_a_texts_scores_do_not_depend_on_its_batch(name):
    network = pair(MODELS[name])[0].eval()
    texts = AWKWARD + random_texts(np.random.default_rng(3), 4)
    with torch.no_grad():
        alone = torch.cat([network(packed([text])) for text in texts])
        assert_close(network(packed(texts)), alone, "logits")


@pytest.mark.parametrize("count", [1, 50, 1 << 16, (1 << 16) + 1])  # either side of 16 bits
def test_grouping_by_word_is_a_stable_sort(count):
    words = (count - 1 - np.random.default_rng(0).integers(min(count, 50), size=5000)).astype("i4")
    order, starts = _grouped(torch.from_numpy(words), count)
    assert order.tolist() == sorted(range(len(words)), key=words.__getitem__)
    assert starts.tolist() == np.searchsorted(np.sort(words), np.arange(count)).tolist()


@settings(max_examples=30)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=6))
def test_a_maximum_is_won_by_the_first_token_that_reaches_it(lengths):
    batch = packed([[2] * length for length in lengths])
    values = np.random.default_rng(0).integers(-9, 0, (sum(lengths), 5)).astype(float)
    best, winners = batch.argmax(torch.from_numpy(values))
    texts = np.split(values, batch.starts[1:])
    assert best.tolist() == [text.max(axis=0).tolist() for text in texts]
    assert (winners.numpy() - batch.starts[:, None] == [text.argmax(0) for text in texts]).all()


def test_a_batch_without_any_gradient_gives_zeros():
    tuned, _ = pair(MODELS["CNN"])
    (0 * tuned(packed(AWKWARD)).sum()).backward()
    assert not any(weight.grad.to_dense().any() for weight in tuned.parameters())

"""Long texts: read in pieces by frozen encoders, and at both ends by fine-tuned ones."""

import random

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.encoders.tokens import Pieces, both_ends_of, start_of, token_ids
from gele_ray.encoders.transformer import load_tokenizer
from gele_ray.features.featurizer import Features
from gele_ray.models import Embeddings, FineTuned
from gele_ray.models.embeddings.classifiers import SHARPNESS, PiecesClassifier
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import MultiLabel, SingleLabel
from tests.support import Listed, sweep_here
from tests.tiny import BAD, FILLER, GOOD

pytestmark = pytest.mark.usefixtures("no_timing")

TEXTS = st.lists(st.sampled_from([*FILLER, "good,bad", "好好", "\n", "  "]), max_size=90).map(
    " ".join
)


@given(TEXTS, st.integers(4, 12))
def test_cutting_a_text_first_changes_no_token(tiny_bert, text, limit):
    tokenizer = load_tokenizer(tiny_bert)
    whole = tokenizer(text)["input_ids"]
    assert token_ids(tokenizer, [text], limit) == [whole[:-1][: limit - 1] + whole[-1:]]
    ends = whole if len(whole) <= limit else whole[: limit - 2] + whole[-2:]
    assert token_ids(tokenizer, [text], limit, tail=2) == [ends]


@given(TEXTS, st.integers(1, 20))
def test_the_pieces_are_the_whole_text(text, words):
    pieces = Pieces(words, 1000).of(text)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert max(len(piece.split()) for piece in pieces) <= words


@pytest.mark.parametrize("word", ["film ", "好"])
def test_what_is_passed_on_does_not_grow_beyond_the_limit(word):
    for cut in (start_of, both_ends_of, lambda text, limit: Pieces(10, limit).of(text)):
        assert cut(word * 1000, 100) == cut(word * 100_000, 100)


@pytest.mark.parametrize("task", [SingleLabel(3), MultiLabel(3)])
def test_the_fit_is_a_minimum_of_the_plain_torch_loss(task):
    rng = np.random.default_rng(0)
    texts = [rng.normal(size=(rng.integers(1, 6), 4)).astype(np.float32) for _ in range(60)]
    labels = (
        rng.random((60, 3)) < 0.3
        if not task.classes_compete
        else rng.choice(3, 60, p=[0.6, 0.3, 0.1])
    )
    column = pa.array([text.tolist() for text in texts], pa.large_list(pa.list_(pa.float32(), 4)))
    features = Features.of_table(pa.table({"pieces": column}))
    (model := PiecesClassifier(task, 1.0, "balanced")).fit(TrainingSet(features, labels, task))
    found = {name: torch.tensor(array, requires_grad=True) for name, array in model.arrays.items()}
    weights = found["coefficients"]
    each = [(torch.tensor(text) - found["centre"]) / found["scale"] @ weights for text in texts]
    pooled = [(SHARPNESS * logits).exp().mean(dim=0).log() / SHARPNESS for logits in each]
    logits = torch.stack(pooled) + found["intercepts"]
    loss = task.balanced(labels).loss(logits, torch.tensor(labels)) + weights.square().sum() / 2
    assert torch.autograd.grad(loss / 60, weights)[0].abs().max() < 2e-3
    expected = task.probabilities(logits.detach())
    np.testing.assert_allclose(
        model.probabilities(features.take(np.arange(60)[::-1])), expected[::-1], atol=1e-5
    )


def documents(count, seed, first, last):
    """600 words, with a deciding sentence that starts between those two places."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        words, place = rng.choices(FILLER, k=600), rng.randint(first, last)
        words[place:place] = rng.choices(GOOD if number % 2 else BAD, k=12)
        rows.append((" ".join(words), str(number % 2)))
    return rows


def swept(folder, first, last, **models):
    data = Listed({s: documents(60, s, first, last) for s in ("train", "validation", "test")})
    sweep_here(Study(datasets=[data], models=models, seeds=1, confirm=False), folder)
    results = read_results(folder)
    return (
        results,
        dict(results.scores.filter(split="test")["model", "mean"].rows()),
        data.splits["test"],
    )


def test_a_frozen_encoder_finds_a_sentence_anywhere(tmp_path, tiny_bert):
    whole = Embeddings(tiny_bert, C=30)
    results, scores, test = swept(tmp_path, 300, 600, whole=whole, start=whole.but(max_length=300))
    assert scores["whole"] > 0.9 and scores["start"] < 0.7
    results.export(tmp_path / "model", "whole")
    stored = results.predictions("whole").filter(split="test")["predicted"].to_list()
    assert load_model(tmp_path / "model").predict([text for text, _ in test]) == stored
    with pytest.raises(InputError, match="in pieces"):
        results.export(tmp_path / "onnx", "whole", onnx=True)


def test_a_fine_tuned_one_reads_the_end_and_so_does_its_onnx_export(
    tmp_path, tiny_bert, monkeypatch
):
    ends = FineTuned(tiny_bert, max_length=32, lr=0.01, batch_size=8, max_epochs=8)
    results, scores, test = swept(tmp_path, 597, 600, ends=ends, start=ends.but(tail=0))
    assert scores["ends"] > 0.9 and scores["start"] < 0.7
    results.export(tmp_path / "onnx", "ends", onnx=True)
    monkeypatch.chdir(tmp_path / "onnx")
    code = (tmp_path / "onnx/README.md").read_text().partition("```python")[2].partition("```")[0]
    exec(code, names := {})
    stored = results.predictions("ends").filter(split="test")["predicted"].to_list()
    assert names["predict"]([text for text, _ in test]) == stored

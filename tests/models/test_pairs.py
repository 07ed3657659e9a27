"""The models of pairs, against plain code and on data that only the sides' relation decides."""

import random
import re

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_matrix
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import paired_cosine_distances
from transformers import AutoTokenizer, BertConfig, BertModel

from gele_ray import InputError, Row, Search, Study, load_model, read_results
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.data import labelled_texts
from gele_ray.export.explanation import OMITTED_WORDS, omissions
from gele_ray.features.featurizer import Features
from gele_ray.models import (
    Embeddings,
    FineTuned,
    LinearSvm,
    NaiveBayes,
    NgramSvm,
    TunedEmbeddings,
    ZeroShot,
)
from gele_ray.models.linear.pairs import KNOTS, related_counts
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from gele_ray.sweep.plan_text import describe_plan
from gele_ray.task.inputs import ONE_TEXT, ColumnField, Inputs, TextField
from gele_ray.task.tasks import MultiLabel, SingleLabel
from gele_ray.training import feature_files
from tests.support import TINY, sweep_here
from tests.tiny import BAD, FILLER, GOOD

pytestmark = pytest.mark.xdist_group("embeddings")

PAIR = Inputs((TextField("a"), TextField("b")), is_pair=True)
WORDS = [*GOOD, *BAD, *FILLER]
ODD = [("good", ""), ("", "good"), ("", ""), ("so bad " * 400, "it"), ("\N{SNOWMAN}", "unseen")]


def inclusions(count, seed, words=WORDS):
    """One side has some of the other's words, or none. The words alone say nothing."""
    rng, pairs = random.Random(seed), []
    for number in range(count):
        drawn = rng.sample(words, 6)
        long, short = " ".join(drawn[:4]), " ".join(drawn[1:3] if number % 3 else drawn[4:])
        is_first = number % 3 == 1 or (number % 3 == 0 and rng.random() < 0.5)
        pairs.append((long, short) if is_first else (short, long))
    return pairs, np.arange(count) % 3


def ready(model):
    return model.for_inputs(PAIR).located(None).resolved({})


def features_of(model, pairs):
    return Features.of(model.text_featurizer(), list(map(PAIR.joined, pairs)), CALLERS_CPU)


def trained(model, pairs, labels, task=None, epochs=1):
    train = TrainingSet(features_of(model, pairs), labels, task or SingleLabel(3))
    learner = model.start(train, 1, CALLERS_CPU)
    for epoch in range(epochs):
        for rows in shuffled_batches(len(labels), model.schedule().batch_size, 1, epoch):
            learner.step(rows)
    return learner


def frame(count, seed):
    pairs, labels = inclusions(count, seed)
    return pl.DataFrame(pairs, ["a", "b"], orient="row").with_columns(label=labels)


def test_two_bags_give_their_differences_their_overlap_and_their_likeness():
    sides = np.array([[2.0, 1, 0], [1, 0, 3]])
    found = related_counts(csr_matrix(sides), csr_matrix(sides)).toarray()[0]
    assert found[:9].tolist() == [1, 1, 0, 0, 0, 3, 1, 0, 0]
    cosine = 1 - paired_cosine_distances(sides[:1], sides[1:])[0]
    likeness = found[9:].reshape(3, KNOTS) @ np.linspace(0, 1, KNOTS)
    np.testing.assert_allclose(likeness, [cosine, 2 / 3, 1 / 4])


@pytest.mark.parametrize("model", [LinearSvm(), NaiveBayes(), NgramSvm()], ids=lambda m: m.family)
def test_models_of_words_relate_sides_whose_words_they_have_never_seen(model):
    rng, model = random.Random(0), ready(model)
    old, new = (["".join(rng.choices(own, k=7)) for _ in range(60)] for own in ("abcde", "vwxyz"))
    learner, (pairs, labels) = trained(model, *inclusions(300, 0, old)), inclusions(60, 1, new)
    assert (learner.predict(features_of(model, pairs)) == labels).mean() > 0.95


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "head": "kernel"}, {"max_words": 9}])
def test_a_head_on_vectors_relates_the_sides(tiny_bert, settings):
    model, (pairs, labels) = ready(Embeddings(tiny_bert, **settings)), inclusions(150, 1)
    learner = trained(model, *inclusions(450, 0))
    assert (learner.predict(features_of(model, pairs)) == labels).mean() > 0.75


@pytest.mark.parametrize("several", [False, True], ids=["one label", "several"])
@pytest.mark.parametrize("name", ["NGRAM", "MNB", "layers", "top", "ft"])
def test_a_restored_model_scores_any_pair_as_it_did_in_any_batch(tiny_bert, name, several):
    models = {
        "NGRAM": NgramSvm(),
        "MNB": NaiveBayes(),
        "layers": Embeddings(tiny_bert, layers=2, pooling="both", head="kernel"),
        "top": TunedEmbeddings(tiny_bert),
        "ft": FineTuned(tiny_bert),
    }
    model, (pairs, labels) = ready(models[name]), inclusions(48, 0)
    task = MultiLabel(3) if several else SingleLabel(3)
    learner = trained(model, pairs, np.eye(3, dtype=bool)[labels] if several else labels, task)
    asked = [*pairs[:2], *ODD]
    together = learner.probabilities(features_of(model, asked))
    restored = model.restore(learner.weights(), task, CALLERS_CPU)
    alone = [restored.probabilities(features_of(model, [pair]))[0] for pair in asked]
    assert np.isfinite(together).all()
    np.testing.assert_allclose(alone, together, atol=1e-4)


def test_the_cross_encoder_is_transformers_own_with_its_token_types(tiny_bert, tmp_path):
    (tokenizer := AutoTokenizer.from_pretrained(tiny_bert)).save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = BertConfig(vocab_size=21, num_hidden_layers=1, initializer_range=0.5, **sizes)
    BertModel(config).save_pretrained(tmp_path)
    model = ready(FineTuned(tmp_path, max_length=12))
    learner = trained(model, *inclusions(6, 0))
    pairs = [("good film", "so bad " * 50), ("so bad " * 50, "it"), ("a film", "it was fine")]
    cut = {"truncation": "longest_first", "max_length": 12, "padding": True}
    inputs = tokenizer(*map(list, zip(*pairs, strict=True)), return_tensors="pt", **cut)
    with torch.no_grad():
        expected = learner.network.eval()(**inputs).logits.softmax(dim=1)
    assert inputs["token_type_ids"].any()
    found = learner.probabilities(features_of(model, pairs))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_decoder_is_told_where_the_second_side_begins(tiny_gpt2):
    found = features_of(ready(FineTuned(tiny_gpt2)), [("good film", "bad")]).values("ids")[0]
    words = AutoTokenizer.from_pretrained(tiny_gpt2).convert_ids_to_tokens(found)
    assert words == ["good", "film", "<end>", "bad"]


def test_the_top_layers_start_as_the_frozen_head_and_learn_more(tiny_bert):
    model = ready(TunedEmbeddings(tiny_bert, lr=3e-3, max_epochs=2, C=1e-3))
    train, (pairs, labels) = inclusions(240, 0), inclusions(150, 1)
    new = features_of(model, pairs)
    frozen = trained(ready(Embeddings(tiny_bert, C=model.C)), *train).predict(new)
    start, tuned = (trained(model, *train, epochs=n).probabilities(new) for n in (0, 2))
    assert (start.argmax(axis=1) == frozen).all()
    assert log_loss(labels, start) > 1 and log_loss(labels, tuned) < 0.95


@pytest.mark.parametrize(
    ("pair", "tokens"),
    [(("it", "so " * 30), (3, 9)), (("so " * 30, "it"), (9, 3)), (("so " * 8, "so " * 30), (6, 6))],
)
def test_the_top_layers_cut_the_longer_side_first(tiny_bert, pair, tokens):
    model = ready(TunedEmbeddings(tiny_bert, max_length=12))
    learner = trained(model, *inclusions(6, 0), epochs=0)
    sides = learner.network._cut(learner.reader(features_of(model, [pair]))(0))
    assert tuple(map(len, sides)) == tokens


def shouted(text):
    return text.upper()


def test_a_study_encodes_each_side_once_and_its_export_answers_alike(
    tmp_path, tiny_bert, monkeypatch, no_timing, encoded
):
    monkeypatch.setattr(feature_files, "ENCODED_BYTES", 500)
    train, test, new = frame(300, 0), frame(60, 1), frame(30, 2).drop("label")
    data = labelled_texts(train, test=test, unlabelled=new, pair=["a", "b"])
    models = {
        "vector": Embeddings(tiny_bert),
        "adapted": Row(Embeddings(tiny_bert), adapt="self-training"),
        "top": Row(TunedEmbeddings(tiny_bert, max_epochs=1), space={}),
        "shouted": Row(NgramSvm(), preprocess=shouted),
    }
    study = Study(datasets=[data], models=models, search=Search(trials=0), seeds=1, confirm=False)
    sweep_here(study, tmp_path / "r")
    assert len(encoded) == len(set(encoded)) and set(encoded) >= {*test["a"], *test["b"], *new["a"]}

    results = read_results(tmp_path / "r")
    assert set(results.runs["status"]) == {"done"}
    for name in ("top", "shouted"):
        results.export(tmp_path / name, model=name)
        stored = results.predictions().filter(model=name, split="test").sort("example")
        exported = load_model(tmp_path / name, trust_code=True)
        assert exported.predict(test) == stored["predicted"].to_list()
    explained = exported.explain(("good film so bad", "good film"))
    assert explained.words == ["good", "film", "so", "bad", "‖", "good", "film"]
    assert explained.weights[4] == 0 and all(explained.weights[5:])

    results.export(tmp_path / "careful", model="vector", max_error=40)
    assert 0 <= load_model(tmp_path / "careful").answers([("it", "")])[0].unfamiliar <= 1
    with pytest.raises(InputError, match="vector reads pairs"):
        results.export(tmp_path / "onnx", model="vector", onnx=True)
    assert not (tmp_path / "onnx").exists()


def planned(models, out):
    rows = frame(90, 0).with_columns(amount=pl.int_range(90) / 2)
    data = labelled_texts(rows, pair=["a", "b"], columns=["amount"], label="label")
    schedule = Schedule(Study(datasets=[data], models=models), "plan", Options(out=str(out)))
    return describe_plan(schedule, Forecast(schedule, None))


def test_the_plan_says_which_models_cannot_take_a_field(tmp_path):
    plan = planned({"NGRAM": NgramSvm(), "GELE": TINY}, tmp_path)
    assert "Note on GELE: It cannot take a pair" in plan
    assert "Note on NGRAM, GELE: It reads only the text" in plan
    assert "Emoji" not in plan  # as which the columns' mark might count


def test_the_plan_judges_a_limit_on_length_by_each_side(tmp_path):
    assert "cut off" not in planned({"LSVM": LinearSvm(max_length=4)}, tmp_path)
    assert re.search(r"About (49|5[01])% of", planned({"LSVM": LinearSvm(max_length=3)}, tmp_path))


def test_what_makes_no_sense_for_a_pair_is_refused(tmp_path, tiny_bert):
    with pytest.raises(InputError, match=r"no zero .* the data has pairs"):
        planned({"zero": ZeroShot(tiny_bert)}, tmp_path)
    with pytest.raises(InputError, match="tail is for one text"):
        planned({"ft": FineTuned(tiny_bert, tail=0.5)}, tmp_path)


def test_an_explanation_leaves_out_one_word_or_one_whole_column():
    inputs = Inputs(PAIR.texts, True, (ColumnField("home town", "category"),))
    words, whole, without = omissions(inputs.joined(["a b", "c", "New York"]), inputs)
    assert words == ["a", "b", "‖", "c", "¦", "home town: New York"]
    assert inputs.parts(whole) == (["a b", "c"], ["New York"])
    assert {place: inputs.parts(text) for place, text in without.items()} == {
        0: (["b", "c"], ["New York"]),
        1: (["a", "c"], ["New York"]),
        3: (["a b", ""], ["New York"]),
        5: (["a b", "c"], [""]),
    }
    assert omissions("a ‖ b", ONE_TEXT)[2] == {0: "‖ b", 1: "a b", 2: "a ‖"}
    long = omissions(PAIR.joined(["a " * 900, "b c"]), PAIR)
    assert long[0][-3:] == ["‖", "b", "c"] and len(long[2]) == OMITTED_WORDS

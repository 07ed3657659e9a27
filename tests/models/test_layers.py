"""An encoder's layers, the kernel head and the tuned top layers, against plain code."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from transformers import AutoModel, AutoTokenizer

from gele_ray import InputError, Row, Search, Study, load_model, read_results
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.encoders import engines
from gele_ray.features.featurizer import Features, matrix_column
from gele_ray.models import Blend, Embeddings, TunedEmbeddings
from gele_ray.models.embeddings import kernel
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import MultiLabel, SingleLabel
from tests.support import Listed, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.xdist_group("embeddings")

TEXTS = ["good film", "the camera was so very bad and the film was awful .", "so so so"]


def ready(model):
    return model.located(None).resolved({})


def plain_states(folder, text):
    ids = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        found = AutoModel.from_pretrained(folder)(ids, output_hidden_states=True)
    return [layer[0].numpy() for layer in found.hidden_states]


def trained(model, features, labels, task, hardware=CALLERS_CPU):
    learner = model.start(TrainingSet(features, labels, task), 1, hardware)
    learner.step(np.arange(len(labels)))
    return learner


def as_features(points):
    return Features.of_table(pa.table({"vector": matrix_column(points.astype(np.float32))}))


def rings(rows, seed=0):
    points = np.random.default_rng(seed).normal(size=(rows, 3))
    return points, (np.linalg.norm(points, axis=1) > 1.5).astype(np.int64)


@pytest.mark.parametrize("converts", [True, False])
def test_the_layers_are_transformers_own_on_either_engine(tiny_bert, monkeypatch, converts):
    if not converts:
        monkeypatch.setattr(engines, "MOST_PARAMETERS", 0)
    layers = ready(Embeddings(tiny_bert, layers=2, pooling="both")).featurizer()
    both = layers.joined(ready(TunedEmbeddings(tiny_bert, top_layers=1)).featurizer())
    found = Features.of(both, TEXTS, CALLERS_CPU)
    for row, text in enumerate(TEXTS):
        _, first, second, third = plain_states(tiny_bert, text)
        for column, pool in (("means2", np.mean), ("maxima2", np.max)):
            expected = np.r_[pool(first, axis=0), pool(third, axis=0)]
            np.testing.assert_allclose(found.matrix(column)[row], expected, atol=1e-5)
        np.testing.assert_allclose(found.numbers("states2")(row), second.ravel(), atol=1e-5)


def test_a_long_texts_layers_are_pooled_over_its_pieces(tiny_bert):
    model = Embeddings(tiny_bert, layers=1, pooling="both", max_words=10, piece_words=2)
    found = Features.of(ready(model).featurizer(), ["so bad", "good film the camera"], CALLERS_CPU)
    pieces = [plain_states(tiny_bert, piece)[-1] for piece in ("good film", "the camera")]
    tokens = np.concatenate(pieces)
    np.testing.assert_allclose(found.matrix("means1")[1], tokens.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(found.matrix("maxima1")[1], tokens.max(axis=0), atol=1e-5)


def test_more_layers_than_the_encoder_has_are_all_of_them(tiny_bert):
    assert ready(Embeddings(tiny_bert, layers=4)).layers == 3


def test_the_kernel_head_is_scikit_learns_ridge_on_its_centres(monkeypatch):
    monkeypatch.setattr(kernel, "CENTRES", 12)
    monkeypatch.setattr(kernel, "ROWS_AT_ONCE", 70)
    monkeypatch.setattr(kernel, "JITTER", 1e-5)
    (points, labels), (new, _) = rings(300), rings(50, seed=1)
    learner = trained(Embeddings(head="kernel", C=2), as_features(points), labels, SingleLabel(2))
    centres = learner.weights()["centres"]
    approximation = Nystroem(gamma=kernel.GAMMA, n_components=len(centres)).fit(centres)

    def design(values):
        unit = (values - points.mean(axis=0)) / np.sqrt(points.var(axis=0).sum())
        return np.c_[kernel.LINEAR_WEIGHT * unit, approximation.transform(unit)]

    expected = Ridge(alpha=0.5).fit(design(points), 2 * labels - 1).predict(design(new))
    scores = learner.probabilities(as_features(new)).astype(float)
    log_odds = np.log(scores[:, 1] / scores[:, 0])
    np.testing.assert_allclose(log_odds / log_odds.std(), expected / expected.std(), atol=0.01)


@pytest.mark.parametrize("task", [SingleLabel(2), MultiLabel(2)], ids=["one", "several"])
def test_the_kernel_head_learns_what_is_not_linear_and_knows_how_well(task):
    def noisy(rows, seed):
        points, labels = rings(rows, seed)
        labels ^= np.random.default_rng(seed).random(rows) < 0.1
        return as_features(points), labels if task.classes_compete else np.eye(2, dtype=bool)[
            labels
        ]

    new, truth = noisy(2000, 2)
    scores = trained(Embeddings(head="kernel"), *noisy(600, 1), task).probabilities(new)
    is_right = task.marks(truth)[np.arange(2000), scores.argmax(axis=1)]
    assert is_right.mean() > 0.83
    assert scores.max(axis=1).mean() == pytest.approx(is_right.mean(), abs=0.07)


def test_a_class_weight_multiplies_the_kernel_heads_odds():
    points, labels = rings(100)
    task, features = SingleLabel(2, names=("in", "out")), as_features(points)
    plain, weighted = (
        trained(Embeddings(head="kernel", class_weight=weight), features, labels, task)
        for weight in (None, {"out": 3})
    )
    odds = [task.log_odds(learner.probabilities(features), 1) for learner in (plain, weighted)]
    np.testing.assert_allclose(odds[1] - odds[0], np.log(3), atol=1e-3)


@pytest.mark.parametrize("sizes", [(100, 100), (100, 1), (3, 2), (1,) * 30])
def test_no_centre_is_a_training_texts_vector(sizes):
    labels = np.arange(len(sizes)).repeat(sizes)
    features = as_features(np.random.default_rng(0).normal(size=(len(labels), 200)))
    learner = trained(Embeddings(head="kernel"), features, labels, SingleLabel(len(sizes)))
    assert np.abs(learner.weights()["centres"] @ learner.inputs(features).T).max() < 0.85


@pytest.mark.parametrize("encoder", ["tiny_bert", "tiny_gpt2"])
def test_tuning_starts_as_the_frozen_model_and_steps_as_the_whole_network_would(request, encoder):
    folder, task = request.getfixturevalue(encoder), SingleLabel(2)
    texts, labels = zip(*labelled(24, 0), strict=True)
    model, labels = ready(TunedEmbeddings(folder, top_layers=1, lr=0.01)), np.array(labels, int)
    features = Features.of(model.featurizer(), list(texts), CALLERS_CPU)
    frozen = trained(Embeddings(folder, C=model.C), features, labels, task)
    learner = model.start(TrainingSet(features, labels, task), 1, CALLERS_CPU)
    start = frozen.probabilities(features)
    np.testing.assert_allclose(learner.probabilities(features), start, atol=1e-4)

    for _ in range(2):
        learner.step(np.arange(24))
    whole, tuned = AutoModel.from_pretrained(folder), learner.weights()
    depth = whole.config.num_hidden_layers
    stack = {f"network.0.model.{name}": p for name, p in whole.named_parameters()}
    assert {name for name in tuned if not name.startswith("head.")} == {
        name for name in stack if f".{depth - 1}." in name
    }
    tokenizer, logits = AutoTokenizer.from_pretrained(folder), []
    with torch.no_grad():
        for name in stack.keys() & tuned.keys():
            stack[name].copy_(torch.tensor(tuned[name]))
        for text in texts:
            vector = whole(tokenizer(text, return_tensors="pt")["input_ids"])[0][0].mean(dim=0)
            unit = (vector.numpy() - tuned["head.centre"]) / tuned["head.scale"]
            logits.append(tuned["head.weight"] @ unit + tuned["head.bias"])
    expected = task.probabilities(np.array(logits))
    assert np.abs(expected - start).max() > 0.01
    np.testing.assert_allclose(learner.probabilities(features), expected, atol=1e-4)


def test_tuning_in_bf16_gives_what_float32_does(tiny_bert, monkeypatch):
    monkeypatch.setattr(Hardware, "gains_from_bf16", lambda self, width: self.bf16)
    texts, labels = zip(*labelled(24, 0), strict=True)
    model, exact = ready(TunedEmbeddings(tiny_bert)), Hardware(threads=0, bf16=False)
    features, losses = Features.of(model.featurizer(), list(texts), exact), []
    for hardware in (exact, CALLERS_CPU):
        train = TrainingSet(features, np.array(labels, int), SingleLabel(2))
        learner = model.start(train, 1, hardware)
        losses.append([learner.step(np.arange(24)) for _ in range(3)])
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.01)


def test_one_layer_must_stay_frozen(tiny_bert):
    with pytest.raises(InputError, match=r"top_layers is 3, and .* has 3 layers"):
        ready(TunedEmbeddings(tiny_bert, top_layers=3))


def test_models_on_one_encoder_share_its_pass_in_a_study_and_in_an_export(
    tmp_path, tiny_bert, monkeypatch, no_timing, encoded
):
    monkeypatch.setattr(Blend, "shares", lambda self, fitted: [1 / 3] * 3)
    data = Listed({name: labelled(30, name) for name in ("train", "validation", "test")})
    models = {
        "vector": Embeddings(tiny_bert),
        "layers": Embeddings(tiny_bert, layers=2, head="kernel"),
        "top": Row(TunedEmbeddings(tiny_bert), space={}),
        "Blend": Blend(),
    }
    search = Search(trials=2, halving=True)  # whose stages go model by model
    sweep_here(Study(datasets=[data], models=models, search=search, seeds=1), tmp_path / "r")
    assert sorted(encoded) == sorted({text for rows in data.splits.values() for text, _ in rows})

    results = read_results(tmp_path / "r")
    results.export(tmp_path / "export", model="Blend")
    assert len(list(tmp_path.glob("export/members/*/weights.*"))) == 3
    assert len(list(tmp_path.glob("export/members/*/pretrained"))) == 1
    stored = results.predictions().filter(model="Blend", split="test").sort("example")
    encoded.clear()
    texts = [text for text, _ in data.splits["test"]]
    assert load_model(tmp_path / "export").predict(texts) == stored["predicted"].to_list()
    assert encoded == texts

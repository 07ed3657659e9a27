"""`Embeddings` and `ZeroShot`, against sentence-transformers and scikit-learn."""

import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from gele_ray import InputError, Search, Study
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.encoders.outputs import VECTOR
from gele_ray.encoders.sentence_network import TorchEngine, load_encoder
from gele_ray.features.featurizer import Features
from gele_ray.models import Embeddings, ZeroShot
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.support import Listed, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.xdist_group("embeddings")

TEXTS = ["good film", "", "the camera was so very bad and the film was awful .", "so " * 600]


def ready(model, **defaults):
    return model.located(None).resolved(defaults)


def vectors(model, texts=TEXTS):
    """Those of PyTorch, which the engine for a CPU must give too."""
    own = ready(model).featurizer()
    network = load_encoder(own.pinned.folder)
    found = TorchEngine(network, own.prefix, own.max_length, CALLERS_CPU).encode(texts, [VECTOR])[
        VECTOR
    ]
    in_use = Features.of(own, texts, Hardware(threads=0, bf16=False)).matrix("vector")
    np.testing.assert_allclose(in_use, found, atol=1e-5)
    return found


def test_a_real_encoders_vectors_are_sentence_transformers_own(minilm):
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(minilm, device="cpu").encode(TEXTS)
    np.testing.assert_allclose(vectors(Embeddings(minilm)), theirs, atol=1e-5)


def test_pooling_normalising_and_the_prompt_are_the_models_own(tmp_path, tiny_bert):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    parts = [modules.Transformer(str(tiny_bert), max_seq_length=12), modules.Pooling(16, "cls")]
    parts += [modules.Dense(16, 5), modules.Normalize()]
    prompt = {"prompts": {"classification": "the film "}}
    (theirs := SentenceTransformer(modules=parts, device="cpu", **prompt)).save(str(tmp_path))
    expected = theirs.encode(TEXTS, prompt_name="classification")
    np.testing.assert_allclose(vectors(Embeddings(tmp_path)), expected, atol=1e-5)
    unprompted = vectors(Embeddings(tmp_path, prefix=""))
    np.testing.assert_allclose(unprompted, theirs.encode(TEXTS), atol=1e-5)


@pytest.mark.parametrize("encoder", ["tiny_bert", "tiny_gpt2"])
def test_a_plain_encoder_gets_the_mean_of_its_tokens(request, encoder):
    from transformers import AutoModel, AutoTokenizer

    folder = request.getfixturevalue(encoder)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    found = vectors(Embeddings(folder))
    assert np.isfinite(found).all()
    for row in (0, 2):
        with torch.no_grad():
            states = model(tokenizer(TEXTS[row], return_tensors="pt")["input_ids"])[0]
        np.testing.assert_allclose(found[row], states[0].mean(dim=0), atol=1e-5)


def test_e5_gets_its_prefix(tmp_path, tiny_bert):
    assert (
        ready(Embeddings(shutil.copytree(tiny_bert, tmp_path / "e5-small-v2"))).prefix == "query: "
    )
    assert ready(Embeddings(tiny_bert)).prefix == ""


def test_the_scale_of_the_vectors_does_not_move_the_best_c():
    import pyarrow as pa

    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    points = rng.normal(size=(200, 8)) + np.eye(8)[labels]

    def scores(values):
        column = pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), 8)
        rows = np.arange(200, dtype=np.int32)
        features = Features([pa.table({"vector": column})], 0 * rows, rows)
        learner = Embeddings(C=1).start(
            TrainingSet(features, labels, SingleLabel(3)), 1, CALLERS_CPU
        )
        learner.step(rows)
        return learner.probabilities(features)

    unit = (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).sum())
    expected = LogisticRegression(tol=1e-8).fit(unit, labels).predict_proba(unit)
    for changed in (points / 1000, points * 1000, points + 50):
        np.testing.assert_allclose(scores(changed), expected, atol=2e-3)


@pytest.mark.usefixtures("no_timing")
def test_each_text_is_encoded_once_for_all_rows_and_commands(tmp_path, tiny_bert, encoded):
    data = Listed({name: labelled(30, name) for name in ("train", "validation", "test")})
    models = {"head": Embeddings(tiny_bert), "nearest": ZeroShot(tiny_bert, {0: "bad", 1: "good"})}
    for out in ("first", "second"):
        study = Study(datasets=[data], models=models, search=Search(trials=3), seeds=3)
        assert set(sweep_here(study, tmp_path / out).results.runs["status"]) == {"done"}
    texts = [text for text in encoded if text not in ("bad", "good")]
    assert sorted(texts) == sorted({text for rows in data.splits.values() for text, _ in rows})


def test_zero_shot_takes_the_nearest_description(minilm):
    texts = ["the striker scored twice", "shares fell sharply", "a storm is coming"]
    model = ready(ZeroShot(minilm, {"w": "the weather"}), classes=["stock_market", "w", "football"])
    assert model.descriptions == ("stock market", "the weather", "football")
    features = Features.of(model.featurizer(), texts, CALLERS_CPU)
    wrong = TrainingSet(features, np.array([0, 1, 2]), SingleLabel(3))
    (learner := model.start(wrong, 1, CALLERS_CPU)).step(np.arange(3))
    assert learner.predict(features).tolist() == [2, 0, 1]


def test_zero_shot_asks_what_numbers_mean_and_names_a_misspelt_class(tiny_bert):
    with pytest.raises(InputError, match=r"'1' describes nothing.*labels="):
        ready(ZeroShot(tiny_bert, {0: "bad"}), classes=["0", "1"])
    with pytest.raises(InputError, match="Did you mean 'sport'"):
        ready(ZeroShot(tiny_bert, {"sprot": "games"}), classes=["sport", "news"])


def test_a_models_own_code_is_never_run(tmp_path, tiny_bert):
    folder = shutil.copytree(tiny_bert, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: ...")
    config = json.loads((folder / "config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Own", "AutoModel": "own.Own"}}
    (folder / "config.json").write_text(json.dumps({**config, **own}))
    with pytest.raises(InputError, match="cannot load the encoder"):
        vectors(Embeddings(folder))
    (folder / "modules.json").write_text(json.dumps([{"type": "own.Own", "path": ""}]))
    with pytest.raises(InputError, match="never runs code"):
        vectors(Embeddings(folder))
    assert not (tmp_path / "ran").exists()

"""Golden run ids. If one of these changes, every stored run of that kind is lost to its owner."""

import json

import pytest
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

from gele_ray.data import distant_cue, labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.models import (
    Elmo,
    Embeddings,
    FineTuned,
    Gele,
    LinearSvm,
    NaiveBayes,
    NgramSvm,
    SetFit,
    Transformer,
    Trees,
    TunedEmbeddings,
    ZeroShot,
    contextual_grid,
    from_sklearn,
    from_torch,
    gele_grid,
)
from gele_ray.training.job import Job
from tests.released.custom_models import Bag, Lowering, Mixer
from tests.support import ROOT
from tests.tiny import write_elmo

GOLDEN = json.loads((ROOT / "tests/released/run_ids.json").read_text())
DISTILBERT = '{"model_type": "distilbert", "dim": 768, "n_layers": 6}'


def every_row(folder):
    """Pretrained files count by their content, so these hold fixed bytes in place of weights."""
    (bert := folder / "bert").mkdir()
    for name, text in {
        "config.json": DISTILBERT,
        "vocab.txt": "a",
        "model.safetensors": "b",
    }.items():
        (bert / name).write_text(text)
    (folder / "vectors.txt").write_text("a 0.5 0.25\nb 1 2\n")
    encoders = {"ELMo": Elmo(weights=write_elmo(folder)), "DBERT": Transformer(encoder=bert)}
    return {
        **gele_grid(),
        "CNN-CNN-C": Gele(encoder1="cnn", mode="concat"),
        "vectors": Gele(vectors=folder / "vectors.txt"),
        "bf16": Gele(precision="bf16"),
        "custom Encoder1": Gele(encoder1=Mixer),
        **contextual_grid(encoders),
        "DBERT, one layer": Transformer(encoder=bert, layers=1),
        "MNB": NaiveBayes(),
        "LSVM": LinearSvm(),
        "LSVM, balanced": LinearSvm(class_weight="balanced"),
        "NGRAM": NgramSvm(),
        "embeddings": Embeddings(bert),
        "layers": Embeddings(bert, layers=4, head="kernel"),
        "tuned embeddings": TunedEmbeddings(bert),
        "trees": Trees(),
        "zero-shot": ZeroShot(bert),
        "fine-tuned": FineTuned(bert),
        "LoRA": FineTuned(bert, lora=8),
        "top layers": FineTuned(bert, top_layers=3),
        "SetFit": SetFit(bert),
        "torch": from_torch(Bag),
        "torch, changed": from_torch(Bag, width=8, lr=0.01),
        "torch, with a revision": from_torch(Bag, revision="2"),
        "estimator": from_sklearn(SGDClassifier(alpha=0.01)),
        "pipeline": from_sklearn(make_pipeline(Lowering(), SGDClassifier())),
    }


def ids(model, dataset, metric="accuracy"):
    splits = load_corpus(dataset, None, None, None).splits
    searched = {name: splits[name] for name in ("train", "validation")}
    model = model.located(None).resolved({})
    return [
        Job(model=model, stage="search", seed=0, metric=metric, splits=searched).run_id,
        Job(model=model, stage="final", seed=1, metric=metric, splits=splits).run_id,
    ]


def every_split():
    rows = [
        {"text": f"text {i % 290}", "label": "abc"[i % 290 % 3], "author": i // 4}
        for i in range(300)
    ]
    return {
        "stratified": (labelled_texts(rows), "accuracy"),
        "grouped": (labelled_texts(rows, group="author"), "accuracy"),
        "macro-F1": (labelled_texts(rows), "macro_f1"),
        "one class's F1": (labelled_texts(rows), "f1:b"),
    }


def test_every_familys_ids(tmp_path):
    found = {name: ids(model, distant_cue(16)) for name, model in every_row(tmp_path).items()}
    assert found == GOLDEN["models"]


@pytest.mark.parametrize("name", every_split())
def test_the_ids_on_splits_that_we_make(name):
    assert ids(LinearSvm(), *every_split()[name]) == GOLDEN["splits"][name]

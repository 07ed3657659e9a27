"""A worker's encoder on ONNX Runtime, against sentence-transformers."""

from dataclasses import replace

import numpy as np
import pytest

from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models import Embeddings
from gele_ray.models.embeddings import onnx_conversion, vectors
from gele_ray.models.embeddings.vectors import vectors_of
from tests.support import python
from tests.tiny import labelled

pytestmark = pytest.mark.xdist_group("embeddings")

WORKER = Hardware(threads=1)
TEXTS = ["", "so " * 600, "Ünïcode  and\ttabs!", *(text for text, _ in labelled(150, 0))]


def encoded(model, texts, hardware=WORKER):
    featurizer = model.located(None).resolved({}).featurizer()
    return vectors_of(Features.of(featurizer, texts, hardware))


def test_the_vectors_are_sentence_transformers_own_in_any_batch(minilm, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setattr(vectors, "encode", None)  # the path through torch
    found = encoded(model := Embeddings(minilm, prefix="query: "), TEXTS)
    expected = SentenceTransformer(minilm, device="cpu").encode(TEXTS, prompt="query: ")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(encoded(model, TEXTS[5:6]), found[5:6], atol=1e-6)


@pytest.mark.parametrize("fault", ["does not convert", "converts wrongly"])
def test_an_encoder_that_does_not_convert_stays_on_torch(tiny_bert, monkeypatch, fault):
    parts = onnx_conversion._parts

    def faulty(encoder, max_length):
        if fault == "does not convert":
            raise RuntimeError(fault)
        return parts(encoder, 5)

    monkeypatch.setattr(onnx_conversion, "_parts", faulty)
    expected = encoded(Embeddings(tiny_bert), TEXTS, CALLERS_CPU)
    np.testing.assert_allclose(encoded(Embeddings(tiny_bert), TEXTS), expected, atol=1e-5)


def test_importing_the_package_turns_onnx_runtimes_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    done = python("-c", "import gele_ray, os; print(os.environ['ORT_DISABLE_TELEMETRY'])")
    assert done.stdout == "1\n"


def test_an_export_that_claims_another_encoders_key_stays_out_of_the_cache(
    tiny_bert, private_cache
):
    honest = Embeddings(tiny_bert).located(None).resolved({}).featurizer()
    claimed = replace(honest.pinned, key="0" * 24, home=str(honest.pinned.folder))
    replace(honest, pinned=claimed).compute(["so good"], Hardware())
    assert not list(private_cache.rglob("onnx.arrow"))
    replace(honest, pinned=replace(claimed, key=honest.pinned.key)).compute(["so good"], Hardware())
    assert list(private_cache.rglob("onnx.arrow"))

"""A worker's encoder on ONNX Runtime, against sentence-transformers."""

import inspect
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

from gele_ray.common import cache
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models import Embeddings
from gele_ray.models.embeddings import onnx_conversion, onnx_encoder, vectors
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


@pytest.fixture
def tries(monkeypatch):
    """The conversions that were tried. Each raises the error that is put in `tries.error`."""
    tries = SimpleNamespace(count=0, error=RuntimeError("no such operator"))

    def failing(encoder, max_length):
        tries.count += 1
        raise tries.error

    monkeypatch.setattr(onnx_conversion, "_parts", failing)
    return tries


def in_a_new_process(model):
    with patch.object(vectors, "onnx_encoder", inspect.unwrap(vectors.onnx_encoder)):
        return encoded(model, TEXTS[2:4])


def wrapped(error):
    (outer := RuntimeError("the export failed")).__cause__ = error
    return outer


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        wrapped(MemoryError()),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        RuntimeError("Exception during initialization: std::bad_alloc"),
        RuntimeError("can't start new thread"),
        OSError(28, "No space left on device"),
        wrapped(ModuleNotFoundError("onnx")),
    ],
    ids=repr,
)
def test_a_failure_of_the_machine_is_not_held_against_the_encoder(tiny_bert, tries, error):
    tries.error = error
    found = [in_a_new_process(Embeddings(tiny_bert)) for _ in range(2)]
    assert tries.count == 2
    expected = encoded(Embeddings(tiny_bert), TEXTS[2:4], CALLERS_CPU)
    np.testing.assert_allclose(found[0], expected, atol=1e-5)


def test_that_an_encoder_does_not_convert_holds_until_a_library_changes(
    tiny_bert, tries, monkeypatch
):
    for _ in range(2):
        in_a_new_process(Embeddings(tiny_bert))
    assert tries.count == 1
    monkeypatch.setattr(onnx_encoder, "_LIBRARIES", ("torch",))
    in_a_new_process(Embeddings(tiny_bert))
    assert tries.count == 2


def test_a_failure_that_an_earlier_release_cached_is_tried_again(tiny_bert):
    key = Embeddings(tiny_bert).located(None).resolved({}).featurizer().key()
    cache.write_table(name := f"features/{key}/onnx.arrow", pa.table({"graph": []}))
    in_a_new_process(Embeddings(tiny_bert))
    assert len(cache.read_table(name)) == 1


def test_a_blend_does_not_try_a_failed_conversion_for_every_batch(tiny_bert, tries):
    tries.error = MemoryError()
    models = [Embeddings(tiny_bert, max_length=n).located(None).resolved({}) for n in (8, 9)]
    held = [model.featurizer().load(WORKER) for model in models]
    for model in models * 2:
        encoded(model, TEXTS[2:4])
    assert tries.count == len(held)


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

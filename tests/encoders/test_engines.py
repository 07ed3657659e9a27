"""The engines against sentence-transformers, and which of them runs where."""

import inspect
import pickle
import shutil
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pyarrow as pa
import pytest
from onnxruntime import InferenceSession
from scipy.spatial.distance import cosine

from gele_ray import Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.common import cache, hardware
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.encoders import engines, runtimes, sentences
from gele_ray.encoders.engines import OnnxEngine
from gele_ray.encoders.outputs import VECTOR, Output
from gele_ray.encoders.sentence_network import TorchEngine, load_encoder
from gele_ray.export.predictor import Predictor
from gele_ray.features.featurizer import Features
from gele_ray.inference.export import Export
from gele_ray.models import Embeddings
from gele_ray.sweep.serial import limited_threads
from tests.support import Listed, python, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.xdist_group("embeddings")

WORKER = Hardware(threads=1, bf16=False)
TEXTS = ["", "so " * 600, "Ünïcode  and\ttabs!", *(text for text, _ in labelled(150, 0))]


def encoded(model, texts, on=WORKER):
    featurizer = model.located(None).resolved({}).featurizer()
    return Features.of(featurizer, texts, on).matrix("vector")


def on_torch(model, texts):
    model = model.located(None).resolved({})
    network = load_encoder(model.pinned.folder)
    engine = TorchEngine(network, model.prefix, model.max_length, CALLERS_CPU)
    return engine.encode(texts, [VECTOR])[VECTOR]


def test_the_vectors_are_sentence_transformers_own_in_any_batch(minilm, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setattr(TorchEngine, "encode", None)
    found = encoded(model := Embeddings(minilm, prefix="query: "), TEXTS)
    expected = SentenceTransformer(minilm, device="cpu").encode(TEXTS, prompt="query: ")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(encoded(model, TEXTS[5:6]), found[5:6], atol=1e-6)


@pytest.mark.parametrize("fault", ["does not convert", "converts wrongly"])
def test_an_encoder_that_does_not_convert_stays_on_torch(tiny_bert, monkeypatch, fault):
    parts = engines._traced

    def faulty(encoder, max_length, probed):
        if fault == "does not convert":
            raise RuntimeError(fault)
        return parts(encoder, 5, probed)

    monkeypatch.setattr(engines, "_traced", faulty)
    expected = on_torch(Embeddings(tiny_bert), TEXTS)
    np.testing.assert_allclose(encoded(Embeddings(tiny_bert), TEXTS), expected, atol=1e-5)


@pytest.fixture
def tries(monkeypatch):
    """The conversions that were tried. Each raises the error that is put in `tries.error`."""
    tries = SimpleNamespace(count=0, error=RuntimeError("no such operator"))

    def failing(*_):
        tries.count += 1
        raise tries.error

    monkeypatch.setattr(engines, "_traced", failing)
    return tries


def in_a_new_process(model):
    with patch.object(sentences, "engine_for", inspect.unwrap(sentences.engine_for)):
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
    expected = on_torch(Embeddings(tiny_bert), TEXTS[2:4])
    np.testing.assert_allclose(found[0], expected, atol=1e-5)


def test_that_an_encoder_does_not_convert_holds_until_a_library_changes(
    tiny_bert, tries, monkeypatch
):
    for _ in range(2):
        in_a_new_process(Embeddings(tiny_bert))
    assert tries.count == 1
    monkeypatch.setattr(engines, "_LIBRARIES", ("torch",))
    in_a_new_process(Embeddings(tiny_bert))
    assert tries.count == 2


def test_a_failure_that_an_earlier_release_cached_is_tried_again(tiny_bert):
    key = Embeddings(tiny_bert).located(None).resolved({}).featurizer().key()
    cache.write_table(name := f"engines/{key}.arrow", pa.table({"graph": []}))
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
    assert not list(private_cache.glob("engines/*.arrow"))
    replace(honest, pinned=replace(claimed, key=honest.pinned.key)).compute(["so good"], Hardware())
    assert list(private_cache.glob("engines/*.arrow"))


@pytest.mark.parametrize("converts", [True, False])
def test_the_report_times_the_engine_that_predicts_and_serves(
    tiny_bert, tmp_path, monkeypatch, converts
):
    used, predicting, scores_of = [], [], Predictor._answers
    for engine in (OnnxEngine, TorchEngine):

        def noting(self, texts, outputs, encode=engine.encode):
            used.append(type(self))
            return encode(self, texts, outputs)

        monkeypatch.setattr(engine, "encode", noting)

    def answering(self, texts):
        used.clear()
        found = scores_of(self, texts)
        predicting.extend(used)
        return found

    def engines_since():
        found = set(predicting)
        predicting.clear()
        return found

    monkeypatch.setattr(Predictor, "_answers", answering)
    monkeypatch.setattr(cache, "REHASH_BELOW_BYTES", 0)  # as for a real encoder's weights
    if not converts:
        monkeypatch.setattr(engines, "MOST_PARAMETERS", 0)
    expected = {OnnxEngine if converts else TorchEngine}

    data = Listed({name: labelled(30, name) for name in ("train", "validation", "test")})
    sweep_here(Study(datasets=[data], models={"m": Embeddings(tiny_bert)}, seeds=1), tmp_path / "r")
    assert engines_since() == expected  # only the timing predicts from raw text
    read_results(tmp_path / "r").export(folder := tmp_path / "export")
    (tmp_path / "in.txt").write_text("so good\nso bad\n")
    command = ["predict", str(folder), str(tmp_path / "in.txt"), f"--out={tmp_path / 'out.csv'}"]
    for cached in (tmp_path / "no cache", cache.root()):
        monkeypatch.setenv("GELE_RAY_CACHE", str(cached))
        assert main(command) == 0 and engines_since() == expected
    assert not (tmp_path / "no cache").exists()
    answers = load_model(folder).answers(TEXTS)
    assert engines_since() == expected
    as_a_replica = Predictor.of(Export.open(folder, trust_code=False), Hardware(threads=2))
    assert as_a_replica.predict(TEXTS) == [answer.predicted for answer in answers]
    assert engines_since() == expected
    assert pickle.loads(pickle.dumps(load_model(folder))).answers(TEXTS) == answers


def test_a_caller_reads_a_workers_conversion_and_needs_no_torch_for_it(tiny_bert):
    featurizer = Embeddings(tiny_bert).located(None).resolved({}).featurizer()
    featurizer.load(WORKER)
    script = (
        "import pickle, sys\nfrom gele_ray.common.hardware import CALLERS_CPU\n"
        "pickle.loads(bytes.fromhex(sys.argv[1])).compute(['so good'], CALLERS_CPU)\n"
        "print('torch' in sys.modules)"
    )
    assert python("-c", script, pickle.dumps(featurizer).hex()).stdout == "False\n"


def test_a_caller_does_without_a_cache_that_cannot_be_read(tiny_bert, tmp_path, monkeypatch):
    featurizer = Embeddings(tiny_bert).located(None).resolved({}).featurizer()
    home = shutil.copytree(featurizer.pinned.folder, tmp_path / "export")
    (tmp_path / "a file").touch()
    monkeypatch.setenv("GELE_RAY_CACHE", str(tmp_path / "a file"))
    exported = replace(featurizer, pinned=replace(featurizer.pinned, home=str(home)))
    assert isinstance(exported.engine(CALLERS_CPU), OnnxEngine)


@pytest.mark.parametrize("wide", [16, 17])
def test_a_callers_engine_keeps_to_the_threads_of_its_process(tiny_bert, monkeypatch, wide):
    monkeypatch.setattr(engines, "WIDE", wide)
    featurizer = Embeddings(tiny_bert).located(None).resolved({}).featurizer()
    with limited_threads(3), patch("onnxruntime.InferenceSession", wraps=InferenceSession) as made:
        pool = featurizer.engine(CALLERS_CPU).pool
    threads = made.call_args.args[1].intra_op_num_threads, pool._max_workers if pool else 1
    assert threads == ((3, 1) if wide == 16 else (1, 3))


@pytest.fixture
def with_bf16(monkeypatch):
    """OpenVINO emulates the instructions on a CPU that has AVX-512 without them."""
    if "avx512bw" not in hardware._of_the_cpu("flags"):
        pytest.skip("needs a CPU with AVX-512")
    monkeypatch.setattr(Hardware, "gains_from_bf16", lambda self, width: self.bf16)


@pytest.mark.usefixtures("with_bf16")
def test_bf16_only_rounds_every_output_of_a_real_encoder(minilm):
    featurizer = Embeddings(minilm).located(None).resolved({}).featurizer()
    outputs = [VECTOR, Output("means", 4), Output("maxima", 4), Output("states", 4)]
    texts = ["My card has not arrived.", "Why?"]
    exact, halved = (featurizer.engine(on).encode(texts, outputs) for on in (WORKER, Hardware()))
    for output in outputs:
        for one, other in zip(exact[output], halved[output], strict=True):
            assert 1e-7 < cosine(one.ravel().astype(float), other.ravel().astype(float)) < 1e-4


@pytest.mark.usefixtures("with_bf16")
@pytest.mark.parametrize("fault", ["changes the vectors", "fails"])
def test_an_encoder_that_bf16_does_not_suit_stays_in_float32(tiny_bert, monkeypatch, fault):
    if fault == "fails":
        monkeypatch.setattr(runtimes, "_openvino", Mock(side_effect=ImportError))
    else:
        monkeypatch.setattr(engines, "BF16_TOLERANCE", 1e-5)
    found = encoded(Embeddings(tiny_bert), TEXTS, Hardware())
    np.testing.assert_allclose(found, on_torch(Embeddings(tiny_bert), TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "width", "gains"),
    [
        ("avx512f avx512_bf16", 384, True),
        ("avx512f avx512_vnni", 384, False),
        ("avx512_bf16", 16, False),
    ],
)
def test_the_cpu_and_the_width_choose_the_precision(monkeypatch, flags, width, gains):
    monkeypatch.setattr(hardware, "_of_the_cpu", lambda _: flags)
    assert Hardware().gains_from_bf16(width) == gains


def test_openvino_is_imported_without_its_telemetry():
    if not find_spec("openvino"):
        pytest.skip("OpenVINO is installed only on Linux for x86")
    script = (
        "import sys; from gele_ray.encoders.runtimes import _openvino\n_openvino()\n"
        "print([name for name in sys.modules if name.startswith('openvino_telemetry')])"
    )
    assert python("-c", script).stdout == "[]\n"

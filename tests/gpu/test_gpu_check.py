"""`benchmarks.gpu_check` on the CPU, with only the packages that a stock CUDA image has."""

import os
import re
import subprocess
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from packaging.utils import canonicalize_name

from benchmarks import families, gpu_check, gpu_measures
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.encoders.sentence_network import new_encoder
from gele_ray.models import Transformer
from gele_ray.models.contract import FAMILIES
from tests.support import ROOT

# Those of our environment that such an image has too. All others are hidden.
IN_THE_IMAGE = """
    accelerate aiohappyeyeballs aiohttp aiosignal annotated-doc anyio attrs build certifi
    charset-normalizer click cloudpickle contourpy cycler execnet filelock flatbuffers fonttools
    formulaic frozenlist fsspec grpcio h11 h5py hf-xet httpcore httpx huggingface-hub hypothesis
    idna iniconfig interface-meta jinja2 joblib kiwisolver markdown-it-py markupsafe matplotlib
    mdurl ml-dtypes mpmath msgpack multidict mypy-extensions narwhals networkx numpy onnx onnx-ir
    onnxruntime onnxscript packaging pandas pathspec patsy peft pillow pip pluggy prometheus-client
    propcache protobuf psutil pyarrow pygments pyparsing pyproject-hooks pytest pytest-xdist
    python-dateutil pyyaml regex requests rich safetensors scikit-learn scipy sentence-transformers
    sentencepiece setuptools shellingham six sortedcontainers statsmodels sympy threadpoolctl
    tokenizers torch tqdm transformers triton typer typing-extensions urllib3 uvloop werkzeug wrapt
    xxhash yarl
"""
HUB_CLIENT = "httpcore2 httpx2 truststore"  # our huggingface-hub's; the image's takes httpx
TITLES = gpu_check.MODELS.split(",")


def checked_on_the_image(folder, *flags):
    """Runs the check in an environment with links to those packages alone, and no network."""
    kept = {*IN_THE_IMAGE.split(), *HUB_CLIENT.split()}
    venv.create(folder, symlinks=True)
    (site,), ours = folder.glob("lib/*/site-packages"), Path(sysconfig.get_path("purelib"))
    for about in ours.glob("*.dist-info"):
        name = canonicalize_name(about.name.partition("-")[0])
        if name in kept or name.startswith(("nvidia", "cuda")):  # which torch may need
            files = (about / "RECORD").read_text().splitlines()
            for top in {re.split("[/,]", file)[0] for file in files} - {"..", "__pycache__"}:
                if not (site / top).is_symlink():
                    (site / top).symlink_to(ours / top)
    assert not any((site / name).exists() for name in ("ray", "nltk", "xopen", "pydantic"))
    (site / "sitecustomize.py").write_text("import socket\nsocket.socket.connect = None\n")
    return subprocess.run(
        [folder / "bin/python", "-E", "-m", "benchmarks.gpu_check", *flags],
        cwd=ROOT,
        env={**os.environ, "HF_HOME": str(folder / "no weights")},
        capture_output=True,
        text=True,
    )


def test_every_model_is_timed_with_only_the_images_packages(tmp_path):
    done = checked_on_the_image(tmp_path, "--device", "cpu")
    assert done.returncode == 0, done.stdout + done.stderr
    for title, line in zip(TITLES, done.stdout.splitlines()[1:-1], strict=True):
        assert re.fullmatch(rf"{title} +ok +\w+ [\d,]+ texts/s; .*off the CPU by \S+", line)


def test_the_models_cover_every_family_that_uses_a_gpu(tmp_path):
    names = {title.partition(":")[0] for title in TITLES}
    covered = {families.named(name, tmp_path, full_width=False).family for name in names}
    ours = {name for name, kind in FAMILIES.items() if kind.__module__.startswith("gele_ray")}
    on_the_cpu = {"linear_svm", "naive_bayes", "ngram_svm", "ngram_svm_symbols", "sklearn", "trees"}
    assert ours - covered == on_the_cpu | {"function"}  # all of whose GPU code is the user's


def test_a_model_that_lacks_a_package_fails_and_the_others_are_still_tried(monkeypatch, capsys):
    def measure(workers, case, seconds):
        if case.name == "ELMo":
            raise ModuleNotFoundError("No module named 'h5py'")
        return [gpu_measures.Measures(disagreement=0)]

    monkeypatch.setattr(gpu_check.Workers, "measure", measure)
    assert gpu_check.check(list(map(gpu_measures.Case.named, ["ELMo", "CNN"])), None, 600) == 1
    assert re.match(r"ELMo +FAILED .*h5py'\nCNN +ok", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("flags", "said"),
    [([], "finds no GPU"), (["--device", "cpu", "--minutes", "0"], "SKIPPED  the time is up")],
)
def test_measuring_nothing_is_a_failure(monkeypatch, capsys, flags, said):
    monkeypatch.setattr("sys.argv", ["gpu_check", *flags])
    monkeypatch.setattr(gpu_check, "os", SimpleNamespace(environ={}))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit) as ended:
        gpu_check.main()
    assert ended.value.code and said in f"{ended.value.code} {capsys.readouterr().out}"


@pytest.mark.parametrize("fault", [0.5, np.nan])
def test_a_device_that_gives_other_numbers_fails_the_check(tmp_path, monkeypatch, fault):
    factors, first_losses = iter([1, fault]), families.first_losses
    monkeypatch.setattr(
        families, "first_losses", lambda *given: first_losses(*given) * next(factors)
    )
    case, model = gpu_measures.Case.named("CNN"), families.named("CNN", tmp_path, full_width=False)
    off = gpu_measures.disagreement(case, families.ready(model), CALLERS_CPU)
    workers = SimpleNamespace(measure=lambda *_: [gpu_measures.Measures(off)])
    assert gpu_check.outcome(case, workers, seconds=1)[0] == "FAILED"


def test_a_sentence_encoder_loads_without_the_keyword_that_6_0_lacks(tiny_bert, monkeypatch):
    from sentence_transformers import SentenceTransformer

    load, given = SentenceTransformer.__init__, {}

    def noting(encoder, *arguments, **keywords):
        given.update(keywords)
        load(encoder, *arguments, **keywords)

    monkeypatch.setattr(SentenceTransformer, "__init__", noting)
    encoder = new_encoder(tiny_bert)
    assert "use_kernels" not in given and not encoder.use_kernels
    assert given["model_kwargs"]["use_kernels"] is False  # or code would come from the Hub


@pytest.mark.filterwarnings("error")
def test_recomputing_is_switched_by_the_names_that_transformers_5_17_has(tiny_bert):
    encoder = families.ready(Transformer(encoder=tiny_bert)).states().new_encoder()
    model = encoder.model
    names = ["supports_gradient_checkpointing"]
    names += ["gradient_checkpointing_enable", "gradient_checkpointing_disable"]
    vars(encoder)["model"] = SimpleNamespace(**{name: getattr(model, name) for name in names})
    for enabled in (True, False):
        encoder.checkpoint_activations(enabled)
        assert any(getattr(m, "gradient_checkpointing", False) for m in model.modules()) == enabled

import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may reach a cloud, or the cluster and folders of whoever runs the tests.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing", AWS_SECRET_ACCESS_KEY="testing", AWS_EC2_METADATA_DISABLED="true"
)
for variable in ("RAY_ADDRESS", "GELE_RAY_DATA", "GELE_RAY_RESULTS"):
    os.environ.pop(variable, None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
if not (HAS_GPU := Path("/dev/nvidiactl").exists()):
    os.environ["GELE_RAY_LOGICAL_GPUS"] = "1"


# With torch and transformers loaded, a full collection of garbage takes a second.
gc.set_threshold(50_000, 20, 10)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time, and parallel workers must agree on every test's name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("GELE_RAY_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def denormals_kept():
    """A test that starts a learner sets the process up as a worker, which Hypothesis refuses."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture
def no_timing(monkeypatch):
    """Leaves out the timing of predictions, which starts from raw text and so passes the cache."""
    monkeypatch.setattr("gele_ray.sweep.driver.measure_speeds", lambda *_: False)


@pytest.fixture
def encoded(monkeypatch):
    """Every text that a sentence encoder is given, in order."""
    from gele_ray.encoders.sentences import SentenceVectors

    seen, compute = [], SentenceVectors.compute

    def noting(self, texts, hardware):
        seen.extend(texts)
        return compute(self, texts, hardware)

    monkeypatch.setattr(SentenceVectors, "compute", noting)
    return seen


@pytest.fixture
def no_figures(monkeypatch):
    """Leaves out the rendering of figures, which takes most of a report's time."""
    monkeypatch.setattr("gele_ray.report.canvas.render", lambda figure, form: b"figure")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from tests.tiny import write_bert

    return write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    from tests.tiny import write_gpt2

    return write_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="session")
def minilm():
    """The smallest real sentence encoder, by its name on the Hub."""
    from gele_ray import InputError
    from gele_ray.models import Embeddings

    try:
        for download in Embeddings().source().downloads(None):
            download.fetch()
    except InputError as error:
        pytest.skip(f"needs the Hugging Face Hub: {error}")
    return Embeddings().encoder


@pytest.fixture(scope="session")
def tiny_elmo(tmp_path_factory):
    from tests.tiny import write_elmo

    return write_elmo(tmp_path_factory.mktemp("elmo"))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("GELE_RAY_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set GELE_RAY_TEST_DATA")
    return Path(folder).absolute()

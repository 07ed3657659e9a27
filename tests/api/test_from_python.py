"""The Python API on a real Ray."""

import json

import pytest

from tests.support import python

pytestmark = pytest.mark.xdist_group("ray")

SCRIPT = """
import ray  # first, as a user's script may
import io, contextlib, json, sys
import psutil, torch
from gele_ray import InputError, Study, read_results, run_study
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes, from_torch
from beside import Bag

class Looks(Bag):
    def __init__(self, words, classes):
        super().__init__(words, classes)
        raylet = psutil.Process().parent()
        if raylet.name() != "raylet":  # the driver builds it too, to time its predictions
            return
        driver = raylet.parent()
        sockets = [s for p in [driver, *driver.children(True)] for s in p.net_connections("inet")]
        with open(SEEN, "w") as file:
            json.dump([s.laddr.ip for s in sockets if s.status == "LISTEN"], file)

SEEN = sys.argv[1]
rows = [{"text": f"{'good' if i % 2 else 'bad'} text {i}", "label": i % 2} for i in range(80)]
models = {"MNB": NaiveBayes(), "mine": from_torch(Looks, max_epochs=1)}
study = Study(datasets=[labelled_texts(rows)], models=models, seeds=3)
os.remove("beside.py")  # the workers must get the code from the job
with contextlib.redirect_stderr(io.StringIO()) as notebook:
    results = run_study(study, name="api", executor="ray")
assert "Ray dashboard: http://127.0.0.1" in notebook.getvalue() and not ray.is_initialized()
assert results.runs["status"].to_list() == ["done"] * 7, results.runs["cause"].to_list()
assert results.scores.filter(model="MNB", split="test").row(0)[3:] == (1, 0, 3)
assert results.verdicts["model"].to_list() == ["mine"] and len(results.epochs("mine")) == 3
assert read_results().predictions().equals(results.predictions()) and "MNB" in str(results)
try:
    run_study(study, models="MBN")
except InputError as error:
    print(error)
"""
BESIDE = """
from torch import nn
class Bag(nn.Module):
    def __init__(self, words, classes):
        super().__init__()
        self.bag = nn.EmbeddingBag(words, classes, padding_idx=0)
    def forward(self, ids):
        return self.bag(ids)
"""


def test_the_python_api_stays_on_loopback_though_ray_was_imported_first(tmp_path):
    (tmp_path / "script.py").write_text("import os" + SCRIPT)
    (tmp_path / "beside.py").write_text(BESIDE)
    done = python("script.py", tmp_path / "seen.json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Did you mean 'MNB'?" in done.stdout
    listening = json.loads((tmp_path / "seen.json").read_text())
    assert len(listening) > 10 and {ip.removeprefix("::ffff:") for ip in listening} <= {
        "127.0.0.1",
        "::1",
    }
    assert (tmp_path / "results/studies/api/report.html").exists()

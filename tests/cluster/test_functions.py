import numpy as np
import polars as pl
import pytest

from gele_ray import read_results, training_run
from gele_ray.data import distant_cue
from tests.models.functions import train
from tests.support import python

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("ray")]

STUDY = """
import os
import signal

from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.models import from_function
from tests.models.functions import load, train


def noted(run, hidden=8):
    with open(os.environ["CALLS"], "a") as file:
        file.write(f"{run.seed} ")
    if run.seed == 2 and os.environ.get("IS_KILLED"):
        os.kill(os.getpid(), signal.SIGKILL)
    return train(run, hidden=hidden)


def crashing(run):
    return 1 / 0


models = {"f": from_function(noted, load), "crash": from_function(crashing)}
study = Study(datasets=[distant_cue(80)], models=models, seeds=3, confirm=False)
"""


def test_a_killed_study_goes_on_on_ray_and_gives_what_direct_calls_give(tmp_path):
    (tmp_path / "mine.py").write_text(STUDY)
    sweep, calls = ["-m", "gele_ray.sweep", "mine.py", "--executor"], tmp_path / "calls"
    killed = python(*sweep, "serial", "--models", "f", cwd=tmp_path, CALLS=calls, IS_KILLED="1")
    assert (killed.returncode, calls.read_text()) == (-9, "1 2 ")
    resumed = python(*sweep, "ray", cwd=tmp_path, CALLS=calls)
    assert sorted(calls.read_text().split()) == ["1", "2", "2", "3"]
    assert resumed.returncode == 1 and "Ray dashboard" in resumed.stderr
    assert "division by zero (mine.py, line 20, in crashing)" in resumed.stderr

    texts = distant_cue(80).read(None, [])["test"]["text"].to_pylist()
    runs = read_results(tmp_path / "results").runs.filter(model="f")
    assert runs["seed"].to_list() == [1, 2, 3]
    for seed, path in runs["seed", "path"].rows():
        stored = pl.read_parquet(tmp_path / "results" / path / "predictions.parquet")
        direct = train(training_run(distant_cue(80), seed))(texts).softmax(1).detach().numpy()
        np.testing.assert_allclose(
            stored.filter(split="test")["scores"].to_list(), direct, atol=1e-6
        )

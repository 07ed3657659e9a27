"""Exports to serve and to predict with, and what it means for two sets of answers to be equal."""

import json
import urllib.error
import urllib.request

import polars as pl
import pytest

from gele_ray import Study, load_model
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.export.predictor import Answer
from gele_ray.models import Blend, Embeddings, NaiveBayes
from tests.support import sweep_here
from tests.tiny import reviews

TEXTS = [*reviews(60, "new")["text"], "", "zebra 天気 quartz", "=1+1\ntwo lines"]


def exported(folder, data, models, flags=None):
    """Trains the models, and returns each one's export by its name."""
    flags, homes = flags or {}, {name: folder / f"export-{n}" for n, name in enumerate(models)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        patch.setattr("gele_ray.sweep.driver.measure_speeds", lambda *_: False)
        study = Study(datasets=[labelled_texts(data)], models=models, seeds=1, confirm=False)
        sweep_here(study, folder / "results")
        for name, home in homes.items():
            command = ["export", str(folder / "results"), "--model", name, "--to", str(home)]
            assert main([*command, *flags.get(name, [])]) == 0
    return homes


def abstaining_blend(folder, bert):
    """Its labels are numbers, so that their type is checked wherever its answers are."""
    models = {"MNB": NaiveBayes(), "vectors": Embeddings(bert), "Blend": Blend()}
    data = reviews(2500, 0).with_columns(pl.col("label").replace_strict({"n": 0, "p": 1}))
    return exported(folder, data, models, {"Blend": ["--max-error", "5"]})["Blend"]


def assert_as_local(records, home, texts=TEXTS):
    """Labels are the same. Numbers may differ by the rounding of another batch or runtime."""
    expected = load_model(home, trust_code=True).answers(texts)
    assert len(records) == len(expected)
    for record, wanted in zip(records, expected, strict=True):
        found = Answer(*(record.get(name) for name in Answer._fields))
        assert found.predicted == wanted.predicted, home
        assert found.confidence == pytest.approx(wanted.confidence, abs=1e-4), home
        assert found.unfamiliar == pytest.approx(wanted.unfamiliar, abs=2e-3), home


def call(url, body=None, token=None):
    """Returns the status and the parsed answer of a GET, or with a body of a POST."""
    content = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, content, {"Content-Type": "application/json"})
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()

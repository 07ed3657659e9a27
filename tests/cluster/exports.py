"""Exports to serve and to predict with, and what it means for two sets of answers to be equal."""

import json
import random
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
from tests.tiny import BAD, FILLER, GOOD


def reviews(count, seed):
    """A third of the texts have no cue, so that a model has something to abstain on."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        positive = rng.random() < 0.5
        cues = rng.choices(GOOD if positive else BAD, k=3) if rng.random() < 0.67 else []
        words = rng.choices(FILLER, k=12) + cues
        rows.append({"text": " ".join(rng.sample(words, len(words))), "label": "np"[positive]})
    return pl.DataFrame(rows)


TEXTS = [*reviews(60, "new")["text"], "", "zebra 天気 quartz", "=1+1\ntwo lines"]


def exported(folder, data, models, flags=None):
    """Trains the models, and returns each one's export by its name."""
    flags, homes = flags or {}, {name: folder / f"export-{n}" for n, name in enumerate(models)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        patch.setattr("gele_ray.sweep.driver.measure_speeds", lambda plan: False)
        study = Study(datasets=[labelled_texts(data)], models=models, seeds=1, confirm=False)
        sweep_here(study, folder / "results")
        for name, home in homes.items():
            command = ["export", str(folder / "results"), "--model", name, "--to", str(home)]
            assert main([*command, *flags.get(name, [])]) == 0
    return homes


def abstaining_blend(folder, bert):
    models = {"MNB": NaiveBayes(), "vectors": Embeddings(bert), "Blend": Blend()}
    return exported(folder, reviews(2500, 0), models, {"Blend": ["--max-error", "5"]})["Blend"]


def assert_as_local(records, home, texts=TEXTS):
    """Labels are the same. Numbers may differ by the rounding of another batch or runtime."""
    expected = load_model(home, trust_code=True).answers(texts)
    assert len(records) == len(expected)
    for record, wanted in zip(records, expected, strict=True):
        found = Answer(*(record.get(name) for name in Answer._fields))
        assert found.predicted == wanted.predicted, home
        assert found.confidence == pytest.approx(wanted.confidence, abs=1e-4), home
        assert found.unfamiliar == pytest.approx(wanted.unfamiliar, abs=2e-3), home


def call(url, body=None):
    """Returns the status and the parsed answer of a GET, or with a body of a POST."""
    content = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, content, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()

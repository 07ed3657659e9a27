"""A user's function, estimator and modules, on pairs with columns."""

import random

import numpy as np
import pytest
import torch
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.data import labelled_texts
from gele_ray.models import from_function, from_sklearn, from_torch
from tests.support import numbered, sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")


def pairs():
    """The label is the second side's word, unless the size is large. Joined sides hide that."""
    rng, rows = random.Random(0), []
    for number in range(300):
        words, size = rng.sample(["good", "bad"], 2), rng.choice([-2, -1, 1, 2]) + number / 1000
        row = {"a": f"{words[0]} {rng.random()}", "b": words[1], "size": size}
        rows.append(row | {"label": "large" if size > 0 else words[1]})
    return rows


def pipeline():
    parts = [("words", CountVectorizer(), "b"), ("size", "passthrough", ["size"])]
    return make_pipeline(ColumnTransformer(parts), LogisticRegression())


def on_the_table(run):
    np.testing.assert_equal(list(run.table), ["a", "b", "size"])  # pytest rewrites an `assert`
    np.testing.assert_equal(run.texts, list(run.table["a"] + " " + run.table["b"]))
    return load(run.folder)


def load(folder):
    return lambda t: np.c_[t["b"] == "bad", t["b"] == "good", 2.0 * (t["size"] > 0)] * 3


def on_one_text(run):
    def predict(texts):
        assert all(len(text.split()) == 3 for text in [*run.texts, *texts])
        return np.full((len(texts), 3), 1 / 3)

    return predict


class OverWords(nn.Module):
    def __init__(self, words, classes, columns):
        super().__init__()
        self.bag, self.out = (
            nn.EmbeddingBag(words, 8, padding_idx=0),
            nn.Linear(8 + columns, classes),
        )

    def forward(self, ids, second, columns):
        return self.out(torch.cat([self.bag(second), columns], dim=1))


class OverTokens(nn.Module):
    def __init__(self, classes, words, columns):
        super().__init__()
        self.bag, self.out = (
            nn.EmbeddingBag(words, 8, padding_idx=0),
            nn.Linear(8 + columns, classes),
        )

    def forward(self, input_ids, attention_mask, token_type_ids, columns):
        return self.out(torch.cat([self.bag(input_ids * token_type_ids), columns], dim=1))


def test_each_reads_the_fields_in_training_and_in_its_export(tmp_path, tiny_bert):
    models = {
        "function": from_function(on_the_table, load, table=True),
        "pipeline": from_sklearn(pipeline()),
        "words": from_torch(OverWords, lr=0.1, max_epochs=5),
        "tokens": from_torch(OverTokens, tokenizer=tiny_bert, lr=0.1, max_epochs=5),
    }
    data = labelled_texts(rows := pairs(), pair=["a", "b"], columns=["size"], label="label")
    study = Study(datasets=[data], models={**models, "old": from_function(on_one_text)}, seeds=1)
    assert not sweep_here(study, tmp_path / "results").schedule.failures
    results = read_results(tmp_path / "results")
    for name in models:
        results.export(tmp_path / name, model=name)
        stored = results.predictions(name).filter(split="test")
        assert (stored["predicted"] == stored["label"]).mean() > 0.95, name
        tested = [rows[number] for number in stored["example"]]
        found = load_model(tmp_path / name, trust_code=True).probabilities(tested)
        np.testing.assert_allclose(found, stored["scores"].to_list(), atol=1e-4)


def test_a_module_that_needs_what_the_data_lacks_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="needs `second`"):
        sweep_here(Study(datasets=[numbered()], models={"a": from_torch(OverWords)}), tmp_path)


def test_the_table_changes_a_functions_runs():
    plain, with_table = from_function(on_one_text), from_function(on_one_text, table=True)
    assert plain.identity() != with_table.identity()

import linecache
import sys

import pytest
import torch
from ray import tune
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline

from gele_ray import InputError, Search, Study, grid, leave_one_out
from gele_ray.models import Gele, from_sklearn, from_torch
from gele_ray.models.source.code import Code
from gele_ray.results.comparisons import Comparisons
from gele_ray.schedule.changes import changes
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study
from gele_ray.testing import check_model
from tests.custom_models import FAMILIES, Gated, Mean, every_family
from tests.support import Listed, Scripted, numbered, sweep_here
from tests.tiny import labelled

DATA = Listed({name: labelled(40, name) for name in ("train", "validation", "test")})


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_keeps_the_contract(name, tiny_bert, tiny_elmo):
    check_model(every_family(tiny_bert, tiny_elmo)[name])


class Forgetful(Mean):
    def __init__(self, words, classes):
        super().__init__(words, classes)
        self.bias = torch.randn(classes)  # neither a parameter nor a buffer

    def forward(self, ids):
        return super().forward(ids) + self.bias


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (from_torch(Mean, masked=False), "change with its batch"),
        (from_torch(Forgetful), "after saving and loading"),
        (from_torch(Mean, lr=1e-9), "training accuracy"),
    ],
)
def test_the_contract_tests_catch_the_usual_mistakes(model, rule):
    with pytest.raises(AssertionError, match=rule):
        check_model(model)


STUDY = '''
import re
from torch import nn
import helpers
from helpers import Squash as Activation
from gele_ray import Study
from gele_ray.models import NaiveBayes, from_torch
from tests.models.test_custom import DATA

WIDTH, seeds, width = 8, 1, "not the argument"
PATTERN = re.compile("a+")

class Mine(nn.Module):
    """A docstring."""

    def __init__(self, words, classes, width=WIDTH):
        super().__init__()  # a comment
        self.bag = nn.EmbeddingBag(words, width, padding_idx=0)
        self.out = nn.Sequential(Activation(), nn.Linear(width, classes))
        assert PATTERN.match("a")

    def forward(self, ids):
        return self.out(self.bag(ids)) * helpers.scale()

study = Study(
    datasets=[DATA],
    models={"mine": from_torch(Mine, max_epochs=1), "other": NaiveBayes(alpha=1.0)},
    seeds=seeds,
)
'''
HELPERS = """
from torch import nn
FACTORS = {"scale": 2.0}
def scale():
    return FACTORS["scale"]
def unused():
    return "unused"
class Squash(nn.Module):
    def forward(self, values):
        return values.tanh()
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(sys.modules, "tests.models.test_custom", sys.modules[__name__])

    def edited(old="", new="", name="mine.py"):
        assert old in STUDY + HELPERS
        sys.modules.pop("helpers", None)
        (tmp_path / "helpers.py").write_text(HELPERS.replace(old, new) + " " * len(new))
        (tmp_path / name).write_text(STUDY.replace(old, new) + " " * len(new))
        return load_study(tmp_path / name)

    yield edited
    sys.modules.pop("helpers", None)


@pytest.mark.parametrize(
    ("old", "new", "retrained", "why"),
    [
        ("* helpers.scale()", "/ helpers.scale()", [("torch", 1)], "its code"),
        ("WIDTH, seeds, width = 8", "WIDTH, seeds, width = 9", [("torch", 1)], "its code"),
        ("values.tanh()", "values.relu()", [("torch", 1)], "its code"),
        ('"scale": 2.0', '"scale": 3.0', [("torch", 1)], "its code"),
        ('"a+"', '"a*"', [("torch", 1)], "its code"),
        ("max_epochs=1", "max_epochs=1, width=4", [("torch", 1)], "its width"),
        ("alpha=1.0", "alpha=0.5", [("naive_bayes", 1)], "its alpha"),
        ("8, 1,", "8, 2,", [("torch", 2)], None),
        ("# a comment", "# another\n", [], None),
        ("A docstring.", "Reworded.", [], None),
        ('"not the argument"', "None", [], None),
        ('return "unused"', "return 2", [], None),
    ],
)
def test_an_edit_retrains_what_it_touches_and_the_plan_says_why(
    tmp_path, load, old, new, retrained, why
):
    assert set(sweep_here(load(), tmp_path).results.runs["status"]) == {"done"}
    edited = load(old, new, name="renamed.py")
    said = changes(Schedule(edited, "study", Options(out=str(tmp_path))))
    assert [line.partition("again: ")[2] for line in said] == ([f"{why} changed."] if why else [])
    trained = sweep_here(edited, tmp_path).trained
    assert sorted((job.model.family, job.seed) for job in trained) == retrained


def test_only_what_the_model_needs_is_kept(load):
    source = "\n".join(load().models["mine"].code.files.values())
    assert "class Squash" in source and "re.compile('a+')" in source
    assert not any(word in source for word in ("unused", "Study", "seeds", "gele_ray", "DATA"))


def test_a_revision_stands_for_the_source():
    def build(constant, revision):
        class Local(Mean):
            def forward(self, ids):
                return super().forward(ids) + constant

        return from_torch(Local, revision=revision).identity()

    assert build(1, "a") == build(2, "a") != build(2, "b")
    assert build(1, None) != build(2, None)


def test_a_class_from_a_notebook_cell(monkeypatch):
    cell = "SIZE = 3\nclass Cell:\n    def size(self):\n        return SIZE\n"
    monkeypatch.setitem(linecache.cache, "<cell 1>", (1, None, cell.splitlines(True), ""))
    namespace = {"__name__": "__main__"}
    exec(compile(cell, "<cell 1>", "exec"), namespace)
    rebuilt = Code.of(namespace["Cell"]).load()
    assert rebuilt is not namespace["Cell"] and rebuilt().size() == 3


def test_own_arguments_can_be_searched(tmp_path):
    pipeline = from_sklearn(make_pipeline(TfidfVectorizer(), LogisticRegression()))
    for model, space in [
        (from_torch(Mean, max_epochs=1), {"width": tune.choice([4, 16])}),
        (pipeline, {"tfidfvectorizer__ngram_range": tune.choice([(1, 1), (1, 2)])}),
    ]:
        study = Study(datasets=[DATA], models={"m": model}, search=Search(space), seeds=1)
        runs = sweep_here(study, tmp_path).results.runs.remove(stage="refit")
        assert runs["status"].to_list() == ["done"] * 3 and runs["run_id"].n_unique() == 3
    assert not pipeline.deterministic and from_sklearn(ComplementNB()).deterministic
    assert from_sklearn(ComplementNB(alpha=2)).identity() != from_sklearn(ComplementNB()).identity()


def imports_inside():
    from tests import support

    return support


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: from_torch(Mean, widht=3), "Did you mean 'width'"),
        (lambda: from_torch(Mean(5, 2)), "takes a torch.nn.Module class"),
        (lambda: from_torch(Mean, width=object()), "must be a number"),
        (lambda: from_sklearn(LogisticRegression), "takes an estimator such as"),
        (lambda: Code.of(imports_inside), "inside a function"),
        (lambda: leave_one_out(Gele(), encoder1=None), "leaves nothing out"),
        (lambda: grid(Gele(), encoder1="rnn"), "needs a list"),
    ],
)
def test_mistakes_are_refused_when_the_row_is_made(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_grid_and_a_leave_one_out_ablation_each_in_a_line(tmp_path):
    rows = grid(Gele(), encoder1=[None, "rnn", Gated], mode=["same", "attend"])
    assert list(rows) == [
        "encoder1=None",
        *(
            f"encoder1={first} mode={mode}"
            for first in ("rnn", "Gated")
            for mode in ("same", "attend")
        ),
    ]
    assert rows["encoder1=Gated mode=attend"].name == "Gated-CNN-A"
    ablation = leave_one_out(Scripted(), x=0.5, patience=1)
    study = Study(datasets=[numbered()], models=ablation, seeds=3)
    compared = Comparisons(sweep_here(study, tmp_path).results)
    assert [(f.question.subject, f.verdict.word) for f in compared.verdicts + compared.effects] == [
        ("without x", "worse"),
        ("without patience", "no evidence"),
        ("x: 0.5", "worse"),
        ("patience: 1", "no evidence"),
    ]
    with pytest.raises(InputError, match="'x' is a factor"):  # the search would put it back
        Study(datasets=[numbered()], models=ablation, search=Search({"x": tune.uniform(0, 1)}))


def test_an_estimator_that_cannot_predict_is_named():
    for estimator in (TfidfVectorizer(), make_pipeline(TfidfVectorizer())):
        with pytest.raises(InputError, match="has no `predict`"):
            from_sklearn(estimator)

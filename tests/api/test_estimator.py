"""`TextClassifier` among scikit-learn's own tools and checks."""

import tempfile

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import precision_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from gele_ray import InputError, TextClassifier, read_results
from tests.api.test_requirements import NEW, rows
from tests.support import python
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

FAST = {"models": ["MNB"], "trials": 0, "no_folds": True, "executor": "serial"}
TEXTS, LABELS = map(list, zip(*labelled(120, 0), strict=True))
LATER, LATER_LABELS = map(list, zip(*labelled(40, 1), strict=True))
# Those that need no data, and those whose data is numbers that can stand in for texts.
CHECKS = """
estimator_cloneable estimator_tags_renamed valid_tag_types estimator_repr mixin_order
no_attributes_set_in_init parameters_default_constructible get_params_invariance set_params
do_not_raise_errors_in_init_or_set_params estimators_unfitted requires_y_none
classifiers_regression_target supervised_y_no_nan supervised_y_2d estimators_fit_returns_self
estimators_overwrite_params dont_overwrite_parameters dict_unchanged fit_score_takes_y
estimators_pickle pipeline_consistency fit_idempotent fit_check_is_fitted
methods_sample_order_invariance methods_subset_invariance classifiers_classes
"""


@pytest.mark.parametrize("name", CHECKS.split())
def test_scikit_learns_check(name):
    getattr(estimator_checks, f"check_{name}")("TextClassifier", TextClassifier(**FAST))


@pytest.mark.parametrize(
    ("form", "names"),
    [
        (list, ["b", "a|c"]),
        (np.array, [10, 2]),
        (pd.Series, [True, False]),
        (pl.Series, ["Yes", "yes"]),
        (lambda texts: pd.DataFrame({"body": texts, "label": "a leak"}), [1.0, 2.0]),
    ],
)
def test_it_takes_texts_in_any_form_and_gives_labels_as_they_were(form, names):
    y, expected = ([names[label == LABELS[0]] for label in own] for own in (LABELS, LATER_LABELS))
    model = TextClassifier(**FAST).fit(form(TEXTS), y)
    assert model.classes_.tolist() == sorted(names) and model.model_ == "MNB"
    assert model.score(form(LATER), expected) > 0.9
    likeliest = model.classes_[model.predict_proba(form(LATER)).argmax(axis=1)]
    assert likeliest.tolist() == model.predict(form(LATER)).tolist()
    assert model.predict([""])[0] in names and model.predict([]).shape == (0,)


def test_in_a_pipeline_under_cross_validation_it_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.delenv("GELE_RAY_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), TextClassifier(**FAST))
    assert cross_val_score(pipeline, np.array(TEXTS), LABELS, cv=3).min() > 0.9
    clone(pipeline).set_params(textclassifier__executor=None).fit(np.array(TEXTS), LABELS)
    assert not list(tmp_path.iterdir())
    TextClassifier(**FAST, out="kept").fit(TEXTS, LABELS)
    assert read_results("kept").recommendation["model"].to_list() == ["MNB"]


def test_a_pickle_holds_its_encoder(tmp_path, tiny_bert):
    model = TextClassifier(**FAST | {"models": [str(tiny_bert)]}).fit(TEXTS, LABELS)
    joblib.dump((model, LATER, model.predict_proba(LATER)), tmp_path / "model.joblib")
    code = "import joblib\nm, x, p = joblib.load('model.joblib')\n"
    code += "print(abs(m.predict_proba(x) - p).max())"
    done = python("-c", code, cwd=tmp_path, GELE_RAY_CACHE=str(tmp_path / "empty"))
    assert float(done.stdout) < 1e-4, done.stderr


def test_several_labels_are_a_matrix_and_a_promise_is_kept():
    def marks(frame):
        return (
            pd.DataFrame(
                {"film": frame["text"].str.contains("good"), "abuse": frame["label"] == "abuse"}
            )
            * 1
        )

    train = rows(2500, 0)
    model = TextClassifier(**FAST, min_precision={"abuse": 0.7}).fit(train["text"], marks(train))
    assert model.classes_.tolist() == ["film", "abuse"]
    assert precision_score(marks(NEW)["abuse"], model.predict(NEW["text"])[:, 1]) >= 0.7


def test_bad_input_names_its_cause():
    with pytest.raises(InputError, match="min_recall"):
        TextClassifier(min_recal="a=0.9")
    with pytest.raises(ValueError, match="120 texts, and y has 40"):
        TextClassifier(**FAST).fit(TEXTS, LATER_LABELS)
    with pytest.raises(InputError, match="data frame"):
        TextClassifier(**FAST, pair="a,b").fit(TEXTS, LABELS)

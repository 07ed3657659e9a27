"""The trees on the columns, against scikit-learn's own boosters."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import Trees
from gele_ray.models.columns import Columns
from gele_ray.models.training_set import TrainingSet
from gele_ray.models.trees.boosting import Design, Forest
from gele_ray.store.arrays import from_safetensors, to_safetensors
from gele_ray.task.inputs import ColumnField, Inputs, TextField
from gele_ray.task.tasks import MultiLabel, SingleLabel


def inputs_of(*kinds):
    fields = tuple(ColumnField(f"c{n}", kind) for n, kind in enumerate(kinds))
    return Inputs((TextField("text"),), columns=fields)


def texts_of(inputs, rows):
    return [inputs.joined(["a text", *("" if v != v else str(v) for v in row)]) for row in rows]


def trained(inputs, rows, labels, task, **settings):
    """Returns the function from rows to scores, of the model as it is stored."""
    model = Trees(**settings).for_inputs(inputs)

    def features(some):
        return Features.of(model.text_featurizer(), texts_of(inputs, some))

    learner = model.start(TrainingSet(features(rows), labels, task), 1, CALLERS_CPU)
    learner.step(np.arange(len(labels)))
    restored = model.restore(from_safetensors(to_safetensors(learner.weights())), task, CALLERS_CPU)
    return lambda some: restored.probabilities(features(some))


@pytest.mark.parametrize("weight", [1, 4])
def test_with_plain_settings_it_is_scikit_learns_gradient_boosting(weight):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 3))
    labels = (rows[:, 0] * rows[:, 1] + rows[:, 2] + rng.normal(size=600) > 0.5).astype(int)
    depth = 2 if weight == 1 else 1
    theirs = GradientBoostingClassifier(n_estimators=15, max_depth=depth, min_samples_leaf=10)
    theirs.fit(rows[:400], labels[:400], np.where(labels[:400], weight, 1))
    plain = {"rounds": 15, "depth": depth, "l2": 0, "feature_share": 1}
    task = SingleLabel(2, names=("no", "yes"))
    about = inputs_of(*["number"] * 3), rows[:400], labels[:400], task
    found = trained(*about, class_weight={"yes": weight}, **plain)(rows[400:])
    expected = theirs.predict_proba(rows[400:])
    if weight == 1:
        np.testing.assert_allclose(found, expected, atol=1e-5)
    else:  # its splits weigh a row's slope, where scikit-learn's weigh the row
        assert np.abs(found - expected).mean() < 0.03


def test_the_stored_nodes_answer_as_scikit_learns_trees_do_with_empty_cells():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(400, 4)).astype(np.float32), rng.normal(size=(200, 3))
    rows[:, 1:][rng.random((400, 3)) < 0.2] = np.nan
    rows[300:, 0] = np.nan  # which training never saw empty
    trees = [DecisionTreeRegressor(max_depth=d).fit(rows[:200], targets) for d in (1, 3, 7)]
    forest = Forest.of([(t.tree_, t.tree_.value[:, :, 0]) for t in trees], np.empty(0), 3)
    design = Design(np.zeros((400, 3)), rows, np.empty((400, 3, 0)))
    expected = sum(tree.predict(rows) for tree in trees)
    np.testing.assert_allclose(forest.logits(design), expected, atol=1e-5)
    from_the_roots = expected[0] - 3 * targets.mean(axis=0)
    np.testing.assert_allclose(forest.pushes(design[:1]).sum(axis=0), from_the_roots, atol=1e-5)


def test_it_is_level_with_scikit_learns_fast_booster_on_several_classes():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2500, 4))
    labels = (2 * rows[:, :3] * [1, 1, 0] + rng.gumbel(size=(2500, 3))).argmax(axis=1)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    theirs = HistGradientBoostingClassifier(max_depth=3, max_iter=30).fit(rows[:500], labels[:500])
    ours = trained(inputs_of(*["number"] * 4), rows[:500], labels[:500], SingleLabel(3))
    accuracy = np.mean(ours(rows[500:]).argmax(axis=1) == labels[500:])
    assert accuracy > theirs.score(rows[500:], labels[500:]) - 0.01


def test_many_categories_tell_many_classes_and_a_new_one_tells_nothing():
    products = np.random.default_rng(0).integers(300, size=2400)
    rows = [[f"product {n}", f"order {place}"] for place, n in enumerate(products)]
    about = inputs_of("category", "category"), rows[:2000], products[:2000] % 20, SingleLabel(20)
    scores = trained(*about, rounds=20)
    assert np.mean(scores(rows[2000:]).argmax(axis=1) == products[2000:] % 20) > 0.97
    assert scores([["never seen", ""]]).max() < 0.3


def test_several_labels_follow_a_dates_weekday_and_an_empty_cell():
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + np.sort(rng.integers(1500, size=400))
    amounts = np.where(rng.random(400) < 0.3, np.nan, rng.random(400))
    labels = np.c_[~np.is_busday(days), np.isnan(amounts), np.zeros(400, bool)]
    rows = list(zip(days, amounts, strict=True))
    about = inputs_of("date", "number"), rows[:300], labels[:300], MultiLabel(3)
    assert np.array_equal(trained(*about, rounds=40)(rows[300:]) > 0.5, labels[300:])


def test_a_networks_columns_are_scaled_by_the_training_rows():
    inputs = inputs_of("number", "category")
    scaling = Columns.of(inputs, texts_of(inputs, [[1, "a"], [3, "b"], ["", "b"]])).scaling()
    found = Columns.of(inputs, texts_of(inputs, [[5, "b"], ["", "new"]])).scaled(scaling)
    assert found.tolist() == [[3, 0, 1, 0], [0, 1, 0, 0]]

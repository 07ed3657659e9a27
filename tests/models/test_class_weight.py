"""`class_weight`, in every family that trains."""

import numpy as np
import pytest
import torch
from ray import tune
from sklearn.utils.class_weight import compute_sample_weight

from gele_ray import InputError, Search, Study
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import LinearSvm, NaiveBayes, ZeroShot, from_torch
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import MultiLabel, SingleLabel
from tests.custom_models import FAMILIES, Mean, every_family
from tests.support import TINY, Listed, numbered, sweep_here

LABELS = np.array([0] * 28 + [1] * 4)
TASK = SingleLabel(2, names=("common", "rare"))


def test_the_loss_weighs_rows_as_scikit_learn_does():
    logits, labels = torch.randn(32, 2), torch.from_numpy(LABELS)
    each = torch.nn.functional.cross_entropy(logits, labels, reduction="none").numpy()
    task = SingleLabel(2).balanced(LABELS)
    expected = each * compute_sample_weight("balanced", LABELS)
    assert float(task.loss(logits, labels)) == pytest.approx(expected.sum(), rel=1e-5)
    assert float(task.loss(logits[28:], labels[28:], "mean")) == pytest.approx(expected[28:].mean())


@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"zero-shot", "pipeline", "estimator"}))
def test_where_texts_say_nothing_it_lifts_the_rare_class(name, tiny_bert, tiny_elmo):
    def chance_of_rare(class_weight):
        model = every_family(tiny_bert, tiny_elmo)[name].but(class_weight=class_weight)
        if "max_epochs" in model.settings():
            model = model.but(max_epochs=25)
        model = model.located(None).resolved({})
        features = Features.of(model.featurizer(), ["the film", "a camera"] * 16, CALLERS_CPU)
        learner = model.start(TrainingSet(features, LABELS, TASK), 1, CALLERS_CPU)
        for _ in range(25 if model.schedule().batch_size else 1):
            learner.step(np.arange(32))
        learner.before_check()
        return learner.probabilities(features)[:, 1].mean()

    assert chance_of_rare(None) < 0.35 < chance_of_rare("balanced") < 0.65
    assert chance_of_rare({"rare": 28}) > 0.6


@pytest.mark.parametrize(
    ("names", "key"),
    [(("0", "1"), 1), (("0.5", "1.0"), 1), (("0", "1"), np.int64(1)), (("false", "true"), True)],
)
def test_a_dict_has_the_labels_as_they_were_written(names, key):
    model = LinearSvm(class_weight={key: 3})
    assert SingleLabel(2, names=names).weighted(model.class_weight, LABELS).class_weights == (1, 3)
    assert from_torch(Mean, class_weight={key: 3}).class_weight == model.class_weight


def test_with_several_labels_it_weighs_the_texts_that_have_one():
    logits, marks = torch.randn(8, 2), torch.rand(8, 2) < 0.5
    task = MultiLabel(2, names=("a", "b")).weighted({"b": 3.0}, marks.numpy())
    theirs = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor([1, 3.0]), reduction="sum")
    assert float(task.loss(logits, marks)) == pytest.approx(float(theirs(logits, marks.float())))


@pytest.mark.parametrize("weights", [{}, {"a": 0}, {"a": "2"}, {1: 2, "1": 3}, [1, 2], "auto"])
def test_what_is_no_weight_is_refused(weights):
    for make in (LinearSvm, lambda **settings: from_torch(Mean, **settings)):
        with pytest.raises(InputError, match="class_weight"):
            make(class_weight=weights)


def test_a_study_uses_a_dict_and_refuses_an_unknown_label_before_it_trains(tmp_path):
    rows = [(f"so {i}", "rare" if i % 4 == 0 else "common") for i in range(40)]
    data = [
        Listed(
            {
                name: [(f"{t} {name}", y) for t, y in rows]
                for name in ("train", "validation", "test")
            }
        )
    ]
    wrong = Search({"class_weight": tune.choice([None, {"Rare": 2}])})
    for model, search in [(NaiveBayes(class_weight={"Rare": 2}), None), (NaiveBayes(), wrong)]:
        with pytest.raises(InputError, match=r"label 'Rare' for the class_weight of m .* 'rare'\?"):
            sweep_here(Study(datasets=data, models={"m": model}, search=search), tmp_path)
    texts = Listed({name: [("so", y) for _, y in rows] for name in ("train", "validation", "test")})
    search = Search({"class_weight": tune.choice([None, {"rare": 9}])}, trials=2, repeats=1)
    model = from_torch(Mean, lr=0.1, max_epochs=5)
    study = Study(datasets=[texts], models={"m": model}, search=search, metric="f1:rare", seeds=1)
    assert sweep_here(study, tmp_path).trained[-1].model.class_weight == {"rare": 9}


def test_a_modules_own_argument_of_that_name_stays_its_own():
    class Own(Mean):
        def __init__(self, words, classes, class_weight=2.0):
            super().__init__(words, classes)
            self.given = class_weight

    model = from_torch(Own, class_weight=3.0).located(None).resolved({})
    features = Features.of(model.featurizer(), ["the film"] * 32, CALLERS_CPU)
    learner = model.start(TrainingSet(features, LABELS, TASK), 1, CALLERS_CPU)
    assert learner.network.given == 3.0 and learner.task.class_weights is None


def test_a_study_that_searches_it_does_so_for_every_row_that_has_it(tiny_bert):
    models = {"CNN": TINY, "LSVM": LinearSvm(), "mine": from_torch(Mean), "0": ZeroShot(tiny_bert)}
    search = Search({"class_weight": tune.choice([None, "balanced"])})
    study = Study(datasets=[numbered()], models=models, search=search)
    assert [name for name in models if "class_weight" in study.spaces[name]] == list(models)[:3]

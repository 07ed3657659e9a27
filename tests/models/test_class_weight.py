"""`class_weight="balanced"`, in every family that trains."""

import numpy as np
import pytest
import torch
from ray import tune
from sklearn.utils.class_weight import compute_sample_weight

from gele_ray import Search, Study
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models import LinearSvm, ZeroShot, from_torch
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.custom_models import FAMILIES, Mean, every_family
from tests.support import TINY, numbered

LABELS = np.array([0] * 28 + [1] * 4)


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
        learner = model.start(TrainingSet(features, LABELS, SingleLabel(2)), 1, CALLERS_CPU)
        for _ in range(25 if model.schedule().batch_size else 1):
            learner.step(np.arange(32))
        learner.before_check()
        return learner.probabilities(features)[:, 1].mean()

    assert chance_of_rare(None) < 0.35 < chance_of_rare("balanced") < 0.65


def test_a_modules_own_argument_of_that_name_stays_its_own():
    class Own(Mean):
        def __init__(self, words, classes, class_weight=2.0):
            super().__init__(words, classes)
            self.given = class_weight

    model = from_torch(Own, class_weight=3.0).located(None).resolved({})
    features = Features.of(model.featurizer(), ["the film"] * 32, CALLERS_CPU)
    learner = model.start(TrainingSet(features, LABELS, SingleLabel(2)), 1, CALLERS_CPU)
    assert learner.network.given == 3.0 and learner.task.class_weights is None


def test_a_study_that_searches_it_does_so_for_every_row_that_has_it(tiny_bert):
    models = {"CNN": TINY, "LSVM": LinearSvm(), "mine": from_torch(Mean), "0": ZeroShot(tiny_bert)}
    search = Search({"class_weight": tune.choice([None, "balanced"])})
    study = Study(datasets=[numbered()], models=models, search=search)
    assert [name for name in models if "class_weight" in study.spaces[name]] == list(models)[:3]

import numpy as np
import pytest
import spacy
from ray import tune
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from gele_ray import Search, Study
from gele_ray.common.hardware import Hardware
from gele_ray.data import benchmark
from gele_ray.features.featurizer import Features
from gele_ray.models import LinearSvm, NaiveBayes
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.support import Listed, sweep_here
from tests.tiny import labelled

TRAIN = [f"{text} isn't Word{i % 9}" for i, (text, _) in enumerate(labelled(60, 0))]
TEST = [f"unseen  {text}" for text, _ in labelled(20, 1)] + ["nothing known"]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("max_length", [None, 4])
def test_both_baselines_equal_scikit_learns_pipelines(classes, max_length):
    tokenizer, labels = spacy.blank("en"), np.arange(60) ** 2 % 5 % classes
    labels[:3] = np.arange(3) % classes

    def words(text):
        return [token.text for token in tokenizer(text) if not token.is_space][:max_length]

    def ours(model):
        train, test = (Features.of(model.featurizer(), texts) for texts in (TRAIN, TEST))
        learner = model.start(TrainingSet(train, labels, SingleLabel(classes)), 1, Hardware())
        learner.step(np.arange(60))
        return learner.probabilities(test)

    counts = CountVectorizer(analyzer=words).fit(TRAIN)
    bayes = MultinomialNB(alpha=0.25).fit(counts.transform(TRAIN), labels)
    found = ours(NaiveBayes(alpha=0.25, max_length=max_length))
    np.testing.assert_allclose(found, bayes.predict_proba(counts.transform(TEST)), atol=1e-6)

    tf_idf = TfidfVectorizer(analyzer=words).fit(TRAIN)
    svm = LinearSVC(C=0.5, tol=1e-8).fit(tf_idf.transform(TRAIN), labels)
    margins = svm.decision_function(tf_idf.transform(TEST))
    margins = margins if classes > 2 else np.stack([0 * margins, margins], axis=1)
    found = ours(LinearSvm(C=0.5, tol=1e-8, max_length=max_length))
    np.testing.assert_allclose(found, softmax(margins, axis=1), atol=1e-4)


def test_they_bring_their_own_spaces_into_any_study_and_take_no_gpu(tmp_path):
    data = Listed({name: labelled(30, name) for name in ("train", "validation", "test")})
    models = {"MNB": NaiveBayes(), "LSVM": LinearSvm()}
    search = Search({"lr": tune.uniform(0.1, 1)}, trials=20)
    runs = sweep_here(Study(datasets=[data], models=models, search=search), tmp_path).results.runs
    assert set(runs["status"]) == {"done"}  # alpha = 0 too
    assert [len(runs.filter(model=name, stage="search")) for name in models] == [10, 12]
    assert not any(model.gpu_share for model in models.values())


def test_on_the_real_reviews_they_are_within_three_points_of_the_paper(tmp_path, real_data):
    models = {"MNB": NaiveBayes(), "LSVM": LinearSvm()}
    study = Study(datasets=[benchmark("mr_cr")], models=models, metric="macro_f1", search=Search())
    results = sweep_here(study, tmp_path, data=real_data / "benchmarks", seeds=1).results
    for name, published in (("MNB", [78, 57]), ("LSVM", [77, 62])):
        found = [results.score("mr_cr", name, split).mean for split in ("test", "cross")]
        assert found == pytest.approx(published, abs=3)

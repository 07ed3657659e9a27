"""The multi-label fits that are ours, against scikit-learn's one-vs-rest."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.class_weight import compute_sample_weight

from gele_ray.models import NaiveBayes
from gele_ray.models.embeddings.classifiers import fit_each_label

RNG = np.random.default_rng(0)
LABELS = RNG.random((300, 3)) < [0.5, 0.2, 0.03]
COUNTS = RNG.poisson(0.5 + LABELS @ RNG.random((3, 12)))


def for_label(class_weight, label):
    return {True: class_weight[label], False: 1} if isinstance(class_weight, dict) else class_weight


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0.5, 1: 1.0, 2: 8.0}])
def test_logistic_regression(class_weight):
    inputs = ((COUNTS - COUNTS.mean(axis=0)) / 4).astype(np.float32)
    ours = fit_each_label(inputs, LABELS, 3.0, class_weight, 500)
    found = expit(inputs @ ours["coefficients"].T + ours["intercepts"])
    for label, column in enumerate(LABELS.T):
        theirs = LogisticRegression(C=3, class_weight=for_label(class_weight, label), tol=1e-7).fit(
            inputs, column
        )
        np.testing.assert_allclose(found[:, label], theirs.predict_proba(inputs)[:, 1], atol=5e-3)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0.5, 1: 1.0, 2: 8.0}])
def test_naive_bayes(class_weight):
    model, inputs = NaiveBayes(alpha=0.5), csr_matrix(1.0 * COUNTS)
    found = expit(model.margins(inputs, model.fit(inputs, LABELS, class_weight)))
    for label, column in enumerate(LABELS.T):
        theirs = MultinomialNB(alpha=0.5).fit(
            inputs, column, compute_sample_weight(for_label(class_weight, label), column)
        )
        np.testing.assert_allclose(found[:, label], theirs.predict_proba(inputs)[:, 1], atol=1e-9)

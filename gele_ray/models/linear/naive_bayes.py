"""Multinomial Naive Bayes, with the cross-context paper's search space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.models.contract import Arrays
from gele_ray.models.linear.bag_of_words import Linear
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Choice, Space


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(Linear):
    """Multinomial Naive Bayes on word counts."""

    family = "naive_bayes"
    tf_idf = False

    alpha: float = setting(1.0, least=0)
    fit_prior: bool = True

    def default_space(self) -> Space:
        return {"alpha": Choice([0.0, 0.25, 0.5, 0.75, 1.0]), "fit_prior": Choice([True, False])}

    def fit(self, inputs: Any, labels: NDArray[np.int64]) -> Arrays:
        """scikit-learn's `MultinomialNB`, without its dense arrays of classes by rows or words.

        A word's log-probability in a class is that of an unseen word, `unseen`, plus a gain that
        is 0 unless the class has seen it. The gains are a sparse matrix, (words, classes).
        """
        from scipy.sparse import csr_matrix
        from sklearn.utils.class_weight import compute_sample_weight

        # At exactly 0, a word unseen in a class has probability 0, and some texts get no class.
        alpha, (rows, words) = max(self.alpha, 1e-10), inputs.shape
        if labels.ndim == 2:
            return self._fit_each_label(inputs, labels, alpha)
        weights = compute_sample_weight(self.class_weight, labels)
        members = csr_matrix((weights, (np.arange(rows), labels)))
        counts, sizes = (inputs.T @ members).tocsr(), np.bincount(labels, weights)
        totals = np.asarray(counts.sum(axis=0)).ravel() + alpha * words
        return {
            "gains": np.log1p(counts.data / alpha),
            "gain_classes": counts.indices,
            "gain_starts": counts.indptr,
            "unseen": np.log(alpha / totals),
            "intercepts": np.log(sizes / rows) if self.fit_prior else np.zeros(len(sizes)),
        }

    def _fit_each_label(self, inputs: Any, labels: NDArray[Any], alpha: float) -> Arrays:
        """A two-class `MultinomialNB` for each label, as the weights of its log-odds."""
        from scipy.sparse import csr_matrix

        counts = (csr_matrix(labels, dtype=np.float64).T @ inputs).toarray()  # (labels, words)
        rows = labels.sum(axis=0).clip(0.5, len(labels) - 0.5)
        sides = [(counts, rows), (np.asarray(inputs.sum(axis=0)) - counts, len(labels) - rows)]
        logs = []
        for own, size in sides:
            own *= (len(labels) / 2 / size)[:, None] if self.class_weight else 1
            logs.append(np.log((own + alpha) / (own + alpha).sum(axis=1, keepdims=True)))
        has_prior = self.fit_prior and not self.class_weight
        prior = np.log(rows / (len(labels) - rows)) * has_prior
        return {"coefficients": logs[0] - logs[1], "intercepts": prior}

    def margins(self, inputs: Any, arrays: Arrays) -> NDArray[np.float64]:
        from scipy.sparse import csr_matrix

        if "coefficients" in arrays:  # multi-label, or weights of format 1
            return super().margins(inputs, arrays)
        parts = arrays["gains"], arrays["gain_classes"], arrays["gain_starts"]
        gains = csr_matrix(parts, shape=(inputs.shape[1], len(arrays["unseen"])))
        lengths = np.asarray(inputs.sum(axis=1))
        found = (inputs @ gains).toarray() + lengths * arrays["unseen"] + arrays["intercepts"]
        return np.asarray(found)

"""A linear SVM on words, with the cross-context paper's search space."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gele_ray.models.capabilities import FittedPerClass
from gele_ray.models.classifier import Arrays
from gele_ray.models.linear.bag_of_words import BagOfWords
from gele_ray.models.linear.svm import fit_svm, is_pruned, pruned_margins
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Choice, Space


@dataclass(frozen=True, kw_only=True)
class LinearSvm(BagOfWords, FittedPerClass):
    """A linear SVM on tf-idf. Its class scores are a softmax of margins, so not calibrated."""

    family = "linear_svm"
    method = "a linear SVM (Pedregosa et al. 2011) on the tf-idf of words"
    tf_idf = True

    loss: Literal["hinge", "squared_hinge"] = "squared_hinge"
    tol: float = setting(1e-4, above=0)
    C: float = setting(1.0, above=0)

    def default_space(self) -> Space:
        return {
            "C": Choice([0.5, 1.0]),
            "loss": Choice(["hinge", "squared_hinge"]),
            "tol": Choice([1e-2, 1e-3, 1e-4]),
        }

    def fit(self, inputs: Any, labels: NDArray[np.int64]) -> Arrays:
        settings = {"loss": self.loss, "tol": self.tol, "C": self.C}
        return fit_svm(inputs, labels, class_weight=self.class_weight, **settings)

    def margins(self, inputs: Any, arrays: Arrays) -> NDArray[Any]:
        if is_pruned(arrays):
            return pruned_margins(inputs, arrays)
        return np.asarray(inputs @ arrays["coefficients"].T + arrays["intercepts"])

    def class_flops(self, words: float) -> float:
        return 3e3 * words

"""Fits a user's scikit-learn estimator, and saves it with skops instead of a pickle."""

import random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline

from gele_ray.common.errors import InputError
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.models.columns import data_frame
from gele_ray.models.source.code import Code
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import Task


class EstimatorClassifier(Classifier):
    def __init__(self, code: Code, given: str, inputs: Inputs, task: Task) -> None:
        """`given` is the row's `features`: text, table, tfidf or counts."""
        self.inputs = inputs
        self.title, self.given, self.task, self.classes = code.title, given, task, task.classes
        self.estimator = code.load()  # also defines the classes that loading will name

    def texts(self, features: Features) -> Any:
        if self.given == "table":
            return data_frame(self.inputs, features.values("text"))
        if self.given == "text":
            return features.values("text")
        return [" ".join(words) for words in features.values("tokens")]

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        texts = self.texts(features)
        if hasattr(self.estimator, "predict_proba"):
            scores = self.estimator.predict_proba(texts)
        elif hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(texts))
            scores = self.task.probabilities(
                margins if margins.ndim > 1 else np.c_[0 * margins, margins]
            )
        elif not self.task.classes_compete:
            scores = self.estimator.predict(texts)
        else:
            scores = np.c_[self.estimator.predict(texts)] == np.arange(self.classes)
            if not scores.any(axis=1).all():
                raise InputError(
                    f"{self.title}.predict must return the class numbers that it was "
                    "fitted on. Is it a classifier?"
                )
        return np.asarray(scores, dtype=np.float32).reshape(len(texts), self.classes)

    def weights(self) -> Arrays:
        from skops import io

        return {"estimator": np.frombuffer(io.dumps(self.estimator), dtype=np.uint8)}

    def load_weights(self, weights: Arrays) -> None:
        from skops import io

        # These come with the user's source, which has been run already: nothing more is trusted.
        content = weights["estimator"].tobytes()
        self.estimator = io.loads(content, trusted=io.get_untrusted_types(data=content))


class EstimatorLearner(EstimatorClassifier, Learner):
    def __init__(
        self,
        code: Code,
        given: str,
        inputs: Inputs,
        changed: dict[str, Any],
        train: TrainingSet,
        seed: int,
    ) -> None:
        super().__init__(code, given, inputs, train.task)
        self.train = train
        # Even one that the user fixed: five copies of one fit would pass for five seeds.
        seeds = {
            name: seed for name in self.estimator.get_params() if name.endswith("random_state")
        }
        self.estimator.set_params(**changed | seeds)
        if not self.task.classes_compete:
            self.estimator = _for_each_label(self.estimator)
        if given in ("tfidf", "counts"):
            kind = TfidfVectorizer if given == "tfidf" else CountVectorizer
            words = kind(token_pattern=r"\S+", lowercase=False)
            self.estimator = make_pipeline(words, self.estimator)
        random.seed(seed)
        np.random.seed(seed)

    def step(self, rows: NDArray[np.int64]) -> float:
        self.estimator.fit(self.texts(self.train.features), self.train.labels.astype(np.int64))
        return self.train.errors_in(self.predict(self.train.features))


def _for_each_label(estimator: Any) -> Any:
    """Fits the classifier once for each label, unless it is made for multi-label targets."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return estimator.set_params(**{name: _for_each_label(last)})
    if type(estimator) in (OneVsRestClassifier, ClassifierChain, MLPClassifier):
        return estimator
    estimator = estimator.estimator if isinstance(estimator, MultiOutputClassifier) else estimator
    has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    return (OneVsRestClassifier if has_scores else MultiOutputClassifier)(estimator)

"""What linear models share: they are fitted in one step, often as an SVM, and are a few arrays."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays, Classifier, Learner, slices
from gele_ray.models.contract import Model, TrainingSchedule
from gele_ray.models.training_set import TrainingSet
from gele_ray.stats.metrics import Floats, is_right
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import Targets, Task, WeightByNumber

# Both count features times classes, and both decide results.
DENSE_UP_TO = 1 << 28  # scikit-learn holds 16 bytes for each
KEPT_WEIGHTS = 1 << 26  # of a larger model

Fitted = tuple[NDArray[np.float64], float]  # one class's coefficients and intercept
SparseFitted = tuple[NDArray[np.int64], Floats, float]  # its features, their weights, its intercept
LEAST_FOR_DENSE = 100  # texts, and classes: see `sparse_product`
LOSS_SCORES = 1 << 24  # texts times classes, past which the loss is estimated from a sample


@dataclass(frozen=True)
class LinearModel(Model):
    revision = 1
    reads_sides_apart = True

    @abstractmethod
    def classifier(self, task: Task) -> "LinearClassifier":
        """Returns the model's classifier, without weights."""

    def schedule(self) -> TrainingSchedule:
        return TrainingSchedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> "LinearClassifier":
        classifier = self.classifier(train.task)
        classifier.train = train
        return classifier

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        return self.classifier(task).loaded(weights)

    @property
    def gpu_share(self) -> float:
        return 0  # an encoder's pass has a share of its own

    @property
    def deterministic(self) -> bool:
        return True


class LinearClassifier(Learner):
    train: TrainingSet  # not in one that is restored from its weights

    def __init__(self, task: Task) -> None:
        self.task = task
        self.arrays: Arrays = {}

    @abstractmethod
    def fit(self, train: TrainingSet) -> Any:
        """Sets `arrays`, and returns the inputs that it made of the training texts."""

    @abstractmethod
    def inputs(self, features: Features) -> Any:
        """A dense or sparse matrix, (texts, features)."""

    def step(self, rows: NDArray[np.int64]) -> float:
        """Fits all rows at once. The loss is the number of them that the fit gets wrong."""
        inputs, answers = self.fit(self.train), Decision(self.task).answers
        sample = np.arange(count := inputs.shape[0])
        if count * self.task.classes > LOSS_SCORES:
            sample = np.random.RandomState(0).permutation(count)[: LOSS_SCORES // self.task.classes]
        parts = (sample[part] for part in slices(len(sample), SCORES_AT_ONCE // self.task.classes))
        predicted = np.concatenate([answers(self._scores(inputs[part])) for part in parts])
        return float(np.sum(~is_right(self.train.labels[sample], predicted)) * count / len(sample))

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        return self._scores(self.inputs(features))

    def margins(self, inputs: Any) -> Any:
        """(texts, features) -> (texts, classes)."""
        if is_pruned(self.arrays):
            return pruned_margins(inputs, self.arrays)
        # In the weights' precision, or the product would first copy all of them into another.
        inputs = inputs.astype(np.float32, copy=False)
        return inputs @ self.arrays["coefficients"] + self.arrays["intercepts"]

    def _scores(self, inputs: Any) -> NDArray[np.float32]:
        return self.task.probabilities(np.asarray(self.margins(inputs)))

    def keep_linear(self, weights: Arrays) -> None:
        """Stores a linear model's weights, with the coefficients as (features, classes)."""
        if is_pruned(weights):
            return self.arrays.update(weights)
        self.arrays["coefficients"] = np.ascontiguousarray(weights["coefficients"].T, np.float32)
        self.arrays["intercepts"] = weights["intercepts"].astype(np.float32)

    def weights(self) -> Arrays:
        return dict(self.arrays)

    def load_weights(self, weights: Arrays) -> None:
        self.arrays = dict(weights)

    def details(self) -> dict[str, Any]:
        fitted = self.arrays.keys() & {"coefficients", "kept_weights", "intercepts"}
        return {
            "parameters": sum(self.arrays[name].size for name in fitted),
            "model_bytes": sum(array.nbytes for array in self.weights().values()),
        }


def fit_svm(inputs: Any, labels: Targets, class_weight: WeightByNumber, **settings: Any) -> Arrays:
    """Gives `intercepts` and dense `coefficients`, or else what `pruned_margins` reads."""
    from sklearn.svm import LinearSVC

    # The problem is convex: a seed would only reorder the solver's steps.
    svm = LinearSVC(random_state=0, max_iter=10_000, class_weight=class_weight, **settings)
    features = inputs.shape[1]
    classes = labels.shape[1] if labels.ndim == 2 else int(labels.max()) + 1
    if features * classes > DENSE_UP_TO:
        return _pruned(_each_class(svm, inputs, labels, classes), classes, features)
    if labels.ndim == 1:
        return weights_of(svm.fit(inputs, labels))
    # Stored as (features, labels), which is how they are multiplied.
    coefficients, intercepts = np.zeros((features, classes), dtype=np.float32).T, np.zeros(classes)
    for label, fitted in enumerate(_each_class(svm, inputs, labels, classes)):
        coefficients[label], intercepts[label] = fitted
    return {"coefficients": coefficients, "intercepts": intercepts}


def _each_class(svm: Any, inputs: Any, labels: Targets, classes: int) -> Iterator[Fitted]:
    """Fits each class against the rest, as scikit-learn does, but holds one at a time."""
    inputs = inputs.astype(np.float64, copy=False)  # or every fit would convert them
    weights = svm.class_weight
    for number in range(classes):
        members = labels[:, number] if labels.ndim == 2 else labels == number
        if members.all() or not members.any():
            yield np.zeros(inputs.shape[1]), 1.0 if members[0] else -1.0
            continue
        svm.class_weight = member_weight(weights, number, members.sum(), classes, labels)
        svm.fit(inputs, members)
        yield svm.coef_[0], svm.intercept_[0]


def member_weight(
    class_weight: WeightByNumber, number: int, members: int, classes: int, labels: Targets
) -> WeightByNumber:
    """The `class_weight` of one class against the rest. With one class to a text, scikit-learn
    leaves the rest unweighted."""
    if isinstance(class_weight, dict):
        return {True: class_weight[number], False: 1.0}
    if class_weight:
        rows = len(labels)
        if labels.ndim == 1:
            return {True: rows / classes / members, False: 1.0}
        return {True: rows / (2 * members), False: rows / (2 * (rows - members))}
    return None


def _pruned(fits: Iterator[Fitted], classes: int, features: int) -> Arrays:
    """Keeps each class's largest weights."""
    kept = min(KEPT_WEIGHTS // classes, features)

    def largest(weights: Floats, intercept: float) -> SparseFitted:
        places = np.argpartition(-np.abs(weights), kept - 1)[:kept]
        return places, weights[places], intercept

    return sparse_weights(starmap(largest, fits), features)


def sparse_weights(fits: Iterable[SparseFitted], features: int) -> Arrays:
    """Stores the classes' weights as a sparse matrix, (features, classes)."""
    from scipy.sparse import csc_matrix

    small = ((at.astype(np.int32), weights.astype(np.float32), b) for at, weights, b in fits)
    places, values, intercepts = zip(*small, strict=True)
    starts = np.cumsum([0, *map(len, places)])
    shape = features, len(intercepts)
    matrix = csc_matrix((np.concatenate(values), np.concatenate(places), starts), shape)
    del places, values
    matrix.eliminate_zeros()
    by_feature = matrix.tocsr()
    return {
        "kept_weights": by_feature.data,
        "kept_classes": by_feature.indices,
        "kept_starts": by_feature.indptr,
        "intercepts": np.array(intercepts, np.float32),
    }


def is_pruned(arrays: Arrays) -> bool:
    return "kept_weights" in arrays


def pruned_margins(inputs: Any, arrays: Arrays) -> NDArray[np.float32]:
    """(texts, features) -> (texts, classes)."""
    from scipy.sparse import csr_matrix

    parts = arrays["kept_weights"], arrays["kept_classes"], arrays["kept_starts"]
    weights = csr_matrix(parts, shape=(inputs.shape[1], len(arrays["intercepts"])))
    return np.asarray(sparse_product(inputs, weights) + arrays["intercepts"])


def sparse_product(inputs: Any, weights: Any) -> NDArray[Any]:
    """Multiplies two sparse matrices, (texts, features) and (features, classes), into a dense one.

    Most of the work is on the few features that many texts and classes have. Their weights are made
    dense, and are then multiplied about ten times as fast.
    """
    inputs, classes = inputs.astype(weights.dtype), weights.shape[1]  # a copy
    if min(inputs.shape[0], classes) < LEAST_FOR_DENSE:
        return np.asarray((inputs @ weights).toarray())
    uses, sizes = np.bincount(inputs.indices, minlength=inputs.shape[1]), np.diff(weights.indptr)
    common = np.flatnonzero((uses > 4) & (sizes > classes / 10))
    common = common[np.argsort(-uses[common] * sizes[common])[: SCORES_AT_ONCE // classes]]
    found = inputs[:, common] @ weights[common].toarray()
    inputs.data[np.isin(inputs.indices, common, kind="table")] = 0
    inputs.eliminate_zeros()
    return np.asarray(found + (inputs @ weights).toarray())


def weights_of(fitted: Any) -> Arrays:
    """`coefficients`, (classes, features), and `intercepts`, (classes,)."""
    parts = {"coefficients": fitted.coef_, "intercepts": fitted.intercept_}
    if len(fitted.coef_) == 1:  # two classes share one margin
        parts = {name: np.concatenate([-part, part]) / 2 for name, part in parts.items()}
    return parts

"""The metrics, and each example's influence on them. Higher is better.

With one label to a text, `labels` and `predicted` are (examples,) positions in `classes`. With
several, they are (examples, classes) booleans. For a metric that ranks, `predicted` holds the class
scores. A macro average is over the classes that occur in `labels`, so every model is scored on the
same ones. scikit-learn's default also counts a class that is only predicted. A distance or
a cost is negated.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.errors import InputError, unknown
from gele_ray.stats.promises import evidence_for, precision_at, recall_at

ALL_SCORES_UP_TO_CLASSES = 256  # a run stores every class's score, which ROC AUC needs, up to here
HIGHEST_SCORES = 32  # with more classes, a text's other scores are stored as 0 and pack away
FUNCTION = "function:"  # begins the name under which a user's function is stored
LEAST_COST, MOST_COST = 1e-6, 1e6
_AMOUNT = re.compile(r"(.+?)=([-+.\deE]+)(?:,|$)", re.DOTALL)  # as in cost:spam=10,abuse=3

Floats = NDArray[np.float64]
Numbers = NDArray[Any]
Linearised = tuple[float, Floats]  # a score, and each example's influence on it
OrderRule = Literal["likeliest", "spread", "shares", "mean"]


class Counts(NamedTuple):
    """For each class: its right predictions, its true examples, and all its predictions."""

    hits: Floats
    true: Floats
    predicted: Floats

    @classmethod
    def of(cls, labels: Numbers, predicted: Numbers, classes: int) -> "Counts":
        hits = labels & predicted if labels.ndim == 2 else labels[labels == predicted]
        return cls(*(class_rows(answers, classes) * 1.0 for answers in (hits, labels, predicted)))

    @property
    def f1(self) -> Floats:
        return 2 * self.hits / np.maximum(self.true + self.predicted, 1)


def class_rows(labels: Numbers, classes: int) -> Numbers:
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=classes)


def is_right(labels: Numbers, predicted: Numbers) -> NDArray[np.bool_]:
    """Returns whether each example's prediction is exactly its label or labels."""
    same = np.asarray(labels == predicted)
    return np.asarray(same.all(axis=-1)) if labels.ndim == 2 else same


@dataclass(frozen=True)
class Metric:
    """All that depends on which metric a study has. `metric_of` gives one for a name."""

    title: str
    formula: Callable[["Metric", Numbers, Numbers], Linearised] | None = None
    weighs: Literal["examples", "classes", "class sizes", "one label"] = "classes"
    needs_scores: bool = False  # it ranks class scores, where the others count predictions
    is_for_one_label: bool = False  # to a text
    is_share_of: Literal["true", "predicted"] | None = None  # that one of its label's `Counts`
    needs_order: bool = False  # of the classes
    has_own_unit: bool = False  # its values are no shares, and may all be negative
    promises: Literal["recall", "precision"] | None = None  # of its label; the other is scored
    moves_threshold: bool = False  # the likeliest class is not the best answer by it
    lowest: float = 0
    when_diverged: float = 0.0  # what a search is told of such a run
    # The rules that may suit it, of which validation picks one: see blend.py and thresholds.py.
    rarity_powers: tuple[float, ...] = (0,)
    threshold_betas: tuple[float | None, ...] = (1,)
    order_rules: tuple[OrderRule, ...] = ("likeliest",)

    name: str = ""
    classes: Sequence[str] = ()
    order: Sequence[str] = ()  # from the lowest class to the highest; by default, `classes`

    def __str__(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        """What stands for it in a run's id."""
        return self.name

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def label(self) -> str | None:
        if self.weighs != "one label":
            return None
        return next(iter(self.amounts)) if self.promises else self.name.partition(":")[2]

    @property
    def amounts(self) -> dict[str, float]:
        """The number that its name gives each of some labels: a cost, or a promised share."""
        return _amounts(self.name) if self.promises or self.kind == "cost" else {}

    @property
    def promised(self) -> float:
        return next(iter(self.amounts.values()))

    @property
    def costs(self) -> Floats:
        """What it costs to miss each class."""
        amounts = self.amounts
        return np.array([amounts.get(name, 1.0) for name in self.classes])

    @property
    def main_label(self) -> str | None:
        """The label that it is about, or whose miss costs most."""
        return self.label or max(self.amounts, key=self.amounts.__getitem__, default=None)

    @property
    def is_function(self) -> bool:
        return self.formula is None

    @property
    def heading(self) -> str:
        """Its title above scores in points."""
        return self.title if self.has_own_unit else f"{self.title} (%)"

    def check_applies(self, owner: str) -> None:
        for label in {self.label, *self.amounts} - {None, *self.classes}:
            raise unknown("label", label, self.classes, f"metric {self} on {owner}")
        if self.needs_scores and len(self.classes) > ALL_SCORES_UP_TO_CLASSES:
            raise InputError(
                f"{self} needs every class's score, which is stored for up to "
                f"{ALL_SCORES_UP_TO_CLASSES} classes, and {owner} has {len(self.classes):,}."
            )

    def class_weights(self, labels: Numbers) -> Floats:
        """Returns the weight of each class in the metric; all zeros where only examples count."""
        if self.weighs in ("examples", "one label"):
            return np.array([name == self.label for name in self.classes], dtype=np.float64)
        rows = class_rows(labels, len(self.classes))
        weights = rows if self.weighs == "class sizes" else rows > 0
        return np.asarray(weights / max(weights.sum(), 1))

    def bounds(self, labels: Numbers) -> tuple[float, float]:
        """Returns the scores of the worst and of the best answers to these labels."""
        if self.kind == "cost":
            return self.score(labels, ~labels if labels.ndim == 2 else labels + 1), 0
        if self.has_own_unit:  # a distance
            return 1 - len(self.order or self.classes), 0
        return self.lowest, 1

    def places(self, labels: Numbers, predicted: Numbers) -> tuple[Floats, Floats]:
        """Returns both as places in the order. An answer that is no class is as far off as any."""
        order = {name: place for place, name in enumerate(self.order or self.classes)}
        places, top = np.array([order.get(name, np.nan) for name in self.classes]), len(order) - 1
        true, given = places[labels] * 1.0, places[predicted]
        return true, np.where(np.isnan(given), top * (2 * true < top), given)

    def worst_miss(self, labels: Numbers) -> float:
        """What the worst answer to a typical example costs, where 1 is its share of the scale."""
        if self.kind == "cost":
            return float(self.costs.max()) / -self.bounds(labels)[0]
        if self.kind != "kappa":
            return 1.0
        true, top = self.places(labels, labels)[0], len(self.order or self.classes) - 1
        return float(np.mean(np.maximum(true, top - true) ** 2) / (2 * true.var() or 1))

    @property
    def rare_miss(self) -> float:
        """What the dearest miss costs beyond any other error. A sample may hold none of those."""
        return max(float(self.costs.max()) - 1, 0) if self.kind == "cost" else 0.0

    def score(self, labels: Numbers, predicted: Numbers) -> float:
        return self.linearised(labels, predicted)[0]

    def score_of_part(self, labels: Numbers, predicted: Numbers) -> float:
        """Scores a few of a split's examples. NaN where they are too few for a score."""
        return self.score(labels, predicted)

    def linearised(self, labels: Numbers, predicted: Numbers) -> Linearised:
        """Returns the score, and each example's influence on it.

        The influences average 0. On another sample of examples the score would move by about the
        mean of that sample's influences, so their variance gives its sampling error, even for F1.
        """
        assert self.formula, "a function's name alone cannot score"
        return self.formula(self, labels, predicted)

    def resampled(
        self, labels: Numbers, predicted: Numbers, clusters: Numbers | None
    ) -> Floats | None:
        """Returns the score on each bootstrap sample where it has no influences, else None."""
        return None


AnyMetric = Metric | str  # a name will do, but for a user's function


def _accuracy(metric: Metric, labels: Numbers, predicted: Numbers) -> Linearised:
    right = is_right(labels, predicted)
    return float(right.mean()), right.astype(np.float64) - float(right.mean())


def _of_counts(
    with_slopes: Callable[[Counts, Floats], tuple[float, Counts]],
    metric: Metric,
    labels: Numbers,
    predicted: Numbers,
) -> Linearised:
    """`with_slopes` gives the value, and its derivative by each count, for the classes' weights."""
    counts = Counts.of(labels, predicted, len(metric.classes))
    value, slopes = with_slopes(counts, metric.class_weights(labels))
    if labels.ndim == 2:
        parts = zip((labels & predicted, labels, predicted), slopes, strict=True)
        terms = sum(np.einsum("ec,c->e", marks, slope) for marks, slope in parts)
    else:
        terms = (labels == predicted) * slopes.hits[labels] + slopes.true[labels]
        terms += slopes.predicted[predicted]
    return value, np.asarray(len(labels) * (terms - np.mean(terms)))


def _f_score(counts: Counts, weights: Floats, beta: float = 1) -> tuple[float, Counts]:
    """With a `beta` of 0 it is the precision."""
    total = np.maximum(beta**2 * counts.true + counts.predicted, 1)
    each, slope = (1 + beta**2) * counts.hits / total, weights / total
    slopes = Counts((1 + beta**2) * slope, -(beta**2) * slope * each, -slope * each)
    return float((each * weights).sum()), slopes


def _weighted_f1(counts: Counts, weights: Floats) -> tuple[float, Counts]:
    value, slopes = _f_score(counts, weights)
    by_weights = (counts.f1 - value) / max(counts.true.sum(), 1)  # which are counts too
    return value, slopes._replace(true=slopes.true + by_weights)


def _micro_f1(counts: Counts, weights: Floats) -> tuple[float, Counts]:
    ones, total = np.ones_like(weights), max(counts.true.sum() + counts.predicted.sum(), 1)
    value = 2 * counts.hits.sum() / total
    return float(value), Counts(2 * ones / total, -value * ones / total, -value * ones / total)


def _recall(counts: Counts, weights: Floats) -> tuple[float, Counts]:
    recall, slope = counts.hits / np.maximum(counts.true, 1), weights / np.maximum(counts.true, 1)
    return float(weights @ recall), Counts(slope, -slope * recall, 0 * weights)


def _mcc(counts: Counts, weights: Floats) -> tuple[float, Counts]:
    (hits, true, predicted), ones = counts, np.ones_like(weights)
    n = true.sum()
    true_spread, predicted_spread = n**2 - true @ true, n**2 - predicted @ predicted
    if not (scale := np.sqrt(true_spread * predicted_spread)):
        return 0.0, Counts(0 * ones, 0 * ones, 0 * ones)
    value = (n * hits.sum() - true @ predicted) / scale
    by_true = value * true / true_spread - predicted / scale
    by_predicted = value * predicted / predicted_spread - true / scale
    return float(value), Counts(n * ones / scale, by_true, by_predicted)


def _kappa(metric: Metric, labels: Numbers, predicted: Numbers) -> Linearised:
    """Cohen's, with quadratic weights: 1 less the squared distance over that of chance."""
    true, given = metric.places(labels, predicted)
    if not (by_chance := true.var() + given.var() + (true.mean() - given.mean()) ** 2):
        return 0.0, np.zeros(len(labels))
    squares, of_chance = (
        (true - given) ** 2,
        (true - given.mean()) ** 2 + (given - true.mean()) ** 2,
    )
    ratio = squares.mean() / by_chance
    terms = (ratio * of_chance - squares) / by_chance
    return float(1 - ratio), terms - terms.mean()


def _mean_distance(metric: Metric, labels: Numbers, predicted: Numbers) -> Linearised:
    terms = 0.0 - np.abs(np.subtract(*metric.places(labels, predicted)))
    return float(terms.mean()), terms - terms.mean()


def _cost(metric: Metric, labels: Numbers, predicted: Numbers) -> Linearised:
    if labels.ndim == 2:
        terms = 0.0 - (labels & ~predicted) @ metric.costs - (predicted & ~labels).sum(axis=1)
    else:
        terms = 0.0 - metric.costs[labels] * (labels != predicted)
    return float(terms.mean()), terms - terms.mean()


def _beside_the_promise(metric: Metric, labels: Numbers, scores: Numbers) -> Linearised:
    """Each model gets the threshold that just keeps the promise on these texts. At thresholds from
    validation, luck would make one of two equal models more precise, and the other find more."""
    number = list(metric.classes).index(metric.label or "")
    other = precision_at if metric.promises == "recall" else recall_at
    if number >= scores.shape[1]:  # a fold's train split lacks it
        return 0.0, np.zeros(len(labels))
    evidence = evidence_for(number, scores, labels.ndim == 1)
    return other(metric.promised, evidence, _has_class(labels, number))


def _roc_auc(metric: Metric, labels: Numbers, scores: Numbers) -> Linearised:
    """The mean of each class's area against the rest, with DeLong's terms as the influences."""
    areas, influence = [], np.zeros(len(labels))
    for number, column in enumerate(scores.T):
        positive = _has_class(labels, number)
        if 0 < (share := positive.mean()) < 1:
            beats = _share_below(column[positive], column[~positive])
            beaten = 1 - _share_below(column[~positive], column[positive])
            areas.append(area := beats.mean())
            influence[positive] += (beats - area) / share
            influence[~positive] += (beaten - area) / (1 - share)
    return (float(np.mean(areas)), influence / len(areas)) if areas else (0.5, influence)


def _share_below(values: Numbers, others: Numbers) -> Floats:
    """For each value, the share of the others that are lower. A tie counts half."""
    ordered = np.sort(others)
    places = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(places / (2 * len(others)))


def _average_precision(metric: Metric, labels: Numbers, scores: Numbers) -> Linearised:
    """The mean, over a class's examples, of the precision of a threshold at that one's score."""
    weights, value, influence = metric.class_weights(labels), 0.0, np.zeros(len(labels))
    for number in np.flatnonzero(weights * class_rows(labels, len(weights))).tolist():
        positive = _has_class(labels, number)
        _, rank = np.unique(-scores[:, number], return_inverse=True)  # equal scores share one
        found, reached = np.bincount(rank, positive), np.bincount(rank).cumsum()  # (ranks,)
        precision = found.cumsum() / reached
        mean = found @ precision / found.sum()
        # An example also counts in the precision at every rank from its own down.
        shares = np.stack([found, found * precision]) / reached
        as_hit, as_answer = shares[:, ::-1].cumsum(axis=1)[:, ::-1]
        slopes = positive * (precision - mean + as_hit)[rank] - as_answer[rank]
        value += weights[number] * mean
        influence += weights[number] * slopes / positive.mean()
    return float(value), influence


def _has_class(labels: Numbers, number: int) -> NDArray[np.bool_]:
    return np.asarray(labels[:, number] if labels.ndim == 2 else labels == number)


_F1, _RECALL = partial(_of_counts, _f_score), partial(_of_counts, _recall)
_F2, _PRECISION = (partial(_of_counts, partial(_f_score, beta=beta)) for beta in (2, 0))
_of_label = partial(Metric, weighs="one label")
_of_order = partial(Metric, weighs="examples", is_for_one_label=True, needs_order=True)
_of_promise = partial(
    _of_label, formula=_beside_the_promise, needs_scores=True, moves_threshold=True
)
_FOR_RARE_CLASSES: tuple[OrderRule, ...] = ("likeliest", "shares")
METRICS = {
    "accuracy": Metric("accuracy", _accuracy, "examples", threshold_betas=(None,)),
    "macro_f1": Metric("macro-F1", _F1, rarity_powers=(0.5,), order_rules=_FOR_RARE_CLASSES),
    "micro_f1": Metric("micro-F1", partial(_of_counts, _micro_f1), "examples"),
    "weighted_f1": Metric("weighted F1", partial(_of_counts, _weighted_f1), "class sizes"),
    "balanced_accuracy": Metric(
        "balanced accuracy",
        _RECALL,
        is_for_one_label=True,
        rarity_powers=(1,),
        order_rules=_FOR_RARE_CLASSES,
    ),
    "mcc": Metric("MCC", partial(_of_counts, _mcc), is_for_one_label=True, lowest=-1),
    "kappa": _of_order(
        "quadratic kappa", _kappa, lowest=-1, when_diverged=-1, order_rules=("spread", "shares")
    ),
    "mean_distance": _of_order(
        "\N{MINUS SIGN}100 \N{MULTIPLICATION SIGN} mean distance",
        _mean_distance,
        has_own_unit=True,
        when_diverged=-math.inf,
        order_rules=("mean", "spread", "shares"),
    ),
    "roc_auc": Metric("ROC AUC", _roc_auc, needs_scores=True),
    "average_precision": Metric("average precision", _average_precision, needs_scores=True),
    "f1:<label>": _of_label("F1 of {}", _F1, moves_threshold=True),
    "f2:<label>": _of_label(
        "F2 of {}", _F2, is_share_of="true", moves_threshold=True, threshold_betas=(2,)
    ),
    "recall:<label>": _of_label("recall of {}", _RECALL, is_share_of="true"),
    "precision:<label>": _of_label("precision of {}", _PRECISION, is_share_of="predicted"),
    "average_precision:<label>": _of_label(
        "average precision of {}", _average_precision, needs_scores=True, is_share_of="true"
    ),
    "min_recall:<label>=<share>": _of_promise(
        "precision of {} at {}% recall", promises="recall", is_share_of="predicted"
    ),
    "min_precision:<label>=<share>": _of_promise(
        "recall of {} at {}% precision", promises="precision", is_share_of="true"
    ),
    "cost:<label>=<cost>": Metric(
        "negated cost per 100 texts",
        _cost,
        "examples",
        has_own_unit=True,
        moves_threshold=True,
        when_diverged=-math.inf,
    ),
}
# Nothing is known of a user's function, so it is treated with the care that macro-F1 needs.
_ANY_FUNCTION = Metric(
    "100 \N{MULTIPLICATION SIGN} {}",
    has_own_unit=True,
    lowest=-math.inf,
    when_diverged=-math.inf,
    rarity_powers=(0, 0.5, 1),
    threshold_betas=(1, None, 2, 0.5),
    order_rules=get_args(OrderRule),
)


def check_metric(name: object) -> None:
    """Refuses what is not the name of one of `METRICS`."""
    if not isinstance(name, str) or _listed_as(name) not in METRICS:
        raise unknown("metric", name, METRICS)
    metric = metric_of(name)
    if metric.promises and not (len(metric.amounts) == 1 and 0 < metric.promised < 1):
        raise InputError(
            f"A promised {metric.promises} is for one label, and lies above 0 and below 1, as in "
            f"spam=0.95. It cannot be {name.partition(':')[2]}."
        )
    for label, cost in metric.amounts.items():
        if not (metric.promises or LEAST_COST <= cost <= MOST_COST):
            raise InputError(
                f"The cost of missing {label!r} must be from {LEAST_COST:f} to {MOST_COST:,.0f}, "
                f"not {cost:g}."
            )


def metric_of(metric: AnyMetric, classes: Sequence[str] | None = None) -> Metric:
    """Returns the metric, ready to score labels that are positions in `classes`."""
    if isinstance(metric, str):
        kind = _ANY_FUNCTION if metric.startswith(FUNCTION) else METRICS[_listed_as(metric)]
        metric = replace(kind, name=metric)
        share = f"{100 * metric.promised:g}" if metric.promises else None
        about = metric.label or metric.name.partition(":")[2]
        metric = replace(metric, title=kind.title.format(about, share))
    return metric if classes is None else replace(metric, classes=classes)


def metric_title(metric: AnyMetric) -> str:
    return metric_of(metric).title


def score(metric: AnyMetric, labels: Numbers, predicted: Numbers, classes: Sequence[str]) -> float:
    return metric_of(metric, classes).score(labels, predicted)


def linearised(
    metric: AnyMetric, labels: Numbers, predicted: Numbers, classes: Sequence[str]
) -> Linearised:
    return metric_of(metric, classes).linearised(labels, predicted)


def _listed_as(name: str) -> str:
    kind, _, label = name.partition(":")
    return next((key for key in METRICS if label and key.startswith(f"{kind}:")), name)


def _amounts(name: str) -> dict[str, float]:
    given = name.partition(":")[2]
    try:
        pairs = [(label, float(number)) for label, number in _AMOUNT.findall(given)]
    except ValueError:
        pairs = []
    if not pairs or _AMOUNT.sub("", given) or len(dict(pairs)) < len(pairs):
        raise InputError(
            f"{name.partition(':')[0]} takes each label once, with its number, as in spam=0.95 or "
            f"spam=10. It cannot be {given!r}."
        )
    return dict(pairs)

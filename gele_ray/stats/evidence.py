"""Computes a model's scores, and their variation over runs and examples, from its predictions.

A replicate is one independent repeat of a model: a seed, or a whole search with all its seeds.
A cluster is one independent draw from the data: a text with its copies, or a group of texts.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gele_ray.stats.metrics import AnyMetric, Floats, Metric, Numbers, class_rows, metric_of
from gele_ray.stats.resampling import DRAWS, bootstrap_samples

RARE_CLASS_ROWS = 20  # with fewer, the normal approximation to a class's score fails
FOLD_INFLATION = 1.5  # folds share training rows, so their pooled examples are not independent


@dataclass(frozen=True)
class Predictions:
    """A model's predictions on one split. Compared models share `labels` and `classes`."""

    labels: Numbers  # (examples,) positions in `classes`, or (examples, classes) booleans
    predicted: Numbers  # the same for each run, (runs, ...)
    classes: Sequence[str]
    deterministic: bool = False
    scores: Numbers | None = None  # (runs, examples, classes), where the metric needs them
    replicates: Numbers | None = None  # (runs,); by default each run is its own
    groups: Numbers | None = None  # (examples,), numbered from 0; by default each is its own
    texts: Numbers | None = None  # the same, equal for copies of one text
    cross_validated: bool = False
    instability: float = 0.0  # with folds: see `intervals.instability`
    may_fail: bool = False  # its family is known for seeds that fail to learn

    def as_trained(self) -> "Predictions":
        """Returns the runs as one fixed model, so that only the examples' luck remains."""
        return replace(self, deterministic=True, replicates=np.zeros(len(self.predicted), np.int64))

    @property
    def clusters(self) -> Numbers | None:
        return self.texts if self.groups is None else self.groups

    def distinct_labels(self) -> Numbers:
        """Returns the labels without those of a text's further copies."""
        if self.texts is None:
            return self.labels
        return self.labels[np.unique(self.texts, return_index=True)[1]]

    def consensus(self) -> Numbers:
        """Returns a number for each example's prediction if all runs agree on it, else -1."""
        answers = self.predicted
        if self.labels.ndim == 2:  # a hash of each set of labels
            codes = np.random.default_rng(0).integers(1 << 40, size=len(self.classes))
            answers = np.einsum("rec,c->re", answers, codes)
        return np.where((answers == answers[0]).all(axis=0), answers[0], -1)

    def runs_for(self, metric: Metric) -> Numbers:
        """Returns what the metric reads of each run: its answers, or its class scores."""
        runs = self.scores if metric.needs_scores else self.predicted
        assert runs is not None
        return runs

    def replicate_scores(self, metric: AnyMetric) -> Floats:
        metric = metric_of(metric, self.classes)
        return self.by_replicate([metric.score(self.labels, run) for run in self.runs_for(metric)])

    def linearised(self, metric: Metric) -> tuple[Floats, Floats]:
        """Returns each replicate's score, and its influences, (replicates, examples)."""
        found = [metric.linearised(self.labels, run) for run in self.runs_for(metric)]
        scores, influence = map(self.by_replicate, zip(*found, strict=True))
        return scores, influence

    def by_replicate(self, by_run: Sequence[float | Floats]) -> Floats:
        if self.replicates is None:
            return np.array(by_run)
        members = np.unique(self.replicates)[:, None] == self.replicates
        return np.asarray(members / members.sum(axis=1, keepdims=True) @ np.array(by_run))

    def rows_behind(self, metric: Metric) -> Numbers:
        """Counts the distinct examples on which each class's part in the score rests."""
        rows = class_rows(self.distinct_labels(), len(self.classes))
        if metric.is_share_of != "predicted":
            return rows
        answered = np.mean([class_rows(run, len(self.classes)) for run in self.predicted], axis=0)
        return np.asarray(answered * len(self.distinct_labels()) / len(self.labels))


@dataclass(frozen=True)
class Sample:
    """What the examples of one split contribute to a score and its variance."""

    influence: Floats  # (clusters,), averaged over replicates
    noise: float  # the variance of an influence from one replicate to the next
    consensus: Numbers  # (examples,)
    clusters: Numbers | None  # (examples,); None if each is its own
    has_groups: bool
    texts: int  # distinct ones
    inflation: float
    has_rare_class: bool
    step: float  # about the most that one example's answer can move the score
    class_share: float  # of the class that gives that step, in the score
    unseen_variance: float = 0.0  # of one more costly miss than the examples show
    # For a metric function: the same with the bootstrap's terms, and whether only those will do.
    resampled: Callable[[], "Sample"] | None = None
    needs_bootstrap: bool = False

    def clusters_among(self, chosen: Numbers) -> int:
        """Counts the clusters that hold any of the chosen examples."""
        return int(chosen.sum()) if self.clusters is None else len(np.unique(self.clusters[chosen]))

    @property
    def group_freedom(self) -> float:
        """One less than Kish's effective number of groups, which is small if a few are large."""
        if self.clusters is None:
            return math.inf
        shares = np.bincount(self.clusters) / len(self.clusters)
        return max(1 / float(shares @ shares) - 1, 1)


@dataclass(frozen=True)
class ModelScores:
    scores: Floats  # (replicates,)
    samples: Sequence[Sample]  # one for a metric; for Drop, one for each of its two splits
    deterministic: bool
    span: float = 1.0  # from the worst score to the best

    @property
    def seed_variance(self) -> float:
        fixed = self.deterministic or len(self.scores) < 2
        return 0.0 if fixed else float(self.scores.var(ddof=1))


def of_metric(metric: AnyMetric, model: Predictions) -> ModelScores:
    metric = metric_of(metric, model.classes)
    scores, influence = model.linearised(metric)
    sample = _sample(metric, influence, model, np.ones(len(scores)))
    return ModelScores(scores, [sample], model.deterministic, _span(metric, model))


def of_drop(metric: AnyMetric, test: Predictions, cross: Predictions) -> ModelScores | None:
    """Scores Drop, (test - cross) / |test|, for each replicate.

    None if a test score is 0. Only one with a unit of its own may be lower, as a negated cost is.
    """
    metric = metric_of(metric, test.classes)
    on_test, test_influence = test.linearised(metric)
    on_cross, cross_influence = cross.linearised(metric)
    if (on_test == 0 if metric.has_own_unit else on_test <= 0).any():
        return None
    sign = np.sign(on_test)
    by_test, by_cross = sign * on_cross / on_test**2, -sign / on_test  # Drop's derivatives
    samples = [
        _sample(metric, test_influence, test, by_test),
        _sample(metric, cross_influence, cross, by_cross),
    ]
    return ModelScores(sign * (1 - on_cross / on_test), samples, test.deterministic)


def _span(metric: Metric, model: Predictions) -> float:
    lowest, highest = metric.bounds(model.labels)
    return (highest - lowest or 1.0) if metric.has_own_unit else 1.0


def _sample(metric: Metric, influence: Floats, model: Predictions, slopes: Floats) -> Sample:
    """`slopes` say how far each replicate's figure moves with its score on this split."""
    terms = np.array([_by_cluster(own, model.clusters) for own in influence * slopes[:, None]])
    texts, weights = len(model.distinct_labels()), metric.class_weights(model.labels)
    rows = model.rows_behind(metric)[weights > 0]
    steps = np.append(weights[weights > 0] / np.maximum(rows, 1), 1 / texts)
    shares = np.append(weights[weights > 0], 1)
    scale = abs(slopes.mean()) * _span(metric, model)
    sample = Sample(
        terms.mean(axis=0),
        _noise(terms),
        np.full(len(model.labels), -1) if metric.needs_scores else model.consensus(),
        model.clusters,
        model.groups is not None,
        texts,
        FOLD_INFLATION if model.cross_validated else 1.0,
        has_rare_class=bool((rows < RARE_CLASS_ROWS).any()),
        step=scale * float(steps.max()) * metric.worst_miss(model.labels),
        class_share=scale * float(shares[steps.argmax()]),
        unseen_variance=float(slopes.mean() * metric.rare_miss / texts) ** 2,
    )
    if not metric.is_function:
        return sample
    found = [metric.resampled(model.labels, run, model.clusters) for run in model.predicted]

    @cache
    def resampled() -> Sample:
        # A run that the jackknife suits may be compared with one that it does not. Its influences
        # then say what it would score on the same bootstrap samples.
        samples = bootstrap_samples(len(model.labels), model.clusters)
        scores = np.array([influence[:, drawn].mean(axis=1) for drawn in samples]).T
        scores += model.by_replicate([np.zeros(DRAWS) if own is None else own for own in found])
        # Scaled to stand in for the clusters' terms, with Bessel's correction for a few clusters.
        clusters = len(sample.influence)
        factors = slopes[:, None] * math.sqrt(DRAWS * clusters / max(clusters - 1, 1))
        terms = factors * (scores - scores.mean(axis=1, keepdims=True))
        return replace(sample, influence=terms.mean(axis=0), noise=_noise(terms))

    return replace(sample, resampled=resampled, needs_bootstrap=any(f is not None for f in found))


def _noise(terms: Floats) -> float:
    """The residual mean square of a replicates-by-clusters analysis of variance."""
    freedom = (terms.shape[0] - 1) * (terms.shape[1] - 1)
    return float(((terms - terms.mean(axis=0)) ** 2).sum()) / freedom if freedom else 0.0


def _by_cluster(influence: Floats, groups: Numbers | None) -> Floats:
    """Sums the influences in each group, scaled so that they can stand in for examples' own.

    A large group pulls the mean towards itself, which hides part of its deviation. Dividing by
    the root of the others' share puts that back (Bell and McCaffrey's correction, CR2).
    """
    if groups is None:
        return influence
    sizes, examples = np.bincount(groups), len(groups)
    scale = np.sqrt(len(sizes) * (len(sizes) - 1) / np.maximum(examples - sizes, 1) / examples)
    return np.asarray(np.bincount(groups, influence) * scale)

"""Computes a model's scores, and their variation over runs and examples, from its predictions.

A replicate is one independent repeat of a model: a seed, or a whole search with all its seeds.
A cluster is one independent draw from the data: a text with its copies, or a group of texts.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gele_ray.stats.metrics import (
    Floats,
    Numbers,
    class_rows,
    class_weights,
    linearised,
    needs_scores,
)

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

    def linearised(self, metric: str) -> tuple[Floats, Floats]:
        """Returns each replicate's score, and its influences, (replicates, examples)."""
        runs = self.scores if needs_scores(metric) else self.predicted
        assert runs is not None
        found = [linearised(metric, self.labels, run, self.classes) for run in runs]
        scores, influence = (np.array(part) for part in zip(*found, strict=True))
        if self.replicates is None:
            return scores, influence
        members = np.unique(self.replicates)[:, None] == self.replicates
        means = members / members.sum(axis=1, keepdims=True)
        return means @ scores, means @ influence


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

    @property
    def seed_variance(self) -> float:
        fixed = self.deterministic or len(self.scores) < 2
        return 0.0 if fixed else float(self.scores.var(ddof=1))


def of_metric(metric: str, model: Predictions) -> ModelScores:
    scores, influence = model.linearised(metric)
    return ModelScores(scores, [_sample(metric, influence, model)], model.deterministic)


def of_drop(metric: str, test: Predictions, cross: Predictions) -> ModelScores | None:
    """Scores Drop, 1 - cross / test, for each replicate. None unless all test scores exceed 0."""
    on_test, test_influence = test.linearised(metric)
    on_cross, cross_influence = cross.linearised(metric)
    if (on_test <= 0).any():
        return None
    by_test, by_cross = on_cross / on_test**2, -1 / on_test  # Drop's derivatives
    samples = [
        _sample(metric, map(np.multiply, test_influence, by_test), test, abs(by_test.mean())),
        _sample(metric, map(np.multiply, cross_influence, by_cross), cross, abs(by_cross.mean())),
    ]
    return ModelScores(1 - on_cross / on_test, samples, test.deterministic)


def _sample(
    metric: str, influence: Iterable[Floats], model: Predictions, slope: float = 1.0
) -> Sample:
    terms = np.array([_by_cluster(terms, model.clusters) for terms in influence])
    replicates, clusters = terms.shape
    mean = terms.mean(axis=0)
    # The residual mean square of a replicates-by-clusters analysis of variance.
    freedom = (replicates - 1) * (clusters - 1)
    noise = float(((terms - mean) ** 2).sum()) / freedom if freedom else 0.0

    distinct, weights = model.distinct_labels(), class_weights(metric, model.labels, model.classes)
    rows = class_rows(distinct, len(model.classes))[weights > 0]
    steps = np.append(weights[weights > 0] / np.maximum(rows, 1), 1 / len(distinct))
    shares = np.append(weights[weights > 0], 1)
    return Sample(
        mean,
        noise,
        np.full(len(model.labels), -1) if needs_scores(metric) else model.consensus(),
        model.clusters,
        model.groups is not None,
        len(distinct),
        FOLD_INFLATION if model.cross_validated else 1.0,
        has_rare_class=bool((rows < RARE_CLASS_ROWS).any()),
        step=slope * float(steps.max()),
        class_share=slope * float(shares[steps.argmax()]),
    )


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

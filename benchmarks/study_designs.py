"""Simulated studies of equal models, for each design that `benchmarks.calibration` checks.

A design is a function from a random generator to the weights and predictions of one contrast. The
first model is the one that the benchmark makes worse, when it needs a true gap.
"""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
from scipy.special import expit, ndtri, softmax
from sklearn.tree import DecisionTreeClassifier

from gele_ray.models.spaces import Range
from gele_ray.search.suggestions import Suggestions
from gele_ray.stats.evidence import Predictions

TRIALS, REAL_SEARCHES = 12, 300


def answers(labels, ease, shifts, rng, **design):
    """Two-class predictions. `ease` is each example's logit; `shifts` move each run's accuracy."""
    right = expit(ease + rng.standard_normal(len(labels)))
    doubt = right * (1 - right)
    wrong = rng.random((len(shifts), len(labels))) >= right + np.c_[shifts] * doubt / doubt.mean()
    return Predictions(labels, labels ^ wrong, "ab", len(shifts) == 1, **design)


def examples(count, rng):
    return rng.integers(2, size=count), 2.7 + 3 * rng.standard_normal(count)


@cache
def winners(ruggedness, seed_spread):
    """How far the true accuracy of each of many real TPE searches' winners lies from their mean."""
    space, rng = dict.fromkeys("xyz", Range(0, 1, False, None, False)), np.random.default_rng(0)

    def quality(params):
        x, y, z = params.values()
        return -ruggedness * ((x - 0.7) ** 2 + 0.5 * (y - 0.3) ** 2 + 0.1 * np.sin(9 * z) ** 2)

    found = []
    for seed in range(REAL_SEARCHES):
        search, tried = Suggestions(space, dict.fromkeys(space, 0.1), TRIALS, 2, str, [], seed), []
        while batch := search.ask():
            for params in batch:
                tried.append((quality(params) + rng.normal(0, seed_spread), quality(params)))
                search.tell(params, tried[-1][0])
        found.append(max(tried)[1])
    return np.array(found) - np.mean(found)


def searches(count, seeds, ruggedness, seed_spread, rng):
    """Each model draws its searches from the same real ones."""
    labels, ease = examples(4000, rng)
    for weight in (1, -1):
        luck = np.repeat(rng.choice(winners(ruggedness, seed_spread), count), seeds)
        shifts = luck + rng.normal(0, seed_spread, len(luck))
        by_search = np.repeat(np.arange(count), seeds)
        yield weight, answers(labels, ease, shifts, rng, replicates=by_search)


def groups(count, inequality, strength, seeds, rng):
    """Groups of log-normal size, each of which suits one model better than the other."""
    group = np.repeat(
        np.arange(count), np.ceil(15 * rng.lognormal(0, inequality, count)).astype(int)
    )
    labels, ease = examples(len(group), rng)
    for weight in (1, -1):
        suits = strength * rng.standard_normal(count)[group]
        shifts = rng.normal(0, 0.005, seeds) * (seeds > 1)
        yield weight, answers(labels, ease + suits, shifts, rng, groups=group)


def ridge(inputs, labels, others):
    weights = np.linalg.solve(
        inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ (labels - 0.5)
    )
    return others @ weights > 0


def tree(inputs, labels, others):
    return DecisionTreeClassifier(max_depth=4, random_state=0).fit(inputs, labels).predict(others)


def folds(count, rows, learner, width, rng):
    """Two real learners, each on its own equally good view of the rows."""
    labels, shared = rng.integers(2, size=rows), rng.standard_normal((rows, width))
    fold = np.argsort(np.argsort(labels, kind="stable")) % count
    for weight in (1, -1):
        noise = 0.7 * (shared + rng.standard_normal(shared.shape))
        inputs, predicted = np.c_[labels - 0.5] * 1.8 / width**0.5 + noise, np.zeros(rows, int)
        for test in fold == np.c_[:count]:
            fit = {"ridge": ridge, "tree": tree}[learner]
            predicted[test] = fit(inputs[~test], labels[~test], inputs[test])
        yield weight, Predictions(labels, predicted[None], "ab", True, cross_validated=True)


def classes(shares, rows, seeds, rng):
    """Predictions with class scores, for any number of classes."""
    labels = rng.choice(len(shares), rows, p=shares)
    shared = 3 * np.eye(len(shares))[labels] + 1.5 * rng.standard_normal((rows, len(shares)))
    for weight in (1, -1):
        own = shared + 0.7 * rng.standard_normal(shared.shape)
        bias = 0.1 * (seeds > 1) * rng.standard_normal((seeds, 1, len(shares)))
        scores = softmax(own + bias + 0.5 * rng.standard_normal((seeds, *own.shape)), axis=2)
        names = list(map(str, range(len(shares))))
        yield weight, Predictions(labels, scores.argmax(axis=2), names, seeds == 1, scores)


def ratings(shares, rows, seeds, far_misses, rng):
    """Ordered classes. Most answers are near the label, and a share of them is anywhere."""
    level, names = rng.standard_normal(rows), list(map(str, range(len(shares))))
    cuts, shared = ndtri(np.cumsum(shares)[:-1]), 0.8 * level + 0.45 * rng.standard_normal(rows)
    labels = np.digitize(level, cuts)
    for weight in (1, -1):
        bias = 0.1 * (seeds > 1) * rng.standard_normal((seeds, 1))
        own = shared + 0.3 * rng.standard_normal(rows) + bias
        near = np.digitize(own + 0.2 * rng.standard_normal((seeds, rows)), cuts)
        predicted = np.where(
            rng.random(rows) < far_misses, rng.integers(len(names), size=rows), near
        )
        yield weight, Predictions(labels, predicted, names, seeds == 1)


def several_labels(rates, rows, seeds, rng):
    """Multi-label predictions. A text's labels are correlated, and so are its errors."""
    topic, hard = rng.standard_normal((2, rows, 1))
    latent = 0.7 * topic + 0.71 * rng.standard_normal((rows, len(rates)))
    labels = latent > ndtri(1 - np.array(rates))
    shared = latent + 0.4 * hard + 0.4 * rng.standard_normal(latent.shape)
    for weight in (1, -1):
        own = shared + 0.3 * rng.standard_normal(latent.shape)
        bias = 0.05 * (seeds > 1) * rng.standard_normal((seeds, 1, len(rates)))
        scores = own + bias + 0.2 * rng.standard_normal((seeds, *own.shape))
        predicted, names = (
            scores > 1.1 * ndtri(1 - np.array(rates)),
            list(map(str, range(len(rates)))),
        )
        yield weight, Predictions(labels, predicted, names, seeds == 1)


def interaction(rows, seeds, spread, rng):
    """A grid of two factors whose effects are real, and add up."""
    labels, ease = examples(rows, rng)
    for weight, effects in ((1, 0.03), (-1, 0.02), (-1, 0.01), (1, 0)):
        yield weight, answers(labels, ease, effects + rng.normal(0, spread, seeds), rng)


def made_worse(model, share, rng):
    """The model with a wrong answer, in every run, on that share of the examples."""
    spoilt = rng.random(len(model.labels)) < share
    if model.labels.ndim == 2:  # it answers no label there
        return replace(model, predicted=model.predicted & ~np.c_[spoilt])
    wrong = (model.labels + 1) % len(model.classes)
    model = replace(model, predicted=np.where(spoilt, wrong, model.predicted))
    if model.scores is None:
        return model
    return replace(model, scores=np.where(np.c_[spoilt], np.roll(model.scores, 1, 2), model.scores))


def _settings(design, metrics, *levels):
    return [(partial(design, *own), metric) for own in product(*levels) for metric in metrics]


NEW_METRICS = ["micro_f1", "weighted_f1", "balanced_accuracy", "mcc", "roc_auc"]
LABEL_METRICS = ["recall:1", "precision:1", "f2:1", "average_precision"]
SHARES = [(0.5, 0.5), (0.95, 0.05), (0.6, 0.2, 0.1, 0.07, 0.03)]
RATINGS = [(0.2,) * 5, (0.01, 0.05, 0.3, 0.4, 0.22, 0.02), (0.2, *[0.05] * 7, 0.15, 0.3)]
RATES = [(0.4, 0.2, 0.1), (0.3, 0.1, 0.05, 0.03, 0.02, 0.01, 0.01, 0.005)]
DESIGNS = {
    "searches": _settings(searches, ["accuracy"], [3, 5], [1, 3], [0.03, 0.1], [0.003, 0.01]),
    "groups": _settings(groups, ["accuracy"], [10, 30, 200], [0.5, 1.2], [0, 1], [1, 3])
    + _settings(groups, ["macro_f1"], [6, 10, 50], [1], [1], [3]),
    "folds": _settings(folds, ["accuracy"], [5, 10], [200, 1000, 5000], ["ridge"], [5, 40])
    + _settings(folds, ["accuracy"], [5], [200], ["tree"], [3]),
    "metrics": _settings(classes, NEW_METRICS, SHARES, [300, 2000], [1, 3]),
    "label metrics": _settings(classes, LABEL_METRICS, SHARES, [300, 2000], [1, 3]),
    "ordered": _settings(ratings, ["kappa", "mean_distance"], RATINGS, [150, 2000], [1, 3], [0.02]),
    "multi-label": _settings(
        several_labels, ["micro_f1", "macro_f1", "accuracy"], RATES, [300, 2000], [1, 3]
    ),
    "interactions": _settings(interaction, ["accuracy"], [500, 5000], [3, 5], [0, 0.01]),
}

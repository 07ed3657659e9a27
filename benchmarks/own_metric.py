"""How often equal models are called different when the metric is a user's function.

Kappa is smooth, so it gets the jackknife. The worst class's recall is not, and mostly gets the
bootstrap, whose studies take so much longer that there are a tenth as many.
"""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.design_rates import false_verdicts
from benchmarks.study_designs import SHARES, classes
from gele_ray.stats.function_metric import FunctionMetric
from gele_ray.stats.metrics import FUNCTION, metric_of

MOST_FALSE = 0.06


def confusions(labels, predicted):
    size = max(labels.max(), predicted.max()) + 1
    return np.bincount(size * labels + predicted, minlength=size**2).reshape(size, size)


def kappa(labels, predicted):
    """Cohen's, as scikit-learn's but far quicker."""
    shares = confusions(labels, predicted) / len(labels)
    by_chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return (shares.trace() - by_chance) / (1 - by_chance)


def worst_recall(labels, predicted):
    counts = confusions(labels, predicted)
    return np.nanmin(counts.diagonal() / counts.sum(axis=1))


def as_metric(function, classes):
    """The function as a study would use it, for classes that are named by their numbers."""
    kind, values = vars(metric_of(FUNCTION + "own")), {str(n): n for n in range(classes)}
    return FunctionMetric(**kind, hashed="", values=values, function=function, computed={})


def false_share(function, shares, rows, seeds, studies):
    design, metric = partial(classes, shares, rows, seeds), as_metric(function, len(shares))
    return false_verdicts(design, metric, studies, np.random.default_rng(0))


def check(studies):
    """Prints the rates, and returns whether they miss the target."""
    missed = False
    for function, sizes, count in (
        (kappa, [300, 2000], studies),
        (worst_recall, [300], studies // 10),
    ):
        found = []
        for setting in product(SHARES, sizes, [1, 3]):
            found.append(false_share(function, *setting, max(count, 1)))
            print(f"{function.__name__} {setting}: {found[-1]:.1%}", flush=True)
        print(f"Called different: {np.mean(found):.1%} on average and {max(found):.1%} at most.")
        missed |= np.mean(found) > MOST_FALSE
    return missed

"""How often a score's 95% interval holds the true score: that on 300,000 examples, or with folds
the mean over all the simulated studies."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from benchmarks.study_designs import ridge, tree
from gele_ray.stats.chance import mean_score
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.intervals import instability, score_interval

PLENTY = 300_000


def plain(shares, rows, rng):
    labels = rng.choice(len(shares), rows, p=shares)
    logits = 2 * np.eye(len(shares))[labels] + np.log(shares) / 2
    scores = softmax(logits + rng.standard_normal(logits.shape), axis=1)[None]
    return Predictions(labels, scores.argmax(axis=2), list("abcde")[: len(shares)], True, scores)


def grouped(size, rows, rng):
    """Groups of log-normal size, each with its own difficulty."""
    sizes = np.ceil(size * rng.lognormal(-0.125, 0.5, rows // size)).astype(int)
    group = np.repeat(np.arange(len(sizes)), sizes)
    labels, ease = rng.integers(2, size=len(group)), 1.5 + rng.standard_normal(len(sizes))
    wrong = rng.random(len(group)) > expit(ease[group])
    return Predictions(labels, (labels ^ wrong)[None], "ab", True, groups=group)


def folded(learner, width, rows, rng):
    """A real learner in five folds, each of which validates on the next one's test rows."""
    labels, fold = rng.integers(2, size=rows), np.arange(rows) % 5
    inputs = np.c_[labels - 0.5] * 1.8 / width**0.5 + rng.standard_normal((rows, width))
    tested, validated = np.zeros((2, rows), int)
    for test, validation in zip(fold == np.c_[:5], (fold + 1) % 5 == np.c_[:5], strict=True):
        train = ~(test | validation)
        answers = learner(inputs[train], labels[train], inputs)
        tested[test], validated[validation] = answers[test], answers[validation]
    found = instability(tested == labels, validated == labels)
    return Predictions(labels, tested[None], "ab", True, cross_validated=True, instability=found)


FIVE = (0.4, 0.25, 0.15, 0.1, 0.1)
DESIGNS = [
    ("two classes", partial(plain, (0.5, 0.5)), ["accuracy", "mcc", "roc_auc"]),
    ("five classes", partial(plain, FIVE), ["accuracy", "macro_f1"]),
    ("groups of 5", partial(grouped, 5), ["accuracy", "macro_f1"]),
    ("groups of 15", partial(grouped, 15), ["accuracy"]),
    ("folds, 5 features", partial(folded, ridge, 5), ["accuracy"]),
    ("folds, 40 features", partial(folded, ridge, 40), ["accuracy", "macro_f1"]),
    ("three rare classes", partial(plain, (0.6, 0.28, 0.04, 0.04, 0.04)), ["macro_f1"]),
    ("folds, a tree", partial(folded, tree, 3), ["accuracy"]),
]


def coverage(design, metric, rows, studies):
    rng = np.random.default_rng(0)
    samples = [design(rows, rng) for _ in range(studies)]
    if samples[0].cross_validated:
        truth = np.mean([mean_score(metric, sample) for sample in samples])
    else:
        truth = mean_score(metric, design(PLENTY, rng))
    ends = np.array([score_interval(metric, sample) for sample in samples])
    return float(np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])))


def check(studies):
    rows = [
        (name, metric, *(coverage(design, metric, size, 2 * studies) for size in (150, 2000)))
        for name, design, metrics in DESIGNS
        for metric in metrics
    ]
    table = pl.DataFrame(rows, ["design", "metric", "150", "2000"], orient="row")
    with pl.Config(tbl_rows=-1, float_precision=3):
        print("intervals", table, sep="\n")
    return not all(0.93 <= share <= 0.97 for row in rows for share in row[2:])

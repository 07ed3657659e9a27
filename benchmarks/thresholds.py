"""Error rates of the tests under a promise or costs, and of the test of slices, by simulation.

It is the part `thresholds` of `benchmarks.calibration`. Two equal models share half of the noise in
their evidence for a label, and each has a half of its own.
"""

import numpy as np
import polars as pl
from scipy import special

from gele_ray.results.slices import slice_scores
from gele_ray.stats.contrast import ALPHA, Contrast
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.stats.intervals import score_interval
from gele_ray.stats.metrics import metric_of

CLASSES = ["no", "yes"]
METRICS = ["min_recall:yes=0.95", "min_precision:yes=0.8", "cost:yes=10", "cost:yes=100"]
SETS = [(300, 0.3, 1.5), (2000, 0.3, 1.5), (2000, 0.05, 3.0)]  # texts, the label's share, d-prime


def equal_models(rng, texts, share, separation, cost=1.0, models=2):
    labels, shared = (rng.random(texts) < share).astype(np.int64), rng.normal(size=texts)
    for _ in range(models):
        seen = separation * (labels - 0.5) + (shared + rng.normal(size=texts)) / 2**0.5
        chance = special.expit(separation * seen + special.logit(share))
        answers, scores = (cost * chance > 1 - chance).astype(np.int64), np.c_[1 - chance, chance]
        yield Predictions(labels, answers[None], CLASSES, True, scores[None])


def verdict_rates(name, texts, share, separation, studies):
    """How often equal models are called different, and an interval misses the true score."""
    rng, metric = np.random.default_rng(0), metric_of(name, CLASSES)
    about = share, separation, 1 if metric.promises else metric.amounts["yes"]
    true = next(equal_models(rng, 400_000, *about)).replicate_scores(metric)[0]
    different = missed = 0
    for _ in range(studies):
        first, second = equal_models(rng, texts, *about)
        sides = [(1, of_metric(metric, first)), (-1, of_metric(metric, second))]
        low, high = score_interval(metric, first)
        different += Contrast.of(sides).p() < ALPHA
        missed += not low <= true <= high
    return {"called different": different / studies, "interval misses": missed / studies}


def slice_rate(name, texts, share, separation, values, studies):
    """How often some slice of random values is named."""
    rng, named = np.random.default_rng(0), 0
    sizes = (weights := 1 / np.arange(1, values + 1)) / weights.sum()
    for _ in range(studies):
        (model,) = equal_models(rng, texts, share, separation, models=1)
        column = pl.DataFrame({"slice:random": rng.choice(values, texts, p=sizes).astype(str)})
        named += slice_scores(metric_of(name), model, column)["worse"].any()
    return named / studies


def check(studies):
    """Prints the rates, and returns whether one misses its target."""
    verdicts = pl.DataFrame(
        {"metric": name, "set": str(about), **verdict_rates(name, *about, studies)}
        for name in METRICS
        for about in SETS
    )
    slices = pl.DataFrame(
        {"metric": name, "set": str(about), "values": values}
        | {"named": slice_rate(name, *about, values, studies // 2)}
        for name in ("accuracy", "macro_f1", "cost:yes=10", "min_recall:yes=0.95")
        for about in SETS[::2]
        for values in (2, 12)
    )
    with pl.Config(tbl_rows=-1, tbl_width_chars=200, float_precision=3):
        print(verdicts, slices, sep="\n")
    return verdicts["called different"].max() > 0.07 or slices["named"].max() > 0.05

"""The confidence interval of one model's score, over the luck of the test examples."""

import math
from dataclasses import replace

from scipy import special

from gele_ray.stats.contrast import ALPHA, Contrast
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.stats.function_metric import BEYOND_LUCK
from gele_ray.stats.metrics import AnyMetric, Counts, Metric, Numbers, class_rows, metric_of

# Folds share training rows, which adds to a score's variance as far as the model depends on them.
# Both figures are from simulation.
INFLATION_BY_INSTABILITY, MOST_INFLATION = 1.2, 1.6


def instability(right: Numbers, right_elsewhere: Numbers) -> float:
    """From 0, where two folds' models are right on the same examples, to 1 where by chance."""
    share = (right.mean() + right_elsewhere.mean()) / 2
    by_chance = 2 * share * (1 - share)
    return float((right != right_elsewhere).mean() / by_chance) if by_chance else 0.0


def score_interval(metric: AnyMetric, model: Predictions) -> tuple[float, float]:
    """Returns the 95% interval of the runs' mean score.

    It is Wilson's, for as many independent examples as would give the score's variance. So it
    allows for groups and for any metric, and stays honest near a perfect score.
    """
    metric = metric_of(metric, model.classes)
    scores = of_metric(metric, replace(model.as_trained(), cross_validated=False))
    alone, (lowest, highest) = Contrast.of([(1, scores)]), metric.bounds(model.labels)
    if metric.is_function:  # whose bounds were only sampled, and must not cut the interval off
        lowest = min(lowest, alone.estimate - BEYOND_LUCK * math.sqrt(alone.example_variance))
        highest = max(highest, alone.estimate)
    span = highest - lowest or 1
    share = min(max((alone.estimate - lowest) / span, 0), 1)
    variance = alone.example_variance / span**2
    variance += _of_unseen_outcomes(metric, model) if 0 < share < 1 else 0
    variance *= min(1 + INFLATION_BY_INSTABILITY * model.instability, MOST_INFLATION)
    examples = float(len(scores.samples[0].influence))
    if metric.is_share_of:  # a recall of 100% rests only on its label's examples
        rows = model.rows_behind(metric) @ metric.class_weights(model.labels)
        examples = min(examples, max(float(rows), 1))
    elif metric.is_function and share == 1 and (model.predicted != model.labels).any():
        # It overlooks some errors, so it may be such a recall, and of the rarest class.
        rows = model.rows_behind(metric)
        examples = min(examples, float(min(rows[rows > 0], default=1)))
    if share * (1 - share) * variance > 0:
        examples = share * (1 - share) / variance
    squared = float(special.stdtrit(alone.example_freedom, ALPHA / 2)) ** 2 / examples
    centre = (share + squared / 2) / (1 + squared)
    half = math.sqrt(squared * share * (1 - share) + squared**2 / 4) / (1 + squared)
    low, high = max(centre - half, 0), min(centre + half, 1)
    return lowest + span * low, lowest + span * high


def _of_unseen_outcomes(metric: Metric, model: Predictions) -> float:
    """A small class that is never found, or always, shows no variance. It gets that of one more
    example of each outcome."""
    if metric.needs_scores or metric.is_share_of == "predicted":
        return 0.0
    classes = len(model.classes)
    found = [Counts.of(model.labels, run, classes) for run in model.predicted]
    recall = sum(counts.hits for counts in found) / len(found) / found[0].true.clip(1)
    rows = class_rows(model.distinct_labels(), classes) + 2
    weights = metric.class_weights(model.labels) * ((recall == 0) | (recall == 1))
    return float((weights**2 * (rows - 1) / rows**3).sum())

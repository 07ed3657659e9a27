"""The confidence interval of one model's score, over the luck of the test examples."""

import math
from dataclasses import replace

from scipy import special

from gele_ray.stats.contrast import ALPHA, Contrast
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.stats.metrics import Counts, Numbers, class_rows, class_weights, needs_scores

# Folds share training rows, which adds to a score's variance as far as the model depends on them.
# Both figures are from simulation.
INFLATION_BY_INSTABILITY, MOST_INFLATION = 1.2, 1.6


def instability(right: Numbers, right_elsewhere: Numbers) -> float:
    """From 0, where two folds' models are right on the same examples, to 1 where by chance."""
    share = (right.mean() + right_elsewhere.mean()) / 2
    by_chance = 2 * share * (1 - share)
    return float((right != right_elsewhere).mean() / by_chance) if by_chance else 0.0


def score_interval(metric: str, model: Predictions) -> tuple[float, float]:
    """Returns the 95% interval of the runs' mean score, from 0 to 1.

    It is Wilson's, for as many independent examples as would give the score's variance. So it
    allows for groups and for any metric, and stays honest near a perfect score.
    """
    scores = of_metric(metric, replace(model.as_trained(), cross_validated=False))
    alone, lowest = Contrast.of([(1, scores)]), -1 if metric == "mcc" else 0
    share = min(max((alone.estimate - lowest) / (1 - lowest), 0), 1)
    variance = alone.example_variance / (1 - lowest) ** 2
    variance += _of_unseen_outcomes(metric, model) if 0 < share < 1 else 0
    variance *= min(1 + INFLATION_BY_INSTABILITY * model.instability, MOST_INFLATION)
    examples = float(len(scores.samples[0].influence))
    if share * (1 - share) * variance > 0:
        examples = share * (1 - share) / variance
    squared = float(special.stdtrit(alone.example_freedom, ALPHA / 2)) ** 2 / examples
    centre = (share + squared / 2) / (1 + squared)
    half = math.sqrt(squared * share * (1 - share) + squared**2 / 4) / (1 + squared)
    low, high = max(centre - half, 0), min(centre + half, 1)
    return lowest + (1 - lowest) * low, lowest + (1 - lowest) * high


def _of_unseen_outcomes(metric: str, model: Predictions) -> float:
    """A small class that is never found, or always, shows no variance. It gets that of one more
    example of each outcome."""
    if needs_scores(metric):
        return 0.0
    classes = len(model.classes)
    found = [Counts.of(model.labels, run, classes) for run in model.predicted]
    recall = sum(counts.hits for counts in found) / len(found) / found[0].true.clip(1)
    rows = class_rows(model.distinct_labels(), classes) + 2
    weights = class_weights(metric, model.labels, model.classes) * ((recall == 0) | (recall == 1))
    return float((weights**2 * (rows - 1) / rows**3).sum())

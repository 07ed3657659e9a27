"""Gupta's subset selection: which of several models cannot be the best."""

from collections.abc import Mapping
from itertools import combinations

from gele_ray.stats.contrast import ALPHA, Contrast
from gele_ray.stats.evidence import ModelScores


def beaten_by(models: Mapping[str, ModelScores]) -> dict[str, list[str]]:
    """Returns, for each model, those that rule it out, the highest score first.

    The true best is lost only if one of its k - 1 rivals seems to beat it. So each test is
    one-sided at alpha / (k - 1), and needs no correction for the other pairs.
    """
    ranked = sorted(models, key=lambda name: -models[name].scores.mean())
    found: dict[str, list[str]] = {name: [] for name in models}
    for higher, lower in combinations(ranked, 2):
        contrast = Contrast.of([(1, models[higher]), (-1, models[lower])])
        if contrast.testable and contrast.is_positive(ALPHA / (len(models) - 1)):
            found[lower].append(higher)
    return found

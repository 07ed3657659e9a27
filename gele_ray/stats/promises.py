"""One label's precision against its recall, and the threshold at which either can be promised.

Each function takes every text's `evidence` for the label, and whether the text `has` it. A text is
given the label where its evidence is above the threshold.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Marks = NDArray[np.bool_]

_LEAST_SCORE, _MOST_SCORE = 1e-38, 1 - 1e-7  # what float32 can tell from 0 and 1
_WINDOW = 2  # standard errors to each side, over which the curve's slope is taken


def evidence_for(label: int, scores: NDArray[Any], classes_compete: bool) -> Floats:
    """The label's log-odds: against its strongest rival, or against not having it."""
    own = scores[:, label].astype(np.float64).clip(_LEAST_SCORE)
    if not classes_compete:
        return np.asarray(np.log(own / (1 - own.clip(max=_MOST_SCORE))))
    return np.asarray(np.log(own / np.delete(scores, label, 1).max(axis=1).clip(_LEAST_SCORE)))


class Curve(NamedTuple):
    """The counts at every threshold, from one that no text passes to one that all do."""

    thresholds: Floats  # each midway between two texts, so that rounding cannot flip either
    hits: Floats
    answered: Floats

    @classmethod
    def of(cls, evidence: Floats, has: Marks) -> Self:
        values, rank = np.unique(-evidence, return_inverse=True)
        edges = -np.r_[values[0] - 2, values, values[-1] + 2]
        hits, answered = (
            np.r_[0.0, np.bincount(rank, counted).cumsum()] for counted in (has, None)
        )
        return cls((edges[1:] + edges[:-1]) / 2, hits, answered)

    def first_with(self, hits: float) -> int:
        """The place of the highest threshold that finds so many."""
        return int(np.searchsorted(self.hits, min(hits, self.hits[-1]) - 1e-9))

    def last_with(self, precision: float, spare: float = 0) -> int:
        """The place of the lowest threshold that has this precision, with so many hits to spare."""
        return int(
            np.flatnonzero(self.hits - precision * self.answered >= spare - 1e-9).max(initial=0)
        )


def precision_at(recall: float, evidence: Floats, has: Marks) -> tuple[float, Floats]:
    """Returns the precision of the highest threshold with that recall, and each text's influence.

    The threshold rests on the same texts: one more that is missed lowers it, which lets in as many
    false alarms as the curve's slope says.
    """
    if not has.any():
        return 0.0, np.zeros(len(has))
    curve, wanted = Curve.of(evidence, has), recall * has.sum()
    width = max(_WINDOW * math.sqrt(wanted * (1 - recall)), 1)
    low, place, high = (curve.first_with(wanted + step) for step in (-width, 0, width))
    alarms, is_given = curve.answered - curve.hits, evidence > curve.thresholds[place]
    slope = (alarms[high] - alarms[low]) / max(curve.hits[high] - curve.hits[low], 1)
    in_alarms = (is_given & ~has) - slope * has * (is_given - recall)
    terms = alarms[place] * recall * has - curve.hits[place] * in_alarms
    influence = len(has) * (terms - terms.mean()) / curve.answered[place] ** 2
    return float(curve.hits[place] / curve.answered[place]), np.asarray(influence)


def recall_at(precision: float, evidence: Floats, has: Marks) -> tuple[float, Floats]:
    """Returns the recall of the lowest threshold with that precision, and each text's influence."""
    if not has.any():
        return 0.0, np.zeros(len(has))
    curve = Curve.of(evidence, has)
    place = curve.last_with(precision)
    width = max(_WINDOW * math.sqrt(curve.answered[place] * precision * (1 - precision)), 1)
    most, least = (curve.hits[curve.last_with(precision, spare)] for spare in (-width, width))
    is_given, recall = evidence > curve.thresholds[place], curve.hits[place] / has.sum()
    terms = has * (is_given - recall) + (most - least) / (2 * width) * is_given * (has - precision)
    return float(recall), np.asarray((terms - terms.mean()) / has.mean())

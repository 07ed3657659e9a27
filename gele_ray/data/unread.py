"""Finds what a study leaves unused in a file: a pair that is not read as one, and columns that
predict the label. It only names the flags, as such a column may be the answer in disguise."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.data.notes import Note
from gele_ray.data.readers.column_values import Cell, ColumnCells
from gele_ray.data.readers.columns import is_prose, plain_name
from gele_ray.data.readers.sheet import Reading

MOST_ROWS, MOST_BINS = 3000, 10
LEAST_EXPLAINED = 0.05  # of the labels' entropy
ALPHA = 0.002  # the chance that a file of noise names any column is at most this
LEAST_OVERLAP = 0.15  # the share of words by which two sides are more alike than those of two rows
_PAIRS = re.compile(
    r"(\w*)[1a] \1[2b]|(\w+) \2(pair|2)|premise hypothesis|claim evidence"
    r"|(question|query|prompt) (answer|passage|document|response|sentence)"
)

Values = Sequence[str]


def flags_to_try(
    texts: Mapping[str, Values], unread: Mapping[str, Values], labels: Values, read: list[str]
) -> list[Note]:
    """The first three hold a sample of the rows, by column. `read` are the study's --columns."""
    if not labels:
        return []
    rows = np.sort(np.random.RandomState(0).permutation(len(labels))[:MOST_ROWS]).tolist()
    texts, unread = ({k: [v[n] for n in rows] for k, v in d.items()} for d in (texts, unread))
    classes = _numbered([labels[n] for n in rows])
    prose = {title: own for title, own in unread.items() if is_prose(list(filter(None, own)))}
    pairs = [texts] if len(texts) == 2 else [{**texts, title: prose[title]} for title in prose]
    pairs = [pair for pair in pairs if len(pair) == 2 and _is_pair(pair, classes)]
    notes = [Note.of("like_a_pair", columns=list(pair)) for pair in pairs[:1]]
    telling = [
        title
        for title, values in unread.items()
        if not (pairs and title in pairs[0])
        and _predicts(_levels(title, values), classes, len(unread))
    ]
    if telling:
        notes.append(Note.of("unread_columns", columns=telling, names=[*read, *telling]))
    return notes


def _is_pair(sides: Mapping[str, Values], classes: NDArray[Any]) -> bool:
    """Their names say so, or their likeness predicts the label, or they are two of a kind."""
    names = list(map(plain_name, sides))
    if _PAIRS.fullmatch(" ".join(names)) or _PAIRS.fullmatch(" ".join(reversed(names))):
        return True
    first, second = ([set(re.findall(r"\w+", t.lower())) for t in own] for own in sides.values())

    def overlaps(others: list[set[str]]) -> NDArray[Any]:
        return np.array(
            [len(a & b) / max(len(a | b), 1) for a, b in zip(first, others, strict=True)]
        )

    own, by_chance = overlaps(second), overlaps(second[1:] + second[:1])
    shorter, longer = sorted(np.median(list(map(len, side))) for side in (first, second))
    if own.mean() > 0.9:  # one is a cleaned copy of the other
        return False
    is_alike = own.mean() - by_chance.mean() >= LEAST_OVERLAP and longer <= 2 * shorter
    return bool(is_alike or (shorter > 2 and _predicts(_binned(own), classes, 1)))


def _levels(title: str, values: Values) -> NDArray[Any]:
    """Numbers a column's categories, or the ranges of its numbers or dates."""
    cells = dict.fromkeys(map(Cell, values), 0)
    try:
        field, spelt = ColumnCells(title, cells, "", Reading(decimal=".")).typed()
    except InputError:
        return _numbered(values)
    values = [spelt[Cell(value)] for value in values]
    if field.kind == "category":
        return _numbered(values)
    ranks = _numbered([float(v or "-inf") for v in values] if field.kind == "number" else values)
    if (np.diff(ranks) > 0).all():  # it counts the rows, and so tells only how the file is sorted
        return np.zeros_like(ranks)
    return np.where([bool(value) for value in values], _binned(ranks) + 1, 0)


def _numbered(values: Sequence[Any]) -> NDArray[Any]:
    return np.unique(np.array(values, dtype=object), return_inverse=True)[1]


def _binned(numbers: NDArray[Any]) -> NDArray[Any]:
    bins = int(np.clip(len(numbers) ** 0.5 / 2, 2, MOST_BINS))
    edges = np.unique(np.quantile(numbers, np.arange(1, bins) / bins))
    # A value that many rows have is a range by itself.
    return np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")


def _predicts(levels: NDArray[Any], classes: NDArray[Any], candidates: int) -> bool:
    """Whether knowing a row's level saves enough of the labels' log-loss, on rows not yet seen.

    The saving is the log of a Bayes factor, for a Dirichlet prior on each level's class shares.
    Where the level tells nothing, that exceeds K with a chance of at most 1 / K.
    """
    from scipy.special import gammaln

    shares = np.bincount(classes) / len(classes)
    cells, counts = np.unique(levels * len(shares) + classes, return_counts=True)
    prior = len(shares) * shares[cells % len(shares)]
    loss = (gammaln(len(shares) + np.bincount(levels)) - gammaln(len(shares))).sum()
    loss -= (gammaln(prior + counts) - gammaln(prior)).sum()
    blind = -np.log(shares[classes]).sum()
    return bool(blind - loss > max(np.log(candidates / ALPHA), LEAST_EXPLAINED * blind))

"""Moves whole groups between the parts of a split until they have their sizes and class shares."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A split that is so near to its targets stays as it was dealt.
CLASS_TOLERANCE, SIZE_TOLERANCE, ROWS_TOLERANCE = 0.1, 0.02, 1.5
MOVED_GROUPS, SWAPPED_GROUPS = 1000, 200  # of each part, so many are tried
MOST_STEPS = 5000

Numbers = NDArray[Any]


def balanced(part_of: Numbers, counts: Any, targets: Numbers, ranks: Numbers) -> Numbers:
    """Returns each group's part after a descent on the chi-squared distance from the targets.

    `counts` is sparse, (groups, classes + 1), and `targets` is (parts, classes + 1). The last
    column counts rows. No part is left empty. Ties go to the groups of the lowest `ranks`.
    """
    parts, order = len(targets), np.argsort(ranks, kind="stable")
    part_of, counts = part_of[order], counts[order]
    sizes = counts[:, [-1]].toarray().ravel()
    for empty in np.setdiff1d(np.arange(parts), part_of):
        spare = np.flatnonzero(part_of == np.bincount(part_of).argmax())
        part_of[spare[sizes[spare].argmin()]] = empty
    held = np.stack([counts[part_of == part].sum(axis=0) for part in range(parts)])
    tried = _candidates(part_of, sizes, parts)
    part_of[tried] = _descended(part_of[tried], counts[tried], held, targets)
    return np.asarray(part_of[np.argsort(order)])


def _candidates(part_of: Numbers, sizes: Numbers, parts: int) -> Numbers:
    """Each part's first groups, and its largest."""
    found = []
    for members in (np.flatnonzero(part_of == part) for part in range(parts)):
        largest = members[np.argsort(-sizes[members], kind="stable")]
        found += [members[:MOVED_GROUPS], largest[:SWAPPED_GROUPS]]
    return np.unique(np.concatenate(found))


def _descended(part_of: Numbers, counts: Any, held: Numbers, targets: Numbers) -> Numbers:
    weights = 1 / targets.clip(1)
    weights[:, -1] *= max(targets.shape[1], 4)  # the size counts as much as all classes together
    tolerance = CLASS_TOLERANCE * targets
    tolerance[:, -1] = SIZE_TOLERANCE * targets[:, -1]
    squares, groups = counts.power(2) @ weights.T, np.arange(len(part_of))  # (groups, parts)
    for _ in range(MOST_STEPS):
        excess = held - targets
        is_off = np.abs(excess) > tolerance.clip(ROWS_TOLERANCE)
        if not (is_off | ((held == 0) & (targets >= 1))).any():
            break
        slopes = 2 * counts @ (weights * excess).T
        changes = squares + slopes + (squares - slopes)[groups, part_of, None]  # if a group moves
        changes[groups, part_of] = np.inf
        if not (
            step := _best_move(changes, part_of) or _best_swap(changes, part_of, counts, weights)
        ):
            break
        for group, part in step.items():
            moved = counts[[group]].toarray().ravel()
            held[part_of[group]] -= moved
            held[part] += moved
            part_of[group] = part
    return part_of


def _best_move(changes: Numbers, part_of: Numbers) -> dict[int, int]:
    is_alone = np.bincount(part_of)[part_of] == 1
    allowed = np.where(is_alone[:, None], np.inf, changes).round(9)
    group, part = np.unravel_index(allowed.argmin(), allowed.shape)
    return {int(group): int(part)} if allowed[group, part] < 0 else {}


def _best_swap(changes: Numbers, part_of: Numbers, counts: Any, weights: Numbers) -> dict[int, int]:
    best, step = 0.0, {}
    for one, other in combinations(range(len(weights)), 2):
        leaving, coming = (np.flatnonzero(part_of == p)[:SWAPPED_GROUPS] for p in (one, other))
        cancelled = (counts[leaving] * (weights[one] + weights[other])) @ counts[coming].T
        both = (changes[leaving, other, None] + changes[coming, one] - 2 * cancelled).round(9)
        if both.min() < best:
            first, second = np.unravel_index(both.argmin(), both.shape)
            best, step = both.min(), {int(leaving[first]): other, int(coming[second]): one}
    return step

"""The rungs of successive halving: how many rows each trains on, and how many trials reach it."""

import math

FACTOR = 3  # a rung has so many times the rows of the one below, and that share of its trials
LEAST_ROWS, LEAST_ROWS_PER_CLASS = 200, 4  # fewer say too little about the whole split


def rung_rows(rows: int, classes: int) -> tuple[int, ...]:
    """The training rows of each rung below the final runs. A small split has one, with all."""
    least = max(LEAST_ROWS, LEAST_ROWS_PER_CLASS * classes)
    return tuple(size for size in (rows // FACTOR**2, rows // FACTOR) if size >= least) or (rows,)


def promoted_count(trials: int) -> int:
    return max(math.ceil(trials / FACTOR), 1)


def runs_by_rung(trials: int, rungs: int, competes: bool) -> list[int]:
    """Counts a cell's search runs. A lone setting is only run to be compared with other rows."""
    counts = [max(trials, 1) if competes else trials]
    while len(counts) < rungs and (competes or promoted_count(counts[-1]) > 1):
        counts.append(promoted_count(counts[-1]))
    return counts

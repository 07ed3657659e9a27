"""Whether a word or a value nearly gives a label away, and whether class shares have shifted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_PRECISION = 0.95
MOST_ERRORS_LEFT = 0.2  # of those that guessing the label makes
LEAST_SHARE_OF_CLASS, LEAST_SHARE_OF_ROWS = 0.2, 0.05
LEAST_SHIFT = 0.05  # the share of the rows that would have to change class
ALPHA = 0.01


def gives_label_away(
    hits: Any, marked: Any, class_rows: Any, rows: int, candidates: int
) -> NDArray[np.bool_]:
    """Of `marked` rows, which have the word or value, `hits` are among the label's `class_rows`.
    Luck is allowed for over so many `candidates`. The first three may be arrays."""
    from scipy.stats import hypergeom

    precision = hits / marked
    is_sure = (precision >= LEAST_PRECISION) & (
        1 - precision <= MOST_ERRORS_LEFT * (1 - class_rows / rows)
    )
    is_common = (hits >= LEAST_SHARE_OF_CLASS * class_rows) & (hits >= LEAST_SHARE_OF_ROWS * rows)
    is_real = hypergeom.sf(hits - 1, rows, class_rows, marked) < ALPHA / candidates
    return np.asarray(is_sure & is_common & is_real)


def shares_differ(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two splits' counts of the classes differ by more than luck, and enough to matter."""
    from scipy.stats import chi2_contingency

    shift = np.abs(first / first.sum() - second / second.sum()).sum() / 2
    return bool(shift >= LEAST_SHIFT and chi2_contingency([first, second]).pvalue < ALPHA)

"""The paper's test on 25 pairs of seeds, 10,000 shuffles each, against scipy's vectorised test.

python -m benchmarks.randomization [--pairs N]

scipy is timed on N of the pairs; with fewer than 25, its total is extrapolated.
"""

import argparse
import time
from itertools import islice, product

import numpy as np
from scipy.stats import permutation_test

from gele_ray.stats.evidence import Predictions
from gele_ray.stats.randomization import SHUFFLES, randomize

EXAMPLES, SEEDS = 3771, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=SEEDS**2)
    pairs = parser.parse_args().pairs
    rng = np.random.default_rng(0)
    labels = rng.random(EXAMPLES) < 0.64
    a, b = (labels ^ (rng.random((SEEDS, EXAMPLES)) < error) for error in (0.30, 0.31))

    def macro_f1(predicted):
        hits, said, true = (predicted & labels).sum(-1), predicted.sum(-1), labels.sum()
        other_hits = EXAMPLES - said - true + hits
        return hits / (said + true) + other_hits / (2 * EXAMPLES - said - true)

    def gap(x, y, axis):
        return macro_f1(x > 0) - macro_f1(y > 0)

    started = time.perf_counter()
    sides = [[Predictions(labels * 1, own * 1, ["0", "1"])] for own in (a, b)]
    ours = randomize("macro_f1", *sides)
    fast = time.perf_counter() - started

    started = time.perf_counter()
    options = {"permutation_type": "samples", "alternative": "greater", "vectorized": True}
    theirs = [
        permutation_test(pair, gap, n_resamples=SHUFFLES, batch=500, rng=rng, **options).pvalue
        for pair in islice(product(a, b), pairs)
    ]
    slow = (time.perf_counter() - started) * SEEDS**2 / pairs
    apart = np.abs((ours.one_tailed[:pairs] + 1) / (SHUFFLES + 1) - theirs).max()
    how = "measured" if pairs == SEEDS**2 else f"extrapolated from {pairs} pairs"
    print(f"ours {fast:.3f} s, scipy {slow:.0f} s ({how}): {slow / fast:.0f}x")
    print(f"largest difference between the two p-values of a pair: {apart:.3f}")


if __name__ == "__main__":
    main()

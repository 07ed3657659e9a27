"""How often the recommendation rules out a row, by how far it is behind the best.

Of nine rows, five are random, with three seeds of s.d. 1 point. There are 1,600 examples.
"""

import numpy as np

from benchmarks.study_designs import answers, examples
from gele_ray.stats.evidence import of_metric
from gele_ray.stats.verdicts import beaten_by

SPREAD_OUT, ALL_EQUAL = (0, 2, 2, 4, 4, 6, 6, 8, 8), (0,) * 9


def ruled_out(gaps, studies):
    """Returns that share for each gap in points. Which rows are random differs between studies."""
    rng, out = np.random.default_rng(0), []
    for _ in range(studies):
        split, models = examples(1600, rng), {}
        for row, is_random in enumerate(rng.permutation(9) < 5):
            shifts = rng.normal(0, 0.01, 3) if is_random else np.zeros(1)
            found = answers(*split, shifts + (max(gaps) / 2 - gaps[row]) / 100, rng)
            models[row] = of_metric("accuracy", found.as_trained())
        out.append([bool(rivals) for rivals in beaten_by(models).values()])
    return {gap: float(np.array(out)[:, np.equal(gaps, gap)].mean()) for gap in gaps}


def check(studies):
    found, equal = ruled_out(SPREAD_OUT, studies), ruled_out(ALL_EQUAL, studies)
    shares = ", ".join(f"{gap} behind {share:.1%}" for gap, share in found.items())
    print(f"recommendation, ruled out: {shares}. Of nine equal methods, each: {equal[0]:.1%}.")
    return found[6] < 0.85 or found[0] > 0.05

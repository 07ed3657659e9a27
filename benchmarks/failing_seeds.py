"""How often the verdict calls equal models different when some seeds fail to learn at all.

python -m benchmarks.failing_seeds

A failed seed gives every example one class. The baseline fails as often as the model, or is
deterministic with the accuracy that the model has on average, failures included.
"""

import numpy as np
import polars as pl

from benchmarks.calibration import HOME_ACCURACY, Setting, seed_shifts, simulate_split
from gele_ray.stats.contrast import ALPHA, Contrast
from gele_ray.stats.evidence import of_metric

CHANCE, EXAMPLES, SPREAD, REPEATS = 0.5, 5000, 1, 2000


def rate(seeds, deterministic_baseline, failing, repeats=REPEATS):
    rng = np.random.default_rng([seeds, deterministic_baseline, round(100 * failing)])
    lost = failing * (HOME_ACCURACY - CHANCE) * deterministic_baseline
    baseline_seeds = 0 if deterministic_baseline else seeds
    setting, found = Setting(seeds, baseline_seeds, SPREAD, EXAMPLES, False, gap=100 * lost), 0
    for _ in range(repeats):
        pair = list(simulate_split(setting, HOME_ACCURACY - lost, seed_shifts(setting, rng), rng))
        for model in pair:
            if not model.deterministic:
                model.predicted[rng.random(seeds) < failing] = 0
        baseline, other = (of_metric("accuracy", model) for model in pair)
        found += Contrast.of([(1, other), (-1, baseline)]).p() < ALPHA
    return found / repeats


def main():
    rows = [
        {
            "baseline": "deterministic" if deterministic else "fails as often",
            "seeds": seeds,
            **{f"{share:.0%} fail": rate(seeds, deterministic, share) for share in (0.1, 0.3, 0.5)},
        }
        for deterministic in (False, True)
        for seeds in (3, 5, 10, 30)
    ]
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(pl.DataFrame(rows))


if __name__ == "__main__":
    main()

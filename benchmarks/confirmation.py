"""The default rule for tuned rows, whole: one search, and two more where it finds a difference.

Each model draws its searches from real TPE searches on a made-up surface.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from benchmarks.study_designs import TRIALS, answers, examples, winners
from gele_ray.stats.contrast import ALPHA, Contrast
from gele_ray.stats.evidence import of_metric

SETTINGS = list(product([0.03, 0.1], [0.003, 0.01], [3, 5], ["tuned", "deterministic"]))


def one_study(ruggedness, spread, seeds, baseline, gap, rng):
    """Returns whether the first search finds a difference, and whether it is then confirmed."""
    split, first, whole = examples(4000, rng), [], []
    for weight in (1, -1):
        if weight < 0 and baseline == "deterministic":
            model = alone = answers(*split, np.zeros(1), rng)
        else:
            luck = np.repeat(rng.choice(winners(ruggedness, spread), 3), seeds)
            shifts = luck + rng.normal(0, spread, len(luck)) + max(weight, 0) * gap
            model = answers(*split, shifts, rng, replicates=np.repeat(range(3), seeds))
            alone = replace(model, predicted=model.predicted[:seeds], replicates=None)
        first.append((weight, of_metric("accuracy", alone)))
        whole.append((weight, of_metric("accuracy", model)))
    is_found = Contrast.of(first).p() < ALPHA
    return is_found, is_found and Contrast.of(whole).p() < ALPHA


def rates(setting, studies, gap=0.0):
    rng = np.random.default_rng(0)
    return np.mean([one_study(*setting, gap, rng) for _ in range(studies)], axis=0)


def check(studies):
    rows = []
    for setting in SETTINGS:
        (once, false), (found_once, found) = (
            rates(setting, studies),
            rates(setting, studies // 4, 0.03),
        )
        rows.append((*setting, once, false, found_once, found, 2 * (TRIALS + setting[2]) * once))
    titles = "ruggedness, seed s.d., seeds, baseline, false after one, false, 3 points after one"
    titles = [*titles.split(", "), "3 points", "extra runs of an equal row"]
    table = pl.DataFrame(rows, titles, orient="row")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):
        print("one search", table, table.select(titles[4:]).describe(), sep="\n")
    return table["false"].max() > 0.06

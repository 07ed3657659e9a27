"""How often the verdict calls equal models different, and how often it finds a real gap.

python -m benchmarks.calibration [PART ...] [--scale 0.2] [--csv FILE]

The part `seeds` is here, and the others are in `RULES` and `study_designs.py`. An example has a
difficulty that all models share, and one that is each model's own. A seed shifts its model's
accuracy and adds noise to each example. Equal models differ in all of that but not in expectation.
Exits with 1 if a target is missed by more than simulation error.
"""

import argparse
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.path[0] = str(Path(__file__).parents[1])  # so that it also runs by its path

import numpy as np
import polars as pl
from joblib import cpu_count
from scipy import optimize, special, stats

from benchmarks import (
    confirmation,
    failing_seeds,
    importance,
    intervals,
    own_metric,
    selection,
    thresholds,
)
from benchmarks.design_rates import design_rates
from benchmarks.study_designs import DESIGNS
from gele_ray.stats.contrast import ALPHA, Contrast, holm
from gele_ray.stats.evidence import Predictions, of_drop, of_metric
from gele_ray.stats.randomization import randomize

METRICS = ("accuracy", "macro_f1", "drop")
MOST_FALSE, LEAST_POWER = 0.07, 0.85
HOME_ACCURACY, AWAY_ACCURACY = 0.8, 0.7
SHARED, OWN = 3.0, 1.0  # s.d. of the two difficulties, in logits
REPEATS = {500: 2000, 1600: 2000, 5000: 1000, 50_000: 300}
REPEATS_AGAIN = 4000  # for a setting that comes out above MOST_FALSE
DESIGN_STUDIES = 1000
PAPER_REPEATS, PAPER_SHUFFLES = 100, 200
RULES = {
    "one search": confirmation,
    "failing seeds": failing_seeds,
    "recommendation": selection,
    "intervals": intervals,
    "importance": importance,
    "metric functions": own_metric,
    "thresholds": thresholds,
}


@dataclass(frozen=True)
class Setting:
    seeds: int
    baseline_seeds: int  # 0 for a deterministic baseline
    spread: float  # s.d. of the seeds' accuracies beyond chance, in points
    examples: int
    rare: bool  # a class of 5%, or two of 50%
    comparisons: int = 1
    gap: float = 0.0  # points of accuracy


@cache
def _ease(accuracy):
    """The mean logit that gives this accuracy."""
    logits = math.hypot(SHARED, OWN) * special.ndtri(np.linspace(0, 1, 4001)[1:-1])
    return optimize.brentq(lambda mean: special.expit(logits + mean).mean() - accuracy, -20, 20)


def seed_shifts(setting, rng):
    """How far each seed's accuracy lies from its model's: the baseline's, then each other's."""
    counts = [setting.baseline_seeds] + [setting.seeds] * setting.comparisons
    return [rng.normal(0, setting.spread / 100, k) if k else np.zeros(1) for k in counts]


def simulate_split(setting, accuracy, shifts, rng):
    """The baseline's predictions, then each other model's."""
    n = setting.examples
    labels = (rng.random(n) < (0.05 if setting.rare else 0.5)).astype(np.int64)
    shared = SHARED * rng.standard_normal(n, np.float32)
    for number, own_shifts in enumerate(shifts):
        ease = _ease(accuracy + (setting.gap / 100 if number else 0))
        right = special.expit(shared + OWN * rng.standard_normal(n, np.float32) + np.float32(ease))
        doubt = right * (1 - right)  # a seed's shift falls on the doubtful examples
        chances = right + own_shifts[:, None].astype(np.float32) * (doubt / doubt.mean())
        wrong = rng.random(chances.shape, np.float32) >= chances
        fixed = number == 0 and not setting.baseline_seeds
        yield Predictions(labels, labels ^ wrong, ["common", "rare"], fixed)


def simulate(setting, rng):
    home = list(simulate_split(setting, HOME_ACCURACY, seed_shifts(setting, rng), rng))
    return home, list(simulate_split(setting, AWAY_ACCURACY, seed_shifts(setting, rng), rng))


def rates(setting, repeats, paper_repeats=0):
    """The share of simulated studies with any significant comparison, by metric."""
    rng = np.random.default_rng([int(value * 10) for value in asdict(setting).values()])
    found, by_paper = dict.fromkeys(METRICS, 0), 0
    for repeat in range(repeats):
        home, away = simulate(setting, rng)
        for metric in METRICS:
            baseline, *others = (
                of_drop("macro_f1", at_home, abroad)
                if metric == "drop"
                else of_metric(metric, at_home)
                for at_home, abroad in zip(home, away, strict=True)
            )
            p_values = [Contrast.of([(1, other), (-1, baseline)]).p() for other in others]
            found[metric] += holm(p_values).min() < ALPHA
        if repeat < paper_repeats:
            shuffled = randomize("accuracy", home[1:2], home[:1], PAPER_SHUFFLES, repeat)
            by_paper += shuffled.harmonic_means(tails=1)[0] < ALPHA
    shares = {metric: float(count / repeats) for metric, count in found.items()}
    paper = by_paper / paper_repeats if paper_repeats else None
    return {**asdict(setting), "repeats": repeats, **shares, "paper's rule": paper}


def too_high(rate, repeats, chance=0.01):
    """Whether a true rate of MOST_FALSE would give one this high less often than `chance`."""
    return stats.binom.sf(round(rate * repeats) - 1, repeats, MOST_FALSE) < chance


def check_designs(part, scale):
    """Prints the part's rates, and returns whether it misses a target."""
    designs, metrics = zip(*DESIGNS[part], strict=True)
    with ProcessPoolExecutor(cpu_count()) as pool:
        studies = [math.ceil(DESIGN_STUDIES * scale)] * len(designs)
        table = pl.DataFrame(list(pool.map(design_rates, designs, metrics, studies)))
    with pl.Config(tbl_rows=-1, tbl_width_chars=200, fmt_str_lengths=70, float_precision=3):
        print(part, table, sep="\n")
    false, no_worse, found = table["false"], table["false no worse"], table["found"]
    print(
        f"{part}: called different {false.mean():.1%} on average and {false.max():.1%} at most; "
        f"falsely no worse {no_worse.mean():.1%} and {no_worse.max():.1%}; "
        f"a detectable gap is found {found.min():.0%} to {found.max():.0%} of the time.",
        flush=True,
    )
    return max(false.mean(), no_worse.mean()) > 0.06 or false.max() > 0.08 or found.min() < 0.7


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"by default all: seeds, {', '.join([*RULES, *DESIGNS])}"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual repeats")
    parser.add_argument("--csv", help="also write the rates of every setting of `seeds` here")
    args = parser.parse_args()
    checks = {"seeds": partial(check_seeds, args)}
    studies = math.ceil(DESIGN_STUDIES * args.scale)
    checks |= {part: partial(module.check, studies) for part, module in RULES.items()}
    checks |= {part: partial(check_designs, part, args.scale) for part in DESIGNS}
    missed = [checks[part]() for part in args.parts or checks]
    return int(any(missed))


def check_seeds(args):
    data = list(product((0, 1, 2), (500, 5000, 50_000), (False, True)))
    seeds = [(3, 3), (5, 5), (10, 10), (3, 10), (3, 0), (10, 0)]
    settings = [Setting(*pair, *rest) for pair in seeds for rest in data]
    settings += [Setting(5, 5, *rest, comparisons=13) for rest in data]
    settings += [Setting(5, 5, 1, 1600, False, gap=3)]
    repeats = [math.ceil(REPEATS[setting.examples] * args.scale) for setting in settings]
    paper = [
        min(PAPER_REPEATS, n) * (s.comparisons == 1) for s, n in zip(settings, repeats, strict=True)
    ]
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(rates, settings, repeats, paper))
        high = [
            setting
            for setting, row in zip(settings, rows, strict=True)
            if not setting.gap and max(row[metric] for metric in METRICS) > MOST_FALSE
        ]
        again = list(pool.map(rates, high, [math.ceil(REPEATS_AGAIN * args.scale)] * len(high)))
    table = pl.DataFrame(rows)
    if args.csv:
        table.write_csv(args.csv)

    equal, (gap,) = table.filter(gap=0), table.filter(gap=3).to_dicts()
    summary = equal.group_by("comparisons", "seeds", "baseline_seeds", maintain_order=True).agg(
        *(pl.col(m).mean().alias(f"{m} mean") for m in METRICS),
        pl.max_horizontal(METRICS).max().alias("highest"),
        pl.col("paper's rule").min().alias("paper's rule, lowest"),
        pl.col("paper's rule").max().alias("paper's rule, highest"),
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):
        print(equal.drop("gap"), summary, sep="\n")
        print(f"Those above {MOST_FALSE:.0%}, with more repeats:", pl.DataFrame(again), sep="\n")
    print(f"A 3-point gap (5 seeds, s.d. 1, 1,600 examples) is found in {gap['accuracy']:.1%}.")
    missed = [
        (row, metric)
        for row in equal.to_dicts()
        for metric in METRICS
        if too_high(row[metric], row["repeats"])
    ]
    for row, metric in missed:
        print(f"Above {MOST_FALSE:.0%} beyond simulation error: {metric} in {row}")
    return int(bool(missed) or gap["accuracy"] < LEAST_POWER)


if __name__ == "__main__":
    sys.exit(main())

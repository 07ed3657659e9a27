"""The default rule where some seeds fail to learn at all, with the seeds that confirmation adds.

A failed seed gives every example one class. The baseline fails as often as the model, or is
deterministic with the accuracy that the model has on average, failures included.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from benchmarks.study_designs import answers, examples
from gele_ray.results.findings import DatasetTests, Measure, Question
from gele_ray.stats.chance import RUN_COUNTS, one_answer_runs

LEAD = 0.273  # of a model that learns, over chance, in `study_designs.examples`


def one_study(seeds, failing, baseline, known, gap, rng):
    """Returns the verdict, and the seeds that the model had in the end."""
    split = examples(2000, rng)

    def unstable(shift):
        model = answers(*split, rng.normal(shift, 0.01, RUN_COUNTS[-1]), rng, may_fail=known)
        model.predicted[rng.random(RUN_COUNTS[-1]) < failing] = 0
        return model

    fixed = answers(*split, np.array([-failing * LEAD - gap]), rng)
    models = {
        "model": unstable(0),
        "baseline": fixed if baseline == "deterministic" else unstable(0),
    }
    counts = dict.fromkeys(models, seeds)
    while True:
        seen = {
            name: replace(m, predicted=m.predicted[: counts[name]]) for name, m in models.items()
        }
        failed = [
            name for name, m in seen.items() if one_answer_runs("accuracy", m) == counts[name]
        ]
        loaded = {name: {"test": model} for name, model in seen.items()}
        tests = DatasetTests("", "accuracy", loaded.__getitem__, failed.__contains__)
        (finding,) = tests.findings([Question.pair("model", "baseline")], Measure("test"), 0.01)
        if not finding.runs_needed:
            return finding.verdict.word, counts["model"]
        counts |= finding.runs_needed


def rates(seeds, failing, baseline, known, studies, gap=0.0):
    """Returns the share of studies that end in "better" or "worse", and the mean of their seeds."""
    rng = np.random.default_rng(0)
    ends = [one_study(seeds, failing, baseline, known, gap, rng) for _ in range(studies)]
    return np.mean([(word in ("better", "worse"), count) for word, count in ends], axis=0)


def check(studies):
    kinds = [("deterministic", True), ("fails as often", True), ("deterministic", False)]
    settings = [(n, share, *kind) for kind, n, share in product(kinds, (3, 5), (0.1, 0.3, 0.5))]
    rows = [(*setting, *rates(*setting, studies)) for setting in settings]
    titles = ["seeds", "failing", "baseline", "family known for it", "false", "seeds in the end"]
    table = pl.DataFrame(rows, titles, orient="row")
    with pl.Config(tbl_rows=-1, float_precision=3):
        print("failing seeds", table, sep="\n")
    for gap in (0.03, 0.1):
        found, seeds = rates(3, 0, "deterministic", True, studies // 4, gap)
        print(f"With no failures, a gap of {gap} is found in {found:.0%}, on {seeds:.0f} seeds.")
    return table.filter("family known for it")["false"].max() > 0.06

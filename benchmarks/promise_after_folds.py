"""How often a promise that rests on all folds is broken by the one fold's model that is exported.

python -m benchmarks.promise_after_folds TRAIN_FILE [--rows 2200] [--max-error 5] [--studies 100]

Each study draws its rows from AG's train file, tunes LSVM in five folds, and is exported with
`--max-error`. The export then answers 8,000 of the other rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.data import labelled_texts
from gele_ray.models import LinearSvm
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep

NEW_TEXTS, TRIALS = 8000, 4


def outcome(rows: pl.DataFrame, new: pl.DataFrame, max_error: float) -> tuple[float, float] | None:
    """The export's error and the share that it answers, or None if nothing is promised."""
    study = Study(datasets=[labelled_texts(rows)], models={"LSVM": LinearSvm()}, seeds=1, folds=5)
    with tempfile.TemporaryDirectory() as folder:
        options = Options(out=f"{folder}/results", executor="serial", trials=TRIALS)
        sweep(study, "promise", options, show=lambda text: None)
        try:
            read_results(options.out).export(f"{folder}/model", max_error=max_error)
        except InputError:
            return None
        predicted = pl.Series(load_model(f"{folder}/model").predict(new["text"].to_list()))
    return (predicted != new["label"]).mean(), predicted.is_not_null().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("--rows", type=int, default=2200)
    parser.add_argument("--max-error", type=float, default=5)
    parser.add_argument("--studies", type=int, default=100)
    args = parser.parse_args()
    whole = pl.read_csv(args.train, has_header=False, new_columns=["label", "title", "body"])
    whole, found = whole.select("label", text=pl.col("title") + " " + pl.col("body")), []
    for seed in range(args.studies):
        drawn = whole.sample(args.rows + NEW_TEXTS, seed=seed, shuffle=True)
        if promised := outcome(drawn[: args.rows], drawn[args.rows :], args.max_error):
            found.append(promised)
        errors, answered = np.reshape(found or [0, 0], (-1, 2)).T
        print(
            f"{seed + 1} studies: promised in {len(found)}, exceeded in "
            f"{(100 * errors > args.max_error).sum()}; error {errors.mean():.1%} on average and "
            f"{errors.max():.1%} at most; {answered.mean():.0%} answered",
            flush=True,
        )


if __name__ == "__main__":
    main()

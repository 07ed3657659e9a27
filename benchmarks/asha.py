"""A search with Tune's ASHA against the same search without it, both on Ray.

python -m benchmarks.asha TRAIN_FILE --out DIR [--max-train 2000] [--trials 16] [--only ASHA]

The model is a small GELE network, which stops early by itself in both. DIR must be new.
Where the machine's load varies, start `--only ASHA` and `--only whole` at the same time.
"""

import argparse
from pathlib import Path

import polars as pl
from ray.tune.logger import TBXLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG

from benchmarks.cpu_time import timed
from benchmarks.halving import SMALL, SPACE
from benchmarks.labelled_sets import file_of_test_split, scores_on
from gele_ray import Search, Study, run_study
from gele_ray.data import labelled_texts
from gele_ray.models import Gele

SCHEDULERS = {"ASHA": ASHAScheduler(grace_period=2), "whole": None}


def tensorboards_count(folder):
    """The runs for which TensorBoard's reader finds settings, and the points of their curves."""
    runs = [EventAccumulator(str(run)).Reload() for run in folder.glob("tune/*/*")]
    runs = [run for run in runs if SESSION_START_INFO_TAG in run.PluginTagToContent("hparams")]
    return len(runs), sum(len(run.Scalars("ray/tune/validation_score")) for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-train", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--only", choices=SCHEDULERS)
    args = parser.parse_args()
    # ASHA goes first, so it pays for the tokenizing.
    for name in [args.only] if args.only else SCHEDULERS:
        study = Study(
            datasets=[labelled_texts(args.train, test=file_of_test_split(args.train))],
            models={"CNN": Gele(**SMALL | {"max_epochs": 12})},
            search=Search(SPACE, trials=args.trials, scheduler=SCHEDULERS[name]),
            seeds=3,
            metric="accuracy",
            callbacks=[TBXLoggerCallback()],
        )
        out = args.out / name
        with timed() as took:
            results = run_study(study, out=out, max_train=args.max_train, max_test=1000)
        trials = results.runs.filter(stage="search")
        checks = sum(len(pl.read_parquet(out / path / "epochs.parquet")) for path in trials["path"])
        runs, points = tensorboards_count(out)
        print(
            f"{name}: {took.wall:.0f} s, {took.cpu:.0f} s of CPU; the trials took "
            f"{trials['seconds'].sum():.0f} s and {checks} checks, and "
            f"{len(trials.filter(status='pruned'))} of {len(trials)} are stored as pruned; test "
            f"accuracy {scores_on(results, 'test')['CNN']:.1f}; TensorBoard finds {runs} of "
            f"{len(results.runs)} runs, and {points} of {checks + len(results.epochs())} checks",
            flush=True,
        )


if __name__ == "__main__":
    main()

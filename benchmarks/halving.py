"""Successive halving against the same study with equal budgets: the leader, and the time.

python -m benchmarks.halving TRAIN_FILE... --out DIR [--max-train 2000] [--trials 12]

The rows are small GELE networks, so that the full study is affordable. Time is the runs' own.
"""

import argparse
from pathlib import Path

from ray import tune

from benchmarks.labelled_sets import file_of_test_split, scores_on
from gele_ray import Search, Study, run_study
from gele_ray.data import labelled_texts
from gele_ray.models import gele_grid

ROWS = ["CNN", "CNN-CNN-S", "RNN-CNN-S", "Attention-CNN-S"]
SMALL = {"word_dim": 50, "filters": 32, "rnn_size": 16, "batch_size": 32, "max_epochs": 6}
SPACE = {"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-train", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=12)
    args = parser.parse_args()
    models = {name: gele_grid()[name].but(**SMALL) for name in ROWS}
    for train in args.sets:
        found = {}
        for halving in (False, True):
            data = labelled_texts(train, test=file_of_test_split(train))
            search = Search(SPACE, trials=args.trials, halving=halving)
            study = Study(
                datasets=[data],
                models=models,
                search=search,
                seeds=3,
                confirm=False,
                metric="accuracy",
            )
            scale = {"max_train": args.max_train, "max_test": 600, "executor": "serial"}
            results = run_study(study, out=args.out / str(halving), name=train.stem, **scale)
            leader = results.recommendation["model"][0]
            score = scores_on(results, "test")[leader]
            found[halving] = results.runs["seconds"].sum()
            print(f"{train.stem}, halving={halving}: {leader}, {score:.1f}, {found[halving]:.0f} s")
        print(f"{train.stem}: halving takes {found[True] / found[False]:.0%}", flush=True)


if __name__ == "__main__":
    main()

"""Whether a promised error holds, and how well `unfamiliar` finds texts that are out of scope.

python -m benchmarks.abstention TRAIN_FILE --out DIR [--models E5,NGRAM]

The file is CLINC's, whose rows labelled `oos` are kept from the study. For the promise, the test
rows stand for all texts: each of 200 studies draws its validation and test rows from them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.labelled_sets import compare, file_of_test_split
from gele_ray import load_model
from gele_ray.stats.abstention import promised_threshold

STUDIES = 200


def promises(certainty, wrong, max_error, rows):
    rng, errors, coverage = np.random.default_rng(0), [], []
    for _ in range(STUDIES):
        held_out, guide = (
            (certainty[r], wrong[r]) for r in rng.integers(len(wrong), size=(2, rows))
        )
        if (threshold := promised_threshold(held_out, guide, max_error)) is not None:
            errors.append(wrong[certainty >= threshold].mean())
            coverage.append((certainty >= threshold).mean())
    print(
        f"  {max_error:.0%} on {rows:,} rows: promised in {len(errors)} of {STUDIES}, exceeded in "
        f"{sum(e > max_error for e in errors)}; {np.mean(coverage or [0]):.0%} answered"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--models", default="E5,NGRAM")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    train, test = map(pl.read_csv, (args.train, file_of_test_split(args.train)))
    for name, rows in {"train": train, "test": test}.items():
        rows.filter(pl.col("label") != "oos").write_csv(args.out / f"{name}.csv")
    _, results = compare(args.out / "train.csv", f"--models={args.models}", folder=args.out)
    is_out = (test["label"] == "oos").to_numpy()
    for model in args.models.split(","):
        with tempfile.TemporaryDirectory() as folder:
            results.export(folder, model, max_error=5)
            found = np.array(
                [answer.unfamiliar for answer in load_model(folder).answers(test["text"])]
            )
        print(
            f"{model}: AUROC {100 * roc_auc_score(is_out, found):.1f}; over 0.95 are "
            f"{(found[is_out] > 0.95).mean():.0%} of the oos rows and "
            f"{(found[~is_out] > 0.95).mean():.0%} of the others"
        )
        rows = results.predictions(model).filter(split="test")
        outcomes = (
            rows["scores"].list.max().to_numpy(),
            (rows["label"] != rows["predicted"]).to_numpy(),
        )
        for max_error, size in ((0.01, 1500), (0.02, 500), (0.02, 1500), (0.05, 500)):
            promises(*outcomes, max_error, size)


if __name__ == "__main__":
    main()

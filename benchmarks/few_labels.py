"""SetFit against its frozen encoder, on draws of a few texts a class.

python -m benchmarks.few_labels TRAIN_FILE... --out DIR [--per-class 8 64] [--draws 5]

A draw's validation split is half as large as its train split, so that few labels are used in all.
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev

import polars as pl

from benchmarks.labelled_sets import file_of_test_split
from gele_ray import Row, Search, Study, run_study
from gele_ray.data import labelled_texts
from gele_ray.models import Embeddings, SetFit


def drawn(train, per_class, draw):
    rows = pl.read_csv(train, infer_schema=False).unique("text", maintain_order=True)
    rows = rows.sample(fraction=1, shuffle=True, seed=draw)
    place = pl.int_range(pl.len()).over("label")
    validation = rows.filter(place.is_between(per_class, 1.5 * per_class, "left"))
    test = pl.read_csv(file_of_test_split(train), infer_schema=False).head(600)
    name = f"{train.stem}-{per_class}-{draw}"
    return labelled_texts(
        rows.filter(place < per_class), validation=validation, test=test, name=name
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--per-class", nargs="+", type=int, default=[8, 64])
    parser.add_argument("--draws", type=int, default=5)
    args = parser.parse_args()
    models = {"frozen": Embeddings(), "SetFit": Row(SetFit(), space={})}
    for train in args.sets:
        for size in args.per_class:
            datasets = [drawn(train, size, draw) for draw in range(args.draws)]
            study = Study(
                datasets=datasets,
                models=models,
                search=Search(trials=5),
                seeds=1,
                metric="accuracy",
            )
            scores = run_study(study, out=args.out, name=f"{train.stem}-{size}").scores
            frozen, tuned = (100 * scores.filter(model=m, split="test")["mean"] for m in models)
            gains = tuned - frozen
            print(
                f"{train.stem}, {size} a class: frozen {fmean(frozen):.1f}, SetFit "
                f"{fmean(tuned):.1f}; gain {fmean(gains):+.1f}, s.d. {stdev(gains):.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

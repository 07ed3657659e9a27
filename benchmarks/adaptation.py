"""What each way of adapting gains or loses on another domain.

python -m benchmarks.adaptation --data DIR --phones FILE --restaurants FILE --out DIR

The third set is the restaurants, with only one negative sentence left for every nine positive ones.
"""

import argparse
from pathlib import Path

import polars as pl

from gele_ray import Row, Search, Study, run_study
from gele_ray.data import benchmark, labelled_texts
from gele_ray.models import Embeddings, LinearSvm, NgramSvm

MODELS = {"LSVM": LinearSvm(), "NGRAM": NgramSvm(), "MiniLM": Embeddings()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--data", "--phones", "--restaurants", "--out"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    food = pl.read_csv(args.restaurants, infer_schema=False)
    is_kept = (pl.col("label") == pl.max("label")) | (pl.int_range(pl.len()).over("label") % 9 == 0)
    datasets = [
        benchmark("mr_cr"),
        labelled_texts(args.phones, cross=args.restaurants, name="restaurants"),
        labelled_texts(args.phones, cross=food.filter(is_kept), name="shifted"),
    ]
    twins = {
        f"{name}+{method}": Row(model, adapt=method)
        for method in ("self-training", "class-shares")
        for name, model in MODELS.items()
    }
    pairs = [(twin, twin.partition("+")[0]) for twin in twins]
    study = Study(
        datasets=datasets,
        models=MODELS | twins,
        search=Search(),
        comparisons=pairs,
        metric="accuracy",
    )
    results = run_study(study, out=args.out, name="adaptation", data=args.data)
    for row in results.verdicts.filter(split="cross", metric="accuracy").to_dicts():
        print(f"{row['dataset']}, {row['model']}: {100 * row['difference']:+.1f}, {row['verdict']}")


if __name__ == "__main__":
    main()

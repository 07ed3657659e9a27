"""How often an export breaks its study's promise, and what its costs are beside the least possible.

python -m benchmarks.promised_recall FILE... --metric min_recall:OFFENSE=0.95 [--folds 5]

Each study draws its rows from the files, chooses among two tuned models and their blend, and is
exported. The export then answers all the other rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.data import labelled_texts
from gele_ray.models import Blend, LinearSvm, NaiveBayes
from gele_ray.stats.metrics import metric_of
from gele_ray.stats.promises import Curve
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep


def outcome(rows: pl.DataFrame, new: pl.DataFrame, args: argparse.Namespace) -> float | None:
    """The promised share on the new rows, or their cost over the least in hindsight."""
    models = {"LSVM": LinearSvm(), "MNB": NaiveBayes(), "Blend": Blend()}
    about = {"metric": args.metric, "folds": args.folds, "seeds": 1, "confirm": False}
    study, metric = (
        Study(datasets=[labelled_texts(rows)], models=models, **about),
        metric_of(args.metric),
    )
    with tempfile.TemporaryDirectory() as folder:
        options = Options(out=f"{folder}/results", executor="serial", trials=args.trials)
        sweep(study, "promise", options, show=lambda text: None)
        try:
            read_results(options.out).export(f"{folder}/model", refit=False)
        except InputError:
            return None
        model, label = load_model(f"{folder}/model"), metric.main_label
        given, has = np.array(model.predict(new)) == label, (new["label"] == label).to_numpy()
        if metric.promises:
            return (given & has).sum() / max(
                (has if metric.promises == "recall" else given).sum(), 1
            )
        curve = Curve.of(model.probabilities(new)[:, model.classes.index(label)].astype(float), has)
    cost = metric.amounts[label]
    least = (cost * (has.sum() - curve.hits) + curve.answered - curve.hits).min()
    return (cost * (has & ~given).sum() + (given & ~has).sum()) / least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", type=Path, nargs="+", help="with `text` and a `label` of two classes"
    )
    parser.add_argument("--metric", required=True)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--folds", type=int)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--studies", type=int, default=200)
    args = parser.parse_args()
    whole = pl.concat(pl.read_csv(file, columns=["text", "label"]) for file in args.files)
    metric, found = metric_of(args.metric), []
    for seed in range(args.studies):
        drawn = whole.sample(fraction=1, seed=seed, shuffle=True)
        if (value := outcome(drawn[: args.rows], drawn[args.rows :], args)) is not None:
            found.append(value)
        values = np.array(found or [np.nan])
        failed = values < metric.promised if metric.promises else values > 1.05
        print(
            f"{seed + 1} studies: exported {len(found)}, failed {failed.sum()}; mean "
            f"{values.mean():.3f}, from {values.min():.3f} to {values.max():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""What each of the slower rows adds to the quick rows' blend, and what that costs.

python -m benchmarks.ladder TRAIN_FILE... --out DIR [--max-train 2000]

Each row is trained once, as `compare` writes it. Its seconds include its encoder's pass.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from benchmarks.labelled_sets import file_of_test_split, scores_on
from gele_ray import Study, run_study
from gele_ray.api.compare_rows import offered_rows
from gele_ray.data import labelled_texts
from gele_ray.features.languages import Languages
from gele_ray.models import Blend

QUICK = ["LSVM", "MNB", "NGRAM", "MiniLM", "MiniLM:layers", "E5", "E5:layers"]
SLOWER = ["E5:top", "E5-base", "E5-base:layers", "MPNet", "E5:lora", "CNN", "RNN-CNN-S", "DBERT"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-train", type=int, default=2000)
    parser.add_argument("--rows", nargs="+", default=SLOWER)
    args = parser.parse_args()
    english = Languages({"train": Counter(en=1000)})
    rows = offered_rows([*QUICK, *args.rows], [args.max_train], english)
    models = {name: row.model for name, row in rows.items()}
    models |= {"quick": Blend(QUICK), **{f"with {row}": Blend([*QUICK, row]) for row in args.rows}}
    gains, alone, seconds = defaultdict(list), defaultdict(list), defaultdict(list)
    for train in args.sets:
        study = Study(
            datasets=[labelled_texts(train, test=file_of_test_split(train))],
            models=models,
            seeds=1,
            metric="accuracy",
        )
        scale = {"max_train": args.max_train, "max_test": 600}
        results = run_study(study, out=args.out, name=train.stem, **scale)
        test = scores_on(results, "test")
        print(train.stem, {name: round(score, 1) for name, score in test.items()}, flush=True)
        for row in args.rows:
            gains[row].append(test[f"with {row}"] - test["quick"])
            alone[row].append(test[row] - test["quick"])
            run = results.runs.filter(model=row, stage="final").row(0, named=True)
            seconds[row].append(run["seconds"] + json.loads(run["details"])["feature_seconds"])
    print("row        alone  in the blend  seconds  points a minute")
    for row in args.rows:
        gain, cost = fmean(gains[row]), fmean(seconds[row])
        print(f"{row:10}{fmean(alone[row]):+6.1f}{gain:+14.1f}{cost:9.0f}{60 * gain / cost:+17.2f}")


if __name__ == "__main__":
    main()

"""How closely `compare --time` keeps its limit from a cold cache, and what it has by then.

python -m benchmarks.time_limit TRAIN_FILE... --out DIR [--minutes 1 3 10]
"""

import argparse
from pathlib import Path

from benchmarks.labelled_sets import compare, scores_on


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", nargs="+", type=int, default=[1, 3, 10])
    args = parser.parse_args()
    for minutes in args.minutes:
        for train in args.sets:
            folder = args.out / f"{train.stem}-{minutes}m"
            seconds, results = compare(train, f"--time={minutes}m", folder=folder, cold=True)
            test, leader = scores_on(results, "test"), results.recommendation["model"][0]
            print(
                f"{train.stem}, {minutes} min: ended after {seconds:.0f} s. {leader} leads, with "
                f"{test[leader]:.1f} on test. Scored: {', '.join(test)}.",
                flush=True,
            )


if __name__ == "__main__":
    main()

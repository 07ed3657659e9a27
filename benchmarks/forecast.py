"""The forecast for a row's further seeds, before and after its first, over what they then took.

python -m benchmarks.forecast --data DIR [--rows 3000]
"""

import argparse
import tempfile
from dataclasses import replace

from benchmarks.variants import VARIANTS
from gele_ray import Study
from gele_ray.data import benchmark
from gele_ray.schedule.cost.forecast import ONE_CORE, Forecast
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep

SEEDS = 3
EPOCHS = {"CNN": 4, "RNN-CNN-S": 3, "CNN-CNN-A": 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--rows", type=int, default=3000)
    args = parser.parse_args()
    for name, epochs in EPOCHS.items():
        study = Study(datasets=[benchmark("ag_news")], models={name: VARIANTS[name]}, seeds=SEEDS)
        with tempfile.TemporaryDirectory() as scratch:
            scale = {"max_train": args.rows, "max_test": args.rows // 5, "max_epochs": epochs}
            options = Options(out=scratch, data=args.data, executor="serial", **scale)
            forecasts = []
            for seeds in (1, SEEDS):
                (work,) = Forecast(Schedule(study, "study", options), ONE_CORE).work
                forecasts.append(work.seconds)
                (cell,) = sweep(study, "study", replace(options, seeds=seeds), lambda _: None).cells
        taken = sum(run.seconds for run in cell.final_results()[1:]) / (SEEDS - 1)
        print(
            f"{name}: {taken:.1f} s a run; counted {forecasts[0] / taken:.2f} times that, and "
            f"after one stored run {forecasts[1] / taken:.2f} times"
        )


if __name__ == "__main__":
    main()

"""Time and memory of `make_tables.py` on a full-size Table 5 of generated predictions.

python -m benchmarks.tables [--keep DIR]

42 cells, 5 seeds, and the real sizes of the test and validation sets, up to 60,000 examples.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gele_ray.data.dataset import Dataset, DatasetInfo, Record, collect
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study, shipped_studies
from gele_ray.training.run import blank_run
from gele_ray.training.scoring import FinalPredictions, SplitLabels


@dataclass(frozen=True)
class Generated(Dataset):
    name: str
    classes: int
    rows: int

    def info(self):
        return DatasetInfo(f"generated {self.name}", synthetic=True)

    def signature(self, folder):
        return ["generated", self.name]

    def read(self, folder, notes):
        return {
            split: collect(
                (Record([f"{split} {i}"], str(i % self.classes), i) for i in range(n)), split, notes
            )
            for split, n in {"train": 100, "validation": self.rows, "test": self.rows}.items()
        }


def commit_generated(job, runs, accuracy, rng):
    splits = {
        name: SplitLabels.of(job.splits[name], job.splits["train"])
        for name in ("validation", "test")
    }

    def scores_on(split):
        labels, classes = splits[split].labels, job.task.classes
        wrong = (labels + rng.integers(1, classes, len(labels))) % classes
        predicted = np.where(rng.random(len(labels)) < accuracy, labels, wrong)
        noise = rng.random((len(labels), classes), np.float32)
        noise[np.arange(len(labels)), predicted] += 1
        yield noise

    found = FinalPredictions.of(splits, scores_on, job.metric)
    run = replace(blank_run(job, "done"), scores=found.metrics)
    runs.commit(run, {"predictions.parquet": found.content})


def generate(folder):
    study = load_study(shipped_studies()["table5"])
    datasets = [Generated(d.name, d.classes, d.test_rows) for d in study.datasets]
    plan = Schedule(replace(study, datasets=datasets), "table5", Options(out=str(folder), trials=0))
    plan.runs.folder.create()
    rng = np.random.default_rng(0)
    for cell in plan.cells:
        accuracy = 0.7 + rng.normal(0, 0.005)
        for job in list(cell.waiting.values()):
            commit_generated(job, plan.runs, accuracy + rng.normal(0, 0.002), rng)
            cell.finish(job, plan.runs.find(job.run_id))
    plan.record()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="write the generated results here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GELE_RAY_CACHE"] = f"{scratch}/cache"
        folder = args.keep or Path(scratch, "results")
        generate(folder)
        # Through a small parent: a child of this process would inherit its peak memory.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command = [sys.executable, Path(__file__).parents[1] / "analysis/make_tables.py", folder]
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", measure, *command], capture_output=True, check=True
        )
        seconds = time.perf_counter() - started
        verdicts = (folder / "tables/gele_table5_verdicts.csv").read_text().count("\n") - 1
    gigabytes = int(done.stdout.split()[-1]) * 1024 / 1e9
    print(f"Table 5 with {verdicts} verdicts and its effects: {seconds:.1f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()

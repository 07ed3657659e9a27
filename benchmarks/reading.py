"""Time and memory of reading, splitting and tokenizing 100,000 rows and a million.

python -m benchmarks.reading

Each size runs in a process of its own, on one core, on a generated CSV of 20-word texts.
"""

import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZES = (100_000, 1_000_000)


def write(path, rows):
    rng, words = np.random.default_rng(0), np.array([f"w{i}" for i in range(50_000)], dtype=object)
    with path.open("w", newline="") as file:
        out = csv.writer(file)
        out.writerow(["text", "label"])
        for row in range(rows):
            out.writerow([" ".join(words[rng.zipf(1.2, 20) % len(words)]) + ", ok", row % 7])


def measure(path):
    from gele_ray import Study
    from gele_ray.common.hardware import Hardware
    from gele_ray.data import labelled_texts
    from gele_ray.features.cache import compute_shard, open_features
    from gele_ray.features.vocabulary import Vocabulary
    from gele_ray.models import Gele
    from gele_ray.schedule.executor import missing_features
    from gele_ray.schedule.schedule import Schedule
    from gele_ray.study.options import Options
    from gele_ray.training.feature_files import FeatureFiles, compute_here

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    compute_shard(Gele().featurizer(), ["warm"], Hardware())
    before, started = peak(), time.perf_counter()
    study = Study(datasets=[labelled_texts(path)], models={"CNN": Gele()}, seeds=1)
    plan = Schedule(study, "reading", Options(out=f"{path}.results"))
    read = time.perf_counter()
    list(compute_here(missing_features(plan.cells), Hardware()))
    (job,) = plan.cells[0].waiting.values()
    train = open_features(FeatureFiles().of(job)["train"][0])
    Vocabulary.fit(train, 50_000).encode(train, 256)
    print(read - started, time.perf_counter() - read, peak() - before)


def main():
    found = []
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write(path := Path(scratch, "rows.csv"), rows)
            environment = {**os.environ, "GELE_RAY_CACHE": f"{scratch}/cache"}
            command = [sys.executable, "-m", "benchmarks.reading", path]
            found.append(np.array(subprocess.check_output(command, env=environment).split(), float))
        print(
            "{:>9,} rows: read {:.1f} s, tokenized {:.1f} s, {:.0f} MB more at the peak".format(
                rows, *found[-1]
            )
        )
    print(
        "ten times the rows: read {:.1f}x, tokenized {:.1f}x, memory {:.1f}x".format(
            *found[1] / found[0]
        )
    )


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()

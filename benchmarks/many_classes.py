"""Time, peak memory and stored size of `compare` with the models of words on many classes.

python -m benchmarks.many_classes [--rows 200000] [--classes 1000] [--models LSVM,MNB,NGRAM,Blend]

The command runs from a cold cache, with its default search unless `--trials` is given. Memory is
that of all its processes together, in which a page that they share counts once.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

WORDS, SIBLINGS, CUES = 50_000, 10, 30


def generated(rows, classes):
    """Texts of 20 words. On average three are cues of the class, and three of its ten siblings.
    Other classes have the same cues, and the classes are unequal in size."""
    rng = np.random.default_rng(0)
    syllables = [a + b for a in "bcdfghklmnprstvwz" for b in ["a", "e", "i", "o", "u", "an", "er"]]
    lengths = 1 + (np.arange(WORDS) > 50) + rng.integers(2, size=WORDS)
    words = np.array(["".join(rng.choice(syllables, length)) for length in lengths])

    def zipf(values, size, power=1.0):
        odds = 1 / np.arange(2, values + 2) ** power
        return rng.choice(values, size, p=odds / odds.sum())

    labels, shape = zipf(classes, rows, power=0.3), (rows, 20)
    own, shared = rng.integers(100, 100 + 5 * classes, (2, classes, CUES))
    kinds = [
        own[labels[:, None], zipf(CUES, shape)],
        shared[labels[:, None] // SIBLINGS, zipf(CUES, shape)],
        zipf(WORDS, shape),
    ]
    texts = words[np.choose(rng.choice(3, shape, p=[0.15, 0.15, 0.7]), kinds)]
    return pl.DataFrame({"text": list(map(" ".join, texts)), "label": [f"c{n}" for n in labels]})


def memory(process):
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            found = member.memory_full_info()
            total += getattr(found, "pss", found.rss)
    return total


def measure(folder, flags):
    command = [sys.executable, "-m", "gele_ray.cli.main", "compare", "rows.csv", *flags]
    environment = {**os.environ, "GELE_RAY_CACHE": str(folder / "cache")}
    began, peak = time.perf_counter(), 0
    child = subprocess.Popen(command, cwd=folder, env=environment)
    while child.poll() is None:
        peak = max(peak, memory(psutil.Process(child.pid)))
        time.sleep(0.5)
    if child.returncode:
        sys.exit(child.returncode)
    seconds, used = time.perf_counter() - began, os.times()
    cpu = used.children_user + used.children_system
    print(f"The command: {seconds:.0f} s, {cpu:.0f} s of CPU time, {peak / 1e9:.2f} GB")
    runs = pl.read_parquet(folder / "results/studies/rows/runs.parquet").unique("run_id")
    for (model,), own in runs.sort("model").group_by("model", maintain_order=True):
        final = own.filter(stage="final").row(0, named=True)
        stored = sum(file.stat().st_size for file in (folder / "results" / final["path"]).iterdir())
        print(
            f"{model}: {len(own)} runs of {own['seconds'].mean():.0f} s; the final one stores "
            f"{stored / 1e6:.0f} MB, with an accuracy of {100 * final['test_accuracy']:.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--models", default="LSVM,MNB,NGRAM,Blend")
    given, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        generated(given.rows, given.classes).write_csv(Path(scratch, "rows.csv"))
        measure(Path(scratch), ["--models", given.models, *others])


if __name__ == "__main__":
    main()

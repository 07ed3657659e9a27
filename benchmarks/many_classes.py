"""Time and peak memory of one run of each linear row on many classes, beside its forecast.

python -m benchmarks.many_classes [--rows 20000] [--classes 1000] [--models NGRAM,LSVM,MNB]

Each row runs in a process of its own, on generated texts of 20 words, three of them its class's.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl


def write(path, rows, classes):
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(word) for word in rng.choice(letters, (50_000, 6))])
    labels = np.arange(rows) % classes
    cues = (10 * labels[:, None] + rng.integers(10, size=(rows, 3))) % len(words)
    texts = words[np.c_[cues, rng.zipf(1.2, (rows, 17)) % len(words)]]
    pl.DataFrame({"text": list(map(" ".join, texts)), "label": labels}).write_csv(path)


def measure(folder, model):
    command = [sys.executable, "-m", "gele_ray.cli.main", "compare", "rows.csv", "--models", model]
    command += ["--trials", "0", "--seeds", "1", "--executor", "serial", "--name", model]
    environment = {**os.environ, "GELE_RAY_CACHE": str(folder / "cache")}
    began = time.perf_counter()
    with (folder / "printed").open("w") as printed:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=printed, stderr=printed
        )
        _, status, usage = os.wait4(child.pid, 0)
    seconds, text = time.perf_counter() - began, (folder / "printed").read_text()
    if status:
        sys.exit(text)
    forecast = re.search(r"Forecast: about (.*?) on", text)[1]
    (run,) = pl.read_parquet(folder / f"results/studies/{model}/runs.parquet").to_dicts()
    print(
        f"{model}: the run {run['seconds']:.0f} s, the command {seconds:.0f} s, forecast "
        f"{forecast}; {usage.ru_maxrss / 1e6:.1f} GB; accuracy {100 * run['test_accuracy']:.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--models", default="NGRAM,LSVM,MNB")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch, "rows.csv"), given.rows, given.classes)
        for model in given.models.split(","):
            measure(Path(scratch), model)


if __name__ == "__main__":
    main()

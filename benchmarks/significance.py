"""`significance` on a large table of generated predictions, from each kind of source.

python -m benchmarks.significance [--rows 2000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from gele_ray.data.readers.predictions import read_predictions
from gele_ray.results.significance import OPTIONAL, REQUIRED, significance

MODELS, SEEDS, CLASSES = 4, 5, 10


def predictions(rows):
    rng, examples = np.random.default_rng(0), rows // (MODELS * SEEDS)
    names = np.array([f"class {number}" for number in range(CLASSES)])
    labels, runs = rng.integers(CLASSES, size=examples), []
    for model, seed in np.ndindex(MODELS, SEEDS):
        is_right = rng.random(examples) < 0.8 + 0.002 * model
        predicted = np.where(is_right, labels, rng.integers(CLASSES, size=examples))
        run = {"example": np.arange(examples), "label": names[labels]}
        about = {"model": f"model {model}", "seed": seed}
        runs.append(pl.DataFrame({**about, **run, "predicted": names[predicted]}))
    return pl.concat(runs)


def timed(function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    frame = predictions(parser.parse_args().rows)
    with tempfile.TemporaryDirectory() as folder:
        sources = {"CSV": Path(folder, "p.csv"), "Parquet": Path(folder, "p.parquet")}
        frame.write_csv(sources["CSV"])
        frame.write_parquet(sources["Parquet"])
        for name, source in {**sources, "a data frame": frame}.items():
            _, reading = timed(read_predictions, source, REQUIRED, OPTIONAL)
            verdicts, whole = timed(significance, source, "model 0")
            p = ", ".join(f"{value:.6g}" for value in verdicts["p"])
            print(f"{name}: reading {reading}; in all {whole}; p = {p}", flush=True)


if __name__ == "__main__":
    main()

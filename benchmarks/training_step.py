"""A training step against plain, on the same real batches: speed, peak memory, and how much of the
machine's matmul rate our step reaches.

python -m benchmarks.training_step --data DIR [--dataset yelp_full] [--models CNN,DRNN] [--profile]
"""

import argparse
import ctypes
import platform
import re
import statistics
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from benchmarks.matmul import MatmulFlops, matmul_rate
from benchmarks.steppers import packed_stepper, plain_stepper
from benchmarks.variants import VARIANTS
from gele_ray.common.hardware import Hardware
from gele_ray.data import benchmark
from gele_ray.encoders.devices import claim_device
from gele_ray.features.featurizer import Features
from gele_ray.features.tokenizers import NltkWords
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.training_set import shuffled_batches


def real_batches(dataset, folder):
    rows = dataset.read(folder, [])["train"]
    features = Features.of(NltkWords(), rows["text"].to_pylist())
    settings = dataset.defaults()
    texts = Vocabulary.fit(features, settings["vocabulary"]).encode(
        features, settings["max_length"]
    )
    labels = np.unique(rows["label"].to_pylist(), return_inverse=True)[1]
    return texts, labels, shuffled_batches(len(labels), settings["batch_size"], seed=0, epoch=0)


def peak_bytes(step, rows):
    """What one step needs beyond the weights and the optimiser's state, which are equal.

    Only Linux lets a process reset its peak, so elsewhere it is NaN.
    """
    if platform.system() != "Linux":
        step(rows)
        return np.nan

    def now(name):
        return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = now("VmRSS")
    step(rows)
    return now("VmHWM") - before


def compare(model, texts, labels, batches, least_seconds):
    """Texts a second and peak bytes, each for plain and for ours; and our flops a second."""
    network, packed = packed_stepper(model, texts, labels)
    steppers = [plain_stepper(model, network, texts, labels), packed]
    steppers[0](batches[0][:2])  # makes the optimiser's state
    peaks = [peak_bytes(step, batches[0]) for step in steppers]  # and warms up
    seconds, timed = np.zeros(2), []
    while seconds.sum() < least_seconds:
        timed.append(rows := batches[1 + len(timed)])
        for side, step in enumerate(steppers):  # in turn, so that a busy moment hits both
            started = time.perf_counter()
            step(rows)
            seconds[side] += time.perf_counter() - started
    with MatmulFlops() as counted:
        for rows in timed:
            packed(rows)
    return sum(map(len, timed)) / seconds, peaks, counted.flops / seconds[1], len(timed)


def profile(model, texts, labels, batches, steps=8):
    """Where our step's time goes, in milliseconds."""
    _, step = packed_stepper(model, texts, labels)
    step(batches[0])
    with torch.profiler.profile() as profiler:
        for rows in batches[1 : 1 + steps]:
            step(rows)
    spent = Counter({e.key: e.self_cpu_time_total / steps / 1e3 for e in profiler.key_averages()})
    largest = ", ".join(f"{name} {ms:.0f}" for name, ms in spent.most_common(5))
    return f"{spent.total():.0f} ms: {largest}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--dataset", default="ag_news")
    parser.add_argument("--models", default=",".join(VARIANTS))
    parser.add_argument("--seconds", type=float, default=12, help="of timed steps, at least")
    parser.add_argument("--profile", action="store_true", help="also our largest operations")
    args = parser.parse_args()

    claim_device(Hardware(threads=1))
    dataset, rate, ratios = benchmark(args.dataset), matmul_rate(), []
    data = real_batches(dataset, args.data)
    print(f"{args.dataset}, one thread, {platform.machine()}, {rate / 1e9:.0f} GFLOP/s")
    for name in args.models.split(","):
        torch.manual_seed(0)
        model = VARIANTS[name].resolved(dataset.defaults())
        (slow, fast), peaks, flops, steps = compare(model, *data, args.seconds)
        ratios.append(fast / slow)
        print(
            f"{name:17} plain {slow:6.1f}  ours {fast:6.1f} texts/s  {fast / slow:4.1f}x  "
            f"matmul {flops / rate:3.0%}  peak {peaks[0] / 1e9:.2f} / {peaks[1] / 1e9:.2f} GB  "
            f"({steps} steps)",
            flush=True,
        )
        if args.profile:
            print(f"  {profile(model, *data)}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()

"""A tuned frozen-DistilBERT cell through the feature cache, against encoding in every epoch.

python -m benchmarks.frozen_features --data DIR

Ours is the wall time of the whole command from a cold cache, Ray's start included. The baseline
would take many hours, so it is EXTRAPOLATED from measured batches. It is given all the cores with
no loss, and no start-up time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from torch import nn
from transformers import AutoModel, AutoTokenizer

from gele_ray.data import benchmark
from gele_ray.models import Transformer

TRIALS, SEEDS = 20, 5
MODEL = Transformer()


def baseline_seconds_per_text(texts, batches):
    """The usual loop on one thread: shuffled batches, padded to their longest text."""
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(MODEL.encoder)
    encoder = AutoModel.from_pretrained(MODEL.encoder).eval()
    head = nn.Sequential(nn.Linear(768, 512), nn.ReLU(), nn.Linear(512, 2))
    optimiser, rng, seconds = torch.optim.Adam(head.parameters()), np.random.default_rng(0), []
    for _ in range(batches + 1):
        batch = [texts[row] for row in rng.choice(len(texts), MODEL.batch_size, replace=False)]
        started = time.perf_counter()
        ids = tokenizer(batch, padding=True, truncation=True, max_length=60, return_tensors="pt")
        mask = ids["attention_mask"]
        with torch.no_grad():
            layers = encoder(ids["input_ids"], mask, output_hidden_states=True).hidden_states
        pooled = (torch.stack(layers[-4:]).mean(0) * mask[:, :, None]).sum(1) / mask.sum(1, True)
        optimiser.zero_grad()
        nn.functional.cross_entropy(head(pooled), torch.arange(len(batch)) % 2).backward()
        optimiser.step()
        seconds.append(time.perf_counter() - started)
    return np.mean(seconds[1:]) / MODEL.batch_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", help="keep the runs in this new results folder")
    parser.add_argument("--batches", type=int, default=12, help="timed batches of the baseline")
    args = parser.parse_args()
    if args.out and Path(args.out).exists():
        parser.error("--out must be new, or stored runs would be counted as speed")

    splits = benchmark("mr_cr").read(args.data, [])
    each = baseline_seconds_per_text(splits["train"]["text"].to_pylist(), args.batches)
    epoch = len(splits["train"]) + len(splits["validation"])
    tests = len(splits["test"]) + len(splits["cross"])
    texts = (TRIALS + SEEDS) * MODEL.max_epochs * epoch + SEEDS * tests
    cores = cpu_count()
    baseline = each * texts / cores

    with tempfile.TemporaryDirectory() as scratch:
        flags = f"--models DBERT --trials {TRIALS} --seeds {SEEDS} --gpus-per-trial 0".split()
        flags += ["--data", str(args.data), "--out", args.out or f"{scratch}/results"]
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "gele_ray.sweep", "sentiment_transfer", *flags],
            env={**os.environ, "GELE_RAY_CACHE": f"{scratch}/cache"},
            check=True,
        )
        ours = time.perf_counter() - started
    print(f"with the cache, measured:  {ours / 60:7.1f} min on {cores} cores")
    print(f"every epoch, extrapolated: {baseline / 60:7.1f} min ({1 / each:.1f} texts/s a core)")
    print(f"ratio: {baseline / ours:.0f}x")


if __name__ == "__main__":
    main()

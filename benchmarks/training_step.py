"""Texts per second of a training step, packed against plain, on the same real batches.

python -m benchmarks.training_step --data DIR [--dataset yelp_full] [--models CNN,DRNN]
python -m benchmarks.training_step --data DIR --dataset yelp_full --models DRNN --memory
"""

import argparse
import platform
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])  # so that it also runs by its path

from benchmarks import plain
from benchmarks.variants import VARIANTS
from gele_ray.data import benchmark
from gele_ray.data.features import Features
from gele_ray.data.tokenizers import NltkWords
from gele_ray.data.vocabulary import Vocabulary
from gele_ray.hardware import Hardware
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.learner import new_optimiser, train_step
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.models.torch_learner import claim_device, to_arrays
from gele_ray.training.batches import shuffled_batches


def real_batches(dataset, folder):
    rows = dataset.read(folder, [])["train"]
    features = Features.of(NltkWords(), rows["text"].to_pylist())
    settings = dataset.defaults()
    texts = Vocabulary.fit(features, settings["vocabulary"]).encode(
        features, settings["max_length"]
    )
    labels = np.unique(rows["label"].to_pylist(), return_inverse=True)[1]
    return texts, labels, shuffled_batches(len(labels), settings["batch_size"], seed=0, epoch=0)


def packed_stepper(model, texts, labels, device):
    # The paper's vocabulary size, even where a slice of the data has fewer words.
    network = GeleNetwork(model, model.vocabulary, labels.max() + 1).to(device)
    optimiser = new_optimiser(network)

    def step(rows):
        batch = Batch(texts, rows, device)
        train_step(network, optimiser, batch, batch.tensor(labels[rows]))

    return network, step


def plain_stepper(model, network, texts, labels, device):
    reference = plain.PlainGele(model, model.vocabulary, labels.max() + 1).to(device)
    reference.load_state_dict(network.state_dict())
    optimiser = plain.optimiser(reference)

    def step(rows):
        ids = [texts.ids[texts.offsets[row] : texts.offsets[row + 1]] for row in rows]
        targets = torch.from_numpy(labels[rows]).to(device)
        plain.train_step(reference, optimiser, plain.pad(ids, device), targets)

    return step


def compare_speed(model, texts, labels, batches, device):
    network, packed = packed_stepper(model, texts, labels, device)
    steppers = [plain_stepper(model, network, texts, labels, device), packed]
    seconds = np.zeros((len(batches), 2))
    for i, rows in enumerate(batches):  # in turn, so that a busy moment hits both
        for side, step in enumerate(steppers):
            started = time.perf_counter()
            step(rows)
            seconds[i, side] = time.perf_counter() - started
    return sum(map(len, batches[1:])) / seconds[1:].sum(axis=0)  # the first step warms up


def peak_gigabytes(model, texts, labels, batches, device):
    """Of this process, with the kept best weights, on usual batches and on the longest texts."""
    network, step = packed_stepper(model, texts, labels, device)
    best = to_arrays(network.state_dict())
    longest = np.argsort(np.diff(texts.offsets))[-model.batch_size :]
    for rows in [*batches, longest]:
        step(rows)
    del best
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--dataset", default="ag_news")
    parser.add_argument("--models", default=",".join(VARIANTS))
    parser.add_argument("--steps", type=int, default=4, help="timed steps for each model")
    parser.add_argument("--memory", action="store_true", help="peak memory instead of speed")
    args = parser.parse_args()

    device = claim_device(Hardware(gpu=1, threads=1))
    dataset = benchmark(args.dataset)
    texts, labels, batches = real_batches(dataset, args.data)
    print(f"{args.dataset}, {device}, one thread, {platform.machine()}, torch {torch.__version__}")
    ratios = []
    for name in args.models.split(","):
        torch.manual_seed(0)
        job = (
            VARIANTS[name].resolved(dataset.defaults()),
            texts,
            labels,
            batches[: args.steps + 1],
        )
        if args.memory:
            print(f"{name:18} peak so far {peak_gigabytes(*job, device):.2f} GB", flush=True)
            continue
        slow, fast = compare_speed(*job, device)
        ratios.append(fast / slow)
        print(
            f"{name:18} plain {slow:6.1f}  packed {fast:7.1f} texts/s  {fast / slow:4.1f}x",
            flush=True,
        )
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()

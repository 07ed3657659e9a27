"""The operations that one training step asks of a GPU, and how often the host waits for it.

python -m benchmarks.launches [--models CNN,DBERT-ft] [--words 256] [--json] [--details]

They are counted on `pretend_gpu.py`, without views. A recurrent layer, attention and dropout each
count once forward and once backward. cuDNN may launch several kernels for one operation.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.families import NAMES, disagreement, generated, named, ready, started
from benchmarks.pretend_gpu import counted, pretend_gpu
from gele_ray.features.featurizer import Features
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.store.arrays import to_safetensors

SHARE_BYTES = 11.5e9  # half of an A10G
TEXTS = 32
BLENDED = ["Embeddings", "DBERT", "ELMo"]
TRAINED = [name for name in NAMES if name not in ("Embeddings", "ZeroShot")]


def measure(model, words, details=False):
    texts, labels = generated(TEXTS, words)
    with pretend_gpu(SHARE_BYTES) as hardware:
        learner, _ = started(model, texts, labels, hardware)
        learner.step(np.arange(TEXTS))  # the optimiser makes its state
        with counted() as counts:
            learner.step(np.arange(TEXTS))
        found = {"operations": counts.operations.total(), "waits": counts.waits.total()}
        if details:
            print(dict(counts.waits), counts.operations.most_common(25))
        Features.of(model.featurizer(), texts[:1], hardware)
        with counted() as counts:
            Features.of(model.featurizer(), ["a"], hardware)
        found["bytes uploaded for a next shard"] = counts.uploaded_bytes
        found["disagreement"] = disagreement(model, *generated(4, 8), hardware)
    return found


def blends_next_batch(models):
    """Returns the bytes that a blend's members upload for a batch, after their first one."""
    texts, labels = generated(4, 8)
    learners = [started(model, texts, labels)[0] for model in models]
    for learner in learners:
        learner.step(np.arange(len(texts)))
        learner.before_check()
    with pretend_gpu(SHARE_BYTES) as hardware:
        members = [
            TrainedScorer(model, to_safetensors(learner.weights()), learner.task, hardware)
            for model, learner in zip(models, learners, strict=True)
        ]
        for _ in range(2):
            with counted() as counts:
                for member in members:
                    member.scores(["a"])
    return counts.uploaded_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(TRAINED))
    parser.add_argument("--words", type=int, default=256)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--details", action="store_true", help="name the operations")
    args, found = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.models.split(","):
            model = ready(named(name.removesuffix(":bf16"), Path(scratch), full_width=False))
            model = model.but(precision="bf16") if name.endswith(":bf16") else model
            found[name] = own = measure(model, args.words, args.details)
            if not args.json:
                print(
                    f"{name:17} {own['operations']:>7,} operations, {own['waits']} waits; "
                    f"off the CPU's loss by {own['disagreement']:.0e}",
                    flush=True,
                )
        members = [ready(named(name, Path(scratch), full_width=False)) for name in BLENDED]
        found["blend"] = uploaded = blends_next_batch(members)
    print(json.dumps(found) if args.json else f"A blend uploads {uploaded:,} bytes for a text.")


if __name__ == "__main__":
    main()

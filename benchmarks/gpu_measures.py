"""What `gpu_check` measures of one model, in a worker's process."""

import gc
import os
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import families
from benchmarks.fine_tuning import train_with_trainer
from benchmarks.steppers import plain_stepper
from gele_ray import InputError
from gele_ray.common.errors import unknown
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.encoders.batching import budget_for
from gele_ray.encoders.devices import release_frozen_encoders
from gele_ray.encoders.state_network import BatchLimits
from gele_ray.features.featurizer import Features
from gele_ray.features.tokenizers import SpacyWords
from gele_ray.models import FineTuned, Gele

OPTIONS = {  # and the models that take each
    "bf16": [
        n for n in families.NAMES if n not in ("Embeddings", "ZeroShot", "SetFit", "own module")
    ],
    "graphs": list(families.VARIANTS),
    "recomputed": ["DBERT-ft", "ELMo-ft"],
}
COMPARED_TEXTS, COMPARED_WORDS = 8, 6
COMPARED_STEPS = 3  # a graph is set up, captured and replayed

_others = None  # the barrier at which the runs on a card meet


@dataclass(frozen=True)
class Setup:
    folder: Path
    on_gpu: bool
    is_real: bool
    runs: int
    words: int | None

    @property
    def seconds(self):
        """For which each thing is timed, at least."""
        return 1.5 if self.is_real else 0


@dataclass(frozen=True)
class Case:
    title: str
    name: str
    options: tuple[str, ...]

    @classmethod
    def named(cls, title):
        name, *options = title.split(":")
        if name not in families.NAMES:
            raise unknown("model", name, families.NAMES)
        for option in options:
            if name not in OPTIONS.get(option, ()):
                raise InputError(f"{name} has no option :{option}.")
        return cls(title, name, tuple(options))

    @property
    def tolerance(self):
        """A GPU's convolutions and GRUs multiply in TF32, and training enlarges the difference."""
        return 0.1 if "bf16" in self.options else 0.03

    def started(self, model, texts, hardware):
        """Returns a learner with the case's options, and the texts' features."""
        model = model.but(precision="bf16") if "bf16" in self.options else model
        hardware = replace(hardware, cuda_graphs="graphs" in self.options)
        learner, features = families.started(model, texts, np.arange(len(texts)) % 2, hardware)
        if "recomputed" in self.options:  # as where a batch is too large for the card
            limits = BatchLimits(budget_for("states", learner.place.type).tokens, recompute_above=0)
            learner.train_logits = learner.logits_of(features, limits)
        return learner, features


@dataclass
class Measures:
    """Speeds are in texts a second."""

    disagreement: float
    encodes: float | None = None
    trains: float | None = None
    peak_bytes: int | None = None
    rival: tuple[str, float] | None = None


def in_words(runs):
    """Describes the runs that shared the card. Their speeds add up."""
    first, parts = runs[0], []
    for verb in ("encodes", "trains"):
        if getattr(first, verb):
            parts.append(f"{verb} {sum(getattr(own, verb) for own in runs):,.0f} texts/s")
    if first.rival:
        parts.append(f"{first.trains / first.rival[1]:.1f}x {first.rival[0]}")
    if first.peak_bytes:
        parts.append(f"{first.peak_bytes / 1e9:.1f} GB")
    off = np.max([own.disagreement for own in runs])
    return "; ".join([*parts, f"off the CPU by {off:.0e}"])


def prepare_worker(barrier):
    global _others
    _others = barrier
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # `Trainer` prints its log
    torch.set_num_threads(max(torch.get_num_threads() // barrier.parties, 1))
    # The texts are plain words between spaces. GELE's tokenizer needs no NLTK for those, and
    # ELMo's gives the same tokens without spaCy.
    SpacyWords.split = lambda _, texts: [text.split() for text in texts]


def measure(case, setup):
    model = families.ready(families.named(case.name, setup.folder, setup.is_real))
    hardware = Hardware(gpu=setup.on_gpu / setup.runs, threads=0)
    found = Measures(disagreement(case, model, hardware))
    if setup.on_gpu:
        release_frozen_encoders()
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    size, count = (model.schedule().batch_size or 32, 8) if setup.is_real else (4, 2)
    batches = np.split(np.arange(size * count), count)
    texts = generated(size * count, setup.words or (42 if setup.is_real else 6), setup.is_real)
    if model.featurizer().gpu_share:
        encode = partial(Features.of, model.featurizer(), texts, hardware)
        found.encodes = len(texts) / seconds_of(encode, setup.seconds)
    if model.gpu_share:
        learner, _ = case.started(model, texts + rare_words(model, setup.is_real), hardware)
        if setup.on_gpu and learner.place.type != "cuda":
            raise RuntimeError("it trained on the CPU")
        found.trains = training_speed(learner.step, batches, setup.seconds)
    found.peak_bytes = torch.cuda.max_memory_allocated() if setup.on_gpu else None
    if setup.runs == 1 and isinstance(model, Gele):
        found.rival = "plain", plain_speed(model, learner, batches, setup.seconds)
    elif setup.runs == 1 and case.title in ("DBERT-ft", "FineTuned", "LoRA"):
        found.rival = "Trainer", trainers_speed(model, texts, batches, hardware)
    return found


def generated(count, median_words, is_real):
    """Texts of varied lengths, whose words follow Zipf's law."""
    rng, words = np.random.default_rng(0), np.array(families.lexicon(is_real))
    lengths = rng.lognormal(np.log(median_words), 0.3, count).astype(int).clip(min=1)
    ranks = (np.exp(rng.uniform(0, np.log(len(words)), n)).astype(int) - 1 for n in lengths)
    return [" ".join(words[own]) for own in ranks]


def rare_words(model, is_real):
    """Texts that fill a model's own vocabulary to its real size. No step is taken on them."""
    words = families.lexicon(is_real) if "vocabulary" in model.settings() else []
    return [" ".join(words[first : first + 50]) for first in range(0, len(words), 50)]


def disagreement(case, model, hardware):
    """The largest relative difference from the CPU's plain float32 run, without dropout: in a
    frozen encoder's vectors, in the first losses, and in the scores after those steps."""
    texts = generated(COMPARED_TEXTS, COMPARED_WORDS, is_real=False)
    model = families.without_dropout(model)
    model = model.but(lr=0.1) if isinstance(model, Gele) else model  # at 1, eight texts are chaotic

    def numbers(learner, features):
        columns = model.featurizer().columns() & {"vector", "pooled"}
        found = [features.shards[0][name].chunk(0).values.to_numpy() for name in columns]
        if model.gpu_share:
            found.append(families.first_losses(learner, len(texts), COMPARED_STEPS))
            learner.before_check()
            found.append(learner.probabilities(features))
        return found

    plain = replace(CALLERS_CPU, bf16=False)
    expected = numbers(*replace(case, options=()).started(model, texts, plain))
    pairs = zip(numbers(*case.started(model, texts, hardware)), expected, strict=True)
    return float(np.max([np.abs(own - cpus).max() / np.abs(cpus).max() for own, cpus in pairs]))


def seconds_of(work, least_seconds):
    """Times `work` once it has warmed up, at the same time as the other runs on the card."""
    for _ in range(2 if least_seconds else 1):  # a graph is captured on a shape's second step
        work()
    _others.wait()
    began, repeats = time.perf_counter(), 0
    while not repeats or time.perf_counter() - began < least_seconds:
        work()
        repeats += 1
    return (time.perf_counter() - began) / repeats


def training_speed(step, batches, least_seconds):
    def train():
        losses = [step(rows) for rows in batches]
        if not np.isfinite(float(losses[-1])):  # which also waits for the device
            raise RuntimeError("its loss is not finite")

    return sum(map(len, batches)) / seconds_of(train, least_seconds)


def plain_speed(model, learner, batches, least_seconds):
    model = model.but(vocabulary=len(learner.vocabulary))
    step = plain_stepper(model, learner.network, learner.texts, learner.labels, learner.place)
    return training_speed(step, batches, least_seconds)


def trainers_speed(model, texts, batches, hardware):
    recipe = FineTuned(model.encoder, getattr(model, "lora", None), batch_size=len(batches[0]))
    recipe, labels = families.ready(recipe), np.arange(len(texts)) % 2
    network = families.started(recipe, texts, labels, hardware)[0].network
    network.get_input_embeddings().sparse = False  # ours, on a CPU
    rows = list(zip(texts, labels.tolist(), strict=True))
    _, seconds = train_with_trainer(
        network, model.encoder, rows, batches * 2, recipe, on_gpu=bool(hardware.gpu)
    )
    return len(texts) / sum(seconds[len(batches) :])

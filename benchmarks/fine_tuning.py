"""`FineTuned` against transformers' `Trainer` with dynamic padding, on the same batches of MR.

python -m benchmarks.fine_tuning --data DIR

Both use one thread and float32, and take turns, so that a change in the machine's speed meets both.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from gele_ray.common.hardware import Hardware
from gele_ray.data import benchmark
from gele_ray.features.featurizer import Features
from gele_ray.models import FineTuned
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.task.tasks import SingleLabel


def train_with_trainer(
    network, encoder, rows, batches, recipe, after_step=lambda step: None, on_gpu=False
):
    """Trains on these batches of (text, label) rows. Returns each step's loss and seconds."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    examples = [
        {**tokenizer(text, truncation=True, max_length=recipe.max_length), "labels": label}
        for text, label in (rows[row] for row in np.concatenate(batches))
    ]
    losses, seconds = [], []

    class InOrder(transformers.Trainer):
        def _get_train_sampler(self, *_):
            return torch.utils.data.SequentialSampler(examples)

        def training_step(self, *arguments, **options):
            losses.append(loss := super().training_step(*arguments, **options))
            return loss

    class Timer(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            self.began = time.perf_counter()

        def on_step_end(self, *_, **__):
            float(losses[-1])  # waits for a GPU
            seconds.append(time.perf_counter() - self.began)
            after_step(len(seconds) - 1)

    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=recipe.batch_size,
            num_train_epochs=1,
            learning_rate=recipe.lr,
            warmup_steps=recipe.warmup,
            weight_decay=recipe.weight_decay,
            max_grad_norm=recipe.clip,
            use_cpu=not on_gpu,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        padding = transformers.DataCollatorWithPadding(tokenizer)
        InOrder(network, arguments, padding, examples, callbacks=[Timer()]).train()
    return [float(loss) for loss in losses], seconds


def main():
    import transformers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--encoder", default=FineTuned().encoder)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--profile", action="store_true", help="show where our step's time goes")
    args = parser.parse_args()

    table = benchmark("mr_cr").read(args.data, [])["train"]
    texts, labels = table["text"].to_pylist(), np.unique(table["label"], return_inverse=True)[1]
    for download in FineTuned(args.encoder).source().downloads(None):
        download.fetch()
    model, hardware = FineTuned(args.encoder).located(None).resolved({}), Hardware(threads=1)
    features = Features.of(model.featurizer(), texts, hardware)
    learner = model.start(TrainingSet(features, labels, SingleLabel(2)), 1, hardware)
    batches, ours = shuffled_batches(len(texts), model.batch_size, 1, 1)[: args.steps + 1], []

    def our_step(step):
        began = time.perf_counter()
        learner.step(batches[step])
        ours.append(time.perf_counter() - began)

    network = transformers.AutoModelForSequenceClassification.from_pretrained(args.encoder)
    rows = list(zip(texts, labels.tolist(), strict=True))
    _, theirs = train_with_trainer(network, args.encoder, rows, batches, model, our_step)
    rates = [model.batch_size / np.mean(seconds[1:]) for seconds in (theirs, ours)]
    print(
        f"Trainer: {rates[0]:.1f} texts/s; ours: {rates[1]:.1f}; ratio: {rates[1] / rates[0]:.2f}"
    )
    if args.profile:
        with torch.profiler.profile() as profile:
            for step in range(3):
                our_step(step)
        print(profile.key_averages().table(sort_by="self_cpu_time_total", row_limit=14))


if __name__ == "__main__":
    main()

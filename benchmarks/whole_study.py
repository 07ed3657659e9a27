"""A whole study against the same runs done as Ray documents it: a TorchTrainer in each Tune trial,
with the plain models. Also our forecast for the study, and how busy our workers were.

python -m benchmarks.whole_study --data DIR [--max-train 8192] [--epochs 1]

TorchTrainer listens on every interface, so run this where that does no harm.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gele_ray.cluster import ray_settings

STUDY = """
from ray import tune
from gele_ray import Search, Study
from gele_ray.data import benchmark
from gele_ray.models import gele_grid

names = ["CNN", "CNN-CNN-S", "RNN-CNN-S", "Attention-CNN-S"]
study = Study(
    datasets=[benchmark("ag_news")],
    models={name: gele_grid()[name] for name in names},
    search=Search({"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}, trials=2),
    seeds=2,
)
"""


def plain_run(config):
    from types import SimpleNamespace

    import ray
    import torch

    from benchmarks import plain

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(config["seed"])
    settings, (splits, words, classes) = (
        SimpleNamespace(**config["settings"]),
        ray.get(config["data"]),
    )
    network = plain.PlainGele(settings, words, classes)
    optimiser = plain.optimiser(network)

    @torch.no_grad()
    def accuracy(texts, labels):
        batches = torch.arange(len(texts)).split(settings.batch_size)
        logits = [network.eval()(plain.pad([texts[row] for row in rows])) for rows in batches]
        return (torch.cat(logits).argmax(dim=1) == labels).float().mean().item()

    texts, labels = splits["train"]
    for _ in range(settings.max_epochs):
        for rows in torch.randperm(len(texts)).split(settings.batch_size):
            ids = plain.pad([texts[row] for row in rows])
            plain.train_step(network.train(), optimiser, ids, labels[rows])
        ray.train.report({"validation": accuracy(*splits["validation"])})
    if config["stage"] == "final":
        accuracy(*splits["test"])


def trial(config):
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer
    from ray.tune.integration.ray_train import TuneReportCallback

    run = RunConfig(config["run"]["run_id"], config["storage"], callbacks=[TuneReportCallback()])
    TorchTrainer(
        plain_run,
        train_loop_config={**config["run"], "data": config["data"]},
        scaling_config=ScalingConfig(num_workers=1),
        run_config=run,
    ).fit()


def encoded(args):
    """Tokenized once, outside the trials, which is kinder to the baseline than most code is."""
    import numpy as np
    import torch

    from gele_ray.data import benchmark
    from gele_ray.data.splits import sample
    from gele_ray.features.featurizer import Features
    from gele_ray.features.tokenizers import NltkWords
    from gele_ray.features.vocabulary import Vocabulary

    dataset, splits, vocabulary = benchmark("ag_news"), {}, None
    for name, rows in dataset.read(args.data, []).items():
        rows = sample(rows, args.max_train if name == "train" else args.max_test)
        features = Features.of(NltkWords(), rows["text"].to_pylist())
        vocabulary = vocabulary or Vocabulary.fit(features, dataset.defaults()["vocabulary"])
        ids = vocabulary.encode(features, dataset.defaults()["max_length"])
        classes, labels = np.unique(rows["label"].to_pylist(), return_inverse=True)
        texts = [text.tolist() for text in np.split(ids.ids, ids.offsets[1:-1])]
        splits[name] = texts, torch.tensor(labels)
    return splits, len(vocabulary), len(classes)


def documented_way(args, runs, folder):
    import ray
    from ray import tune

    from gele_ray.cluster import embedded
    from gele_ray.cluster.internals import ON_THE_HEAD
    from gele_ray.schedule.cost.resources import this_machine

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    data, machine = encoded(args), this_machine()
    with embedded.started(machine):
        results = tune.Tuner(
            # With a CPU of its own, each trial would keep its worker from starting.
            tune.with_resources(trial, {"CPU": 0, **ON_THE_HEAD}),
            param_space={"run": tune.grid_search(runs), "data": ray.put(data), "storage": folder},
            tune_config=tune.TuneConfig(max_concurrent_trials=int(machine.nodes[0].cpus)),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
    assert len(results) == len(runs) and not results.errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--max-train", type=int, default=8192)
    parser.add_argument("--max-test", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    ray_settings.prepare(embedded=True)

    from gele_ray import read_results

    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            GELE_RAY_CACHE=f"{folder}/cache", PYTHONPATH=str(Path(__file__).parents[1])
        )
        Path(folder, "four.py").write_text(STUDY)
        sweep = [sys.executable, "-m", "gele_ray.sweep", f"{folder}/four.py", f"--out={folder}/out"]
        sweep += [f"--data={args.data}", f"--max-epochs={args.epochs}"]
        sweep += [f"--max-train={args.max_train}", f"--max-test={args.max_test}"]
        apart = {**os.environ, "GELE_RAY_CACHE": f"{folder}/probe"}
        plan = subprocess.check_output([*sweep, "--dry-run"], env=apart, text=True)
        print(re.search("Forecast.*", plan)[0], flush=True)

        began = time.perf_counter()
        subprocess.run(sweep, check=True, stdout=subprocess.DEVNULL)
        ours = time.perf_counter() - began
        runs = read_results(f"{folder}/out").runs
        print(f"ours: {len(runs)} runs in {ours:.0f} s; {busy(runs, f'{folder}/out')}", flush=True)

        listed = runs.select("run_id", "stage", "seed", "settings").to_dicts()
        began = time.perf_counter()
        documented_way(args, [{**r, "settings": json.loads(r["settings"])} for r in listed], folder)
        theirs = time.perf_counter() - began
    print(f"the documented way: {theirs:.0f} s; ours is {theirs / ours:.1f}x as fast")


def busy(runs, out):
    """From the first run's start to the last one's commit."""
    ends = [Path(out, path, "run.parquet").stat().st_mtime for path in runs["path"]]
    span = max(ends) - min(end - took for end, took in zip(ends, runs["seconds"], strict=True))
    return f"workers busy {runs['seconds'].sum() / span / os.cpu_count():.0%} of {span:.0f} s"


if __name__ == "__main__":
    main()

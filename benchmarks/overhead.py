"""What a sweep costs for each run, on runs that cost nothing: cells of 15 TPE trials and 5 seeds.

python -m benchmarks.overhead [--runs 1000,10000] [--fresh-actors 60]

Beside it stands plain Tune on the same Ray: a function that reports one score, in a random search,
with no logger. It reuses its actors, and then, as by default, starts one for each trial.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cpu_time import timed
from gele_ray.cluster import ray_settings

ROOT = Path(__file__).parents[1]
TRIALS, SEEDS = 15, 5
OURS, REUSING, FRESH = "gele-ray", "Tune with reuse_actors", "Tune by default"


def sweep_once(runs, out):
    ray_settings.prepare(embedded=True)
    from ray import tune

    from benchmarks.trivial import Trivial
    from gele_ray import Search, Study
    from gele_ray.data import distant_cue
    from gele_ray.study.options import Options
    from gele_ray.sweep.driver import sweep

    study = Study(
        datasets=[distant_cue(32)],
        models={f"row {n}": Trivial(row=n) for n in range(runs // (TRIALS + SEEDS))},
        search=Search({"x": tune.uniform(0, 1)}, trials=TRIALS),
        seeds=SEEDS,
    )
    began = time.perf_counter()
    plan = sweep(
        study, "trivial", Options(out=out, keep_weights="none", executor="ray"), show=lambda _: None
    )
    assert sum(len(cell.results) for cell in plan.cells) == runs
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.perf_counter() - began, megabytes]))


def tune_once(runs, out, reuse):
    ray_settings.prepare(embedded=True)
    from ray import tune

    from gele_ray.cluster import embedded
    from gele_ray.schedule.cost.resources import this_machine

    began = time.perf_counter()
    with embedded.started(this_machine(None)):
        results = tune.Tuner(
            lambda config: tune.report({"score": config["x"]}),
            param_space={"x": tune.uniform(0, 1)},
            tune_config=tune.TuneConfig(num_samples=runs, reuse_actors=reuse),
            run_config=tune.RunConfig(storage_path=out, verbose=0),
        ).fit()
    assert len(results) == runs and not results.errors
    print(json.dumps([time.perf_counter() - began, 0]))


def in_a_new_process(kind, runs, folder):
    """Returns the seconds, the driver's megabytes, and the CPU seconds of all processes."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "GELE_RAY_CACHE": f"{folder}/cache"}
    words = ["-m", "benchmarks.overhead", "--runs", str(runs), "--into", folder, "--kind", kind]
    with timed() as took:
        printed = subprocess.check_output([sys.executable, *words], env=environment)
    return *json.loads(printed.splitlines()[-1]), took.cpu


def measure(kind, least, counts):
    for runs in (least, *counts):
        with tempfile.TemporaryDirectory() as folder:
            seconds, megabytes, cpu = in_a_new_process(kind, runs, folder)
            again = in_a_new_process(kind, runs, folder)[0] if kind == OURS else None
        if runs == least:
            start, floor, start_cpu = seconds, megabytes, cpu
            line = f"start-up, with {runs} runs: {seconds:.0f} s, {cpu:.0f} s of CPU"
            line += f", driver {megabytes:.0f} MB" if again else ""
        else:
            more = runs - least
            line = (
                f"{runs:,} runs: {seconds / runs:.3f} s a run; without the start-up "
                f"{(seconds - start) / more:.3f} s, and {(cpu - start_cpu) / more:.3f} s of CPU"
            )
            if again:
                line += f"; driver {1000 * (megabytes - floor) / more:.0f} kB a run"
                line += f"; nothing left to do: {1000 * again / runs:.1f} ms a run"
        print(f"{kind}, {line}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", default="1000,10000")
    parser.add_argument("--fresh-actors", type=int, default=60, help="trials of Tune's default")
    parser.add_argument("--into", help=argparse.SUPPRESS)
    parser.add_argument("--kind", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.kind == OURS:
        return sweep_once(int(args.runs), f"{args.into}/results")
    if args.kind:
        return tune_once(int(args.runs), args.into, reuse=args.kind == REUSING)
    counts = list(map(int, args.runs.split(",")))
    measure(OURS, TRIALS + SEEDS, counts)
    measure(REUSING, TRIALS + SEEDS, counts)
    measure(FRESH, 2, [args.fresh_actors])


if __name__ == "__main__":
    main()

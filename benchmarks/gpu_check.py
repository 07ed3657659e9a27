"""Times every family that uses a GPU, and compares its numbers with the CPU's.

python -m benchmarks.gpu_check [--device cpu] [--models CNN:graphs,LoRA] [--runs 4]

It needs no install and no download: the weights are random and the texts generated. It prints a
line for each model, and exits with 1 if any of them fails, disagrees or has to be skipped.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from pathlib import Path

import torch

from benchmarks import gpu_measures
from benchmarks.gpu_measures import Case, Setup
from gele_ray import InputError
from gele_ray.common.hardware import LOGICAL_GPUS

# GELE's have each encoder and each mode. What is likeliest to hang, graphs and Triton, is last.
MODELS = (
    "CNN,DRNN,CNN-CNN-S,RNN-CNN-C,Attention-DRNN-A,own module,Embeddings,ZeroShot,SetFit,"
    "TunedEmbeddings,FineTuned,FineTuned:bf16,LoRA,own encoder,"
    "DBERT,DBERT-BiLSTM,DBERT-ft,DBERT-ft:recomputed,ELMo,ELMo-ft,"
    "CNN:graphs,RNN-CNN-A:graphs:bf16,DRNN:graphs,Attention-DRNN-A:graphs"
)
LONGEST_SHARE = 0.25  # of the time, for one model


class Workers:
    """A process for each run on the card. After a failure they are replaced, as one CUDA error
    spoils all that follows it."""

    def __init__(self, setup):
        self.setup, self.pool = setup, None

    def measure(self, case, seconds):
        if self.pool is None:
            context, runs = multiprocessing.get_context("spawn"), self.setup.runs
            self.pool = ProcessPoolExecutor(
                runs, context, gpu_measures.prepare_worker, (context.Barrier(runs),)
            )
        jobs = [
            self.pool.submit(gpu_measures.measure, case, self.setup) for _ in range(self.setup.runs)
        ]
        done, running = wait(jobs, seconds, FIRST_EXCEPTION)
        found = [job.result() for job in done]
        if running:
            raise TimeoutError(f"it was stopped after {seconds:.0f} s")
        return found

    def stop(self, at_once):
        if self.pool:
            for process in multiprocessing.active_children() if at_once else ():
                process.kill()
            self.pool.shutdown(cancel_futures=True)
        self.pool = None


def outcome(case, workers, seconds):
    """Returns "ok", "FAILED" or "SKIPPED", and the rest of the model's line."""
    if seconds <= 0:
        return "SKIPPED", "the time is up"
    try:
        found = workers.measure(case, seconds)
    except Exception as error:
        workers.stop(at_once=True)
        traceback.print_exception(error)
        return "FAILED", f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    agrees = all(own.disagreement <= case.tolerance for own in found)
    limit = "" if agrees else f", where {case.tolerance:g} is allowed"
    return "ok" if agrees else "FAILED", gpu_measures.in_words(found) + limit


def check(cases, setup, seconds):
    """Prints a line for each case. Returns how many did not pass."""
    workers, deadline, failures = Workers(setup), time.monotonic() + seconds, 0
    try:
        for case in cases:
            left = min(deadline - time.monotonic(), LONGEST_SHARE * seconds)
            status, words = outcome(case, workers, left)
            print(f"{case.title:24} {status:8} {words}", flush=True)
            failures += status != "ok"
    finally:
        workers.stop(at_once=sys.exception() is not None)
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", choices=["real", "toy"], help="default: toy on a CPU, else real")
    parser.add_argument(
        "--models", default=MODELS, help="each may have :bf16, :graphs, :recomputed"
    )
    parser.add_argument("--runs", type=int, default=1, help="that share the card, as in a sweep")
    parser.add_argument("--words", type=int, help="in the median text; default: 42, as in AG News")
    parser.add_argument(
        "--minutes", type=float, default=7.5, help="after which the rest is skipped"
    )
    args, began = parser.parse_args(), time.monotonic()
    try:
        cases = [Case.named(title) for title in args.models.split(",")]
    except InputError as error:
        parser.error(str(error))
    if args.runs < 1 or (args.words is not None and args.words < 1):
        parser.error("--runs and --words must be at least 1.")
    if (on_gpu := args.device == "cuda") and not torch.cuda.is_available():
        sys.exit(
            f"Nothing was measured: torch {torch.__version__} finds no GPU. `--device cpu` tries "
            "the check out at a toy size."
        )

    size = args.size or ("real" if on_gpu else "toy")
    place = torch.cuda.get_device_name() if on_gpu else "The CPU, and no GPU"
    print(f"{place}; torch {torch.__version__}; {size} sizes; {args.runs} at a time", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"GELE_RAY_CACHE": f"{scratch}/cache", "HF_HUB_OFFLINE": "1"}
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        os.environ.pop(LOGICAL_GPUS, None)  # with which the models would stay on the CPU
        setup = Setup(Path(scratch), on_gpu, size == "real", args.runs, args.words)
        failures = check(cases, setup, 60 * args.minutes)
    print(f"{len(cases) - failures} of {len(cases)} passed in {time.monotonic() - began:.0f} s.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()

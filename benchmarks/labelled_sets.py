"""What the benchmarks on users' files share. A set is named by its train file, and its test file
has "test" in the place of "train"."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def file_of_test_split(train):
    test = train.with_name(train.name.replace("train", "test"))
    return test.absolute() if test != train else None


def run_command(*arguments, folder, cold=False):
    """Runs gele-ray in the folder, and returns its wall-clock seconds."""
    with tempfile.TemporaryDirectory() as cache, Path(folder, "output.txt").open("a") as output:
        environment = {**os.environ, **({"GELE_RAY_CACHE": cache} if cold else {})}
        command = [sys.executable, "-m", "gele_ray.cli.main", *map(str, arguments)]
        began = time.perf_counter()
        subprocess.run(
            command, cwd=folder, env=environment, stdout=output, stderr=output, check=True
        )
        return time.perf_counter() - began


def compare(train, *flags, folder, cold=False):
    """Returns the seconds that `compare` took, and its results."""
    from gele_ray import read_results

    Path(folder).mkdir(parents=True, exist_ok=True)
    test = ["--test", file_of_test_split(train)] if file_of_test_split(train) else []
    seconds = run_command("compare", train.absolute(), *test, *flags, folder=folder, cold=cold)
    return seconds, read_results(Path(folder, "results"))


def scores_on(results, split):
    """Each row's mean score, in points."""
    found = results.scores.filter(split=split)
    return dict(zip(found["model"], 100 * found["mean"], strict=True))

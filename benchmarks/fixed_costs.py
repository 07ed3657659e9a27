"""What a small `compare` costs, through the command and from Python: first, and then once more.

python -m benchmarks.fixed_costs FILE [--models LSVM,MNB]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--models", default="LSVM,MNB")
    args = parser.parse_args()
    file, models = str(args.file.resolve()), args.models
    call = f"compare({file!r}, models={models.split(',')}, no_folds=True)"
    ways = {
        "the command": [
            "-m",
            "gele_ray.cli.main",
            "compare",
            file,
            "--models",
            models,
            "--no-folds",
        ],
        "Python": ["-c", f"import gele_ray; str(gele_ray.{call})"],
    }
    for way, arguments in ways.items():
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"GELE_RAY_CACHE": f"{folder}/cache"}
            for state in ("from a cold cache", "with nothing left to do"):
                wall, cpu = time.perf_counter(), _children_seconds()
                command = [sys.executable, *arguments]
                subprocess.run(
                    command, cwd=folder, env=environment, capture_output=True, check=True
                )
                wall, cpu = time.perf_counter() - wall, _children_seconds() - cpu
                print(f"{way}, {state}: {wall:.1f} s ({cpu:.1f} s of CPU)", flush=True)


def _children_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


if __name__ == "__main__":
    main()

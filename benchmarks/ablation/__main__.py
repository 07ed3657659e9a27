"""The lines of code and the wall time of one ablation, here and in plain Ray Tune.

python -m benchmarks.ablation FOLDER

FOLDER has Banking77's train.csv and test.csv. Each time is that of a whole process, which starts
its own Ray. Without confirmation, both train the same number of runs.
"""

import argparse
import ast
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.labelled_sets import run_command
from gele_ray.cluster import ray_settings

ROOT = Path(__file__).parents[2]
OURS, PLAIN = ROOT / "examples/ablation.py", Path(__file__).with_name("plain_tune.py")


def lines_beside_the_loop(path):
    """Without the docstring, empty lines and the function `train`, which both have."""
    source = path.read_text()
    nodes = ast.parse(source).body[bool(ast.get_docstring(ast.parse(source))) :]
    kept = [ast.get_source_segment(source, n) for n in nodes if getattr(n, "name", "") != "train"]
    return sum(bool(line.strip()) for part in kept for line in part.splitlines())


def run_plain():
    """On a Ray that is started as ours is, so that it stays on this machine."""
    ray_settings.prepare(embedded=True)
    from gele_ray.cluster import embedded
    from gele_ray.schedule.cost.resources import this_machine

    with embedded.started(this_machine()):
        runpy.run_path(str(PLAIN), run_name="__main__")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as folder:
        for file in (OURS, given / "train.csv", given / "test.csv"):
            shutil.copy(file, folder)
        for name, flags in {"equal runs": ["--no-confirm"], "confirmed": []}.items():
            sweep = ["sweep", OURS.name, "--executor=ray", f"--out={name}", *flags]
            seconds = run_command(*sweep, folder=folder, cold=True)
            print(f"gele-ray, {name}: {lines_beside_the_loop(OURS)} lines, {seconds:.0f} s")
        began = time.perf_counter()
        printed = subprocess.check_output(
            [sys.executable, "-c", "from benchmarks.ablation.__main__ import *; run_plain()"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "HOME": folder},  # for ray_results
            text=True,
        )
        seconds = time.perf_counter() - began
    print(f"plain Ray Tune: {lines_beside_the_loop(PLAIN)} lines, {seconds:.0f} s")
    print(*printed.splitlines()[-3:], sep="\n")


if __name__ == "__main__":
    main()

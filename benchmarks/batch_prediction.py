"""`predict --address` on two local nodes, one of which is killed midway: time, memory, and whether
each row comes out once.

python -m benchmarks.batch_prediction EXPORT FILE [--rows 200000,2000000]

FILE is a CSV with a column `text`, whose rows are repeated. Memory is the peak of the summed
proportional set sizes (without Linux, the unique ones) of the command and of all Ray's processes.
"""

import argparse
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from gele_ray import load_model
from tests.cluster.harness import Cluster


def bytes_of(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total


def measure(export, texts, rows, folder):
    ids = np.arange(rows)
    with closing(Cluster(folder)) as cluster:
        nodes = [cluster.add_node(), cluster.add_node()]
        pl.DataFrame({"id": ids, "text": texts.gather(ids % len(texts))}).write_csv(
            folder / "in.csv"
        )
        flags = "--out", folder / "out.csv", "--address", cluster.address
        began, peaks, killed_at = time.perf_counter(), np.zeros(2), None
        command = cluster.start("predict", export, folder / "in.csv", *flags)
        own = [psutil.Process(command.process.pid)]
        while command.process.poll() is None:
            peaks = np.maximum(peaks, [bytes_of(own), bytes_of(cluster.processes())])
            with suppress(psutil.Error):
                own_seconds = sum(own[0].cpu_times()[:2])
            written = sum(path.stat().st_size for path in folder.glob(".*.partial"))
            if not killed_at and written > (folder / "in.csv").stat().st_size / 2:
                cluster.remove_node(nodes[0])
                killed_at = written
            time.sleep(1)
        command.ends_with(0)
        seconds = time.perf_counter() - began
    found = pl.read_csv(folder / "out.csv")
    expected = pl.Series(load_model(export).predict(texts)).gather(ids % len(texts))
    is_right = np.array_equal(found["id"], ids) and found["predicted"].equals(expected)
    share = killed_at and killed_at / (folder / "out.csv").stat().st_size
    kill = f"a node was killed at {share:.0%}" if share else "no node was killed"
    print(
        f"{rows:,} rows in {seconds:.0f} s; {kill}; each row once, in order, with the local label: "
        f"{is_right}; the command took {peaks[0] / 1e9:.2f} GB, and all {peaks[1] / 1e9:.2f} GB; "
        f"it read and wrote {rows / own_seconds:,.0f} rows in a second of its CPU time",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("file")
    parser.add_argument("--rows", default="200000,2000000")
    args = parser.parse_args()
    texts = pl.read_csv(args.file)["text"]
    for rows in map(int, args.rows.split(",")):
        with tempfile.TemporaryDirectory() as scratch:
            measure(args.export.absolute(), texts, rows, Path(scratch))


if __name__ == "__main__":
    main()

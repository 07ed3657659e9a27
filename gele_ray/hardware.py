"""What a worker has been given to compute with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hardware:
    gpu: bool = False
    threads: int = 1  # 0 leaves the process as it is


CALLERS_CPU = Hardware(threads=0)  # for work in a process that is not ours to set up

"""The CPU time of all that this process starts. Ray's processes are not all waited for, so the
system's own count would miss some."""

import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil


@contextmanager
def timed():
    """Yields an object that afterwards has `wall` and `cpu`, in seconds."""
    spent, ended, found = {}, threading.Event(), SimpleNamespace()

    def watch():
        while not ended.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    spent[process] = sum(process.cpu_times()[:2])

    began = time.perf_counter()
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield found
    finally:
        found.wall = time.perf_counter() - began
        ended.set()
        watcher.join()
        found.cpu = sum(spent.values())

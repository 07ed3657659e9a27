"""Sets this process up like a worker, for a while."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

from gele_ray.models.callers_process import settings_restored


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Limits the threads as Ray does in a worker. On exit it restores them, and all else that
    the models have set."""
    variable, torch = os.environ.get("OMP_NUM_THREADS"), sys.modules.get("torch")
    pools = ThreadpoolController()
    try:
        with settings_restored(), pools.limit(limits=threads):
            os.environ["OMP_NUM_THREADS"] = str(threads)
            if torch:
                torch.set_num_threads(threads)
            yield
    finally:
        os.environ.pop("OMP_NUM_THREADS", None)
        os.environ.update({"OMP_NUM_THREADS": variable} if variable is not None else {})
        known = {pool.filepath for pool in pools.lib_controllers}
        for pool in ThreadpoolController().lib_controllers:
            if pool.filepath not in known:  # it was loaded meanwhile, and has read our variable
                pool.set_num_threads(_usual_threads(pool.internal_api))
        if not torch and (torch := sys.modules.get("torch")):
            torch.set_num_threads(_usual_threads("openmp"))


def _usual_threads(library: str) -> int:
    """The threads with which a library would start in this process."""
    from loky import cpu_count  # which knows a container's limit

    given = os.environ.get(f"{library.upper()}_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
    outermost = (given or "").partition(",")[0]
    return int(outermost) if outermost.isdigit() and int(outermost) else int(cpu_count())

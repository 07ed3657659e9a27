"""Runs a sweep for a Python caller. Unless the executor is serial, the driver is a child process.

Ray reads its loopback-only settings when it is imported, which the caller may have done already.
The child also keeps Ray's threads and signal handlers out of a notebook.
"""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import cloudpickle

from gele_ray.cluster import ray_settings
from gele_ray.common.errors import InputError, SweepError
from gele_ray.common.terminal import restart_in_utf8
from gele_ray.study.options import Options

T = TypeVar("T")


def in_driver_process(work: Callable[[Options], T], options: Options) -> T:
    """Returns `work(options)`, which may start Ray."""
    if options.executor == "serial":
        return work(options)
    with tempfile.TemporaryDirectory(prefix="gele-ray-") as scratch:
        request, reply = Path(scratch, "request"), Path(scratch, "reply")
        request.write_bytes(pickle.dumps((options, sys.path, cloudpickle.dumps(work))))
        status = _relay([sys.executable, "-m", __name__, scratch])
        if not reply.exists():
            raise SweepError(f"The sweep's process ended with status {status}. Run it again.")
        outcome: T | Exception = pickle.loads(reply.read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _relay(command: list[str]) -> int:
    """Runs a command and forwards its stderr to `sys.stderr`, the only one a notebook shows."""
    on_terminal = sys.stderr is sys.__stderr__
    pipe = None if on_terminal else subprocess.PIPE
    with subprocess.Popen(command, stderr=pipe, text=True, errors="replace") as child:
        try:
            for line in child.stderr or ():
                print(line, end="", file=sys.stderr, flush=True)
            return child.wait()
        except KeyboardInterrupt:
            if not on_terminal:  # a terminal's Ctrl-C reaches the child by itself
                child.send_signal(signal.SIGINT)
            child.communicate()
            raise


def _main(scratch: Path) -> None:
    options, search_path, packed = pickle.loads((scratch / "request").read_bytes())
    ray_settings.prepare(embedded=options.cluster_address is None)
    sys.path += [entry for entry in search_path if entry not in sys.path]
    try:
        outcome = pickle.loads(packed)(options)
    except (InputError, SweepError, OSError) as error:
        outcome = (InputError if isinstance(error, InputError) else SweepError)(str(error))
    except KeyboardInterrupt:
        return
    (scratch / "reply").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    restart_in_utf8()
    _main(Path(sys.argv[1]))

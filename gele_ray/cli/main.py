"""`gele-ray`. Exit status: 0 done, 1 a run or a disk failed, 2 bad input, 130 stopped."""

import argparse
import io
import os
import sys
import tempfile
from collections.abc import Callable, Sequence

from gele_ray import __version__
from gele_ray.cli import data, export, monitor, predict, report, sweep
from gele_ray.cli.command import with_order_told_apart
from gele_ray.common.errors import (
    InputError,
    PredictionError,
    StorageError,
    SweepError,
    is_write_fault,
    paths_of,
)
from gele_ray.common.terminal import restart_in_utf8, say, stopping_on_signals

COMMANDS = [sweep, monitor, report, export, predict, data]


def command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gele-ray",
        description="Which part of a text classifier matters, and is the difference real?",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands.add_parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        restart_in_utf8()
    given = command_parser().parse_args(
        with_order_told_apart(sys.argv[1:] if arguments is None else arguments)
    )
    return guarded(lambda: given.run(given), resumes=given.run in (sweep.compare, sweep.sweep_file))


def guarded(command: Callable[[], int], resumes: bool = False) -> int:
    """Turns the errors that users can meet into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal must not cost the table
    try:
        with stopping_on_signals():
            return command()
    except InputError as error:
        say(f"error: {error}")
        return 2
    except SweepError as error:
        say(f"error: {error}\nFinished runs are stored. Run the same command again to go on.")
        return 1
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        say(f"error: {_explained(error)}")
        return 1
    except PredictionError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        stored = " Finished work is stored; run the same command again to go on."
        say(f"Stopped.{stored if resumes else ''}")
        return 130


def _explained(error: OSError) -> OSError:
    """Names the place of a disk's fault that nothing on its way here has explained."""
    from gele_ray.common.cache import explained, root

    paths = paths_of(error)
    if any(path.is_relative_to(root()) for path in paths):
        return explained(error)
    if not is_write_fault(error):
        return error
    if paths:
        return StorageError.of(error, str(paths[-1]))
    others = f"the cache {root()} or the temporary folder {tempfile.gettempdir()}"
    return StorageError.of(
        error, f"the output, {others}", "Or set GELE_RAY_CACHE or TMPDIR to another folder."
    )


if __name__ == "__main__":
    sys.exit(main())

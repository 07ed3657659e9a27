"""`gele-ray`. Exit status: 0 done, 1 some run failed, 2 bad input."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence

from gele_ray import __version__
from gele_ray.cli import (
    cache,
    compare,
    data,
    export,
    monitor,
    predict,
    report,
    serve,
    significance,
    suspects,
    sweep,
    track,
)
from gele_ray.common.errors import InputError, PredictionError, SweepError
from gele_ray.common.terminal import restart_in_utf8, say

COMMANDS = [
    *(compare, sweep, monitor, report, significance, suspects),
    *(export, predict, serve, track, data, cache),
]


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        restart_in_utf8()
    parser = argparse.ArgumentParser(
        prog="gele-ray",
        description="Which part of a text classifier matters, and is the difference real?",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands.add_parser)
    given = parser.parse_args(arguments)
    return guarded(lambda: given.run(given))


def guarded(command: Callable[[], int]) -> int:
    """Turns the errors that users can meet into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal must not cost the table
    try:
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
    except (OSError, PredictionError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("Stopped. Finished work is stored; run the same command again to go on.")
        return 130


if __name__ == "__main__":
    sys.exit(main())

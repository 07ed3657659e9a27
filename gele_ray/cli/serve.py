"""`gele-ray serve`."""

import argparse
import os
import threading
from contextlib import redirect_stdout, suppress

from gele_ray.cli.command import AddParser, add_command
from gele_ray.cli.predict import add_export_flags
from gele_ray.cluster import ray_settings
from gele_ray.cluster.serving.access import TOKEN_VARIABLE, Access
from gele_ray.common.errors import InputError, require_count, require_extra
from gele_ray.common.terminal import LogStream, printable, say


def register(add_parser: AddParser) -> None:
    parser = add_command(add_parser, "serve", "answer POST /predict with an exported model", run)
    add_export_flags(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine reaches")
    add("--port", type=int, default=8000, metavar="P", help="default: 8000; 0 takes a free one")
    add(
        "--replicas",
        type=int,
        default=1,
        metavar="N",
        help="copies of the model; they share the cores",
    )
    add("--gpus-per-replica", type=float, default=0, metavar="F", help="a share of one; default: 0")
    add = parser.add_argument_group("a --host beyond loopback needs one of these").add_argument
    add("--token-file", metavar="FILE", help=f"holds the callers' token; or set {TOKEN_VARIABLE}")
    add("--no-token", action="store_true", help="answer anyone who can reach the host")


def run(given: argparse.Namespace) -> int:
    require_extra("serve", "gele-ray serve")
    require_count("--replicas", given.replicas, 1)
    if not 0 <= (gpus := given.gpus_per_replica) <= 1:
        raise InputError(f"--gpus-per-replica must be from 0 to 1, not {gpus:g}.")
    access = Access.of(given.token_file, given.no_token)
    access.check_host(
        given.host,
        f"Give --token-file FILE, or set {TOKEN_VARIABLE}. If something in front of it checks the "
        "callers, give --no-token.",
    )
    os.environ.pop(TOKEN_VARIABLE, None)  # or each of Ray's processes would inherit it
    ray_settings.prepare(embedded=True)
    ray_settings.prepare_serving()

    from gele_ray.cluster.serving.local import serving
    from gele_ray.common.remote import on_this_disk
    from gele_ray.inference.export import Export

    with on_this_disk(given.model) as home:
        export = Export.open(home, given.trust_code)
        with serving(export, given.host, given.port, given.replicas, gpus, access) as address:
            model = export.about["origin"]["model"]
            print(printable(f"Serving {model} at {address}/predict"), flush=True)
            if access.token_hash:
                say("A request needs the header Authorization: Bearer TOKEN.")
            say(f"{address}/docs describes it, and Ctrl-C ends it.")
            with suppress(KeyboardInterrupt), redirect_stdout(LogStream()):
                threading.Event().wait()
    return 0

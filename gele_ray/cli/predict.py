"""The commands that apply an export: `predict`, `explain` and `serve`."""

import argparse
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gele_ray.api.flags import TEXT_FLAGS, DataFlags
from gele_ray.cli.command import AddParser, add_command
from gele_ray.cluster import ray_settings
from gele_ray.cluster.serving.access import TOKEN_VARIABLE, Access
from gele_ray.common.errors import InputError, require_count, require_extra
from gele_ray.common.hardware import callers_hardware
from gele_ray.common.terminal import LogStream, printable, say
from gele_ray.common.units import plural
from gele_ray.study.options import WORKERS_HELP, Options, is_jobs_address

if TYPE_CHECKING:
    from gele_ray.export.predict_file import Answering
    from gele_ray.inference.export import Export
    from gele_ray.task.inputs import Inputs


def register(add_parser: AddParser) -> None:
    about = "label a file's rows with an exported model"
    _add_export_flags(parser := add_command(add_parser, "predict", about, predict))
    add = parser.add_argument
    add("file", metavar="FILE", help="a file or a folder of files, here or at a URI such as s3://")
    add("--out", required=True, metavar="FILE", help="the output: .csv, .tsv, .jsonl or .parquet")
    add("--gpu", action="store_true", help="use this machine's first GPU, without Ray")
    DataFlags.add_to(parser, only=TEXT_FLAGS)
    add = parser.add_argument_group("on Ray Data").add_argument
    add("--address", metavar="A", help="local for this machine, auto, HOST:PORT or http://...")
    # A second name for each, as messages about workers use the names that `sweep` has.
    share = partial(add, type=float)
    share("--cpus-per-trial", "--cpus-per-worker", metavar="N", help="cores each; default: 1")
    share(
        "--gpus-per-trial", "--gpus-per-worker", metavar="F", help="GPUs each; default: as trained"
    )
    add("--max-workers", type=int, metavar="N", help=WORKERS_HELP)

    about = "mark the phrases that decide a text's class"
    _add_export_flags(parser := add_command(add_parser, "explain", about, explain))
    parser.add_argument("text", metavar="TEXT", help="the text, or a pair's first")
    parser.add_argument("second", nargs="?", metavar="SECOND", help="a pair's second text")
    about = "a column's value, for a model that reads columns; may be repeated"
    parser.add_argument("--column", action="append", default=[], metavar="NAME=VALUE", help=about)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write it as a page")

    parser = add_command(add_parser, "serve", "answer POST /predict with an exported model", serve)
    _add_export_flags(parser)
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
    add("--gpus-per-replica", type=float, default=0, metavar="F", help="a GPU's share; default: 0")
    add = parser.add_argument_group("a --host beyond loopback needs one of these").add_argument
    add("--token-file", metavar="FILE", help=f"the callers' token; or set {TOKEN_VARIABLE}")
    add("--no-token", action="store_true", help="answer anyone who can reach the host")


def _add_export_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="DIR", help="an export: a folder, or a URI")
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="let the model run its own Python source; built-in families have none",
    )


def predict(given: argparse.Namespace) -> int:
    names = ("cpus_per_trial", "gpus_per_trial", "max_workers")
    workers = {name: value for name in names if (value := getattr(given, name)) is not None}
    if workers and not given.address:
        flag = f"--{next(iter(workers)).replace('_', '-')}"
        raise InputError(f"{flag} is for Ray's workers. Add --address, such as --address local.")
    if given.gpu and given.address:
        raise InputError("Ray's workers take a GPU where there is one. Leave out --gpu.")
    options = Options(address=given.address, **workers)
    if given.address:
        ray_settings.prepare(embedded=given.address == "local")
    if is_jobs_address(given.address):
        return _predict_as_a_job(given, options)

    from gele_ray.common import remote
    from gele_ray.data.readers.sheet import Reading
    from gele_ray.export.predict_file import check_output, predict_file
    from gele_ray.export.predictor import Predictor
    from gele_ray.inference.export import Export

    check_output(given.file, given.out)
    reading = Reading(**DataFlags.from_command(given).given())
    with ExitStack() as stack:
        home = stack.enter_context(remote.on_this_disk(given.model))
        export = Export.open(home, given.trust_code)
        if given.address:
            answer = stack.enter_context(_on_ray(export, options))
        else:
            answer = Predictor.of(export, callers_hardware(given.gpu)).stream
        rows = predict_file(export, answer, given.file, given.out, reading)
    print(printable(f"Wrote {plural(rows, 'row')} to {remote.shown(given.out)}."))
    return 0


@contextmanager
def _on_ray(export: "Export", options: Options) -> Iterator["Answering"]:
    from gele_ray.cluster import embedded, existing
    from gele_ray.cluster.batch_prediction import BUFFER_BYTES, answers_on_ray
    from gele_ray.schedule.cost.resources import this_machine

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(LogStream()))
        if options.cluster_address:
            stack.enter_context(existing.connected(options.cluster_address))
            capacity = existing.capacity(options.max_workers, BUFFER_BYTES)
        else:
            stack.enter_context(embedded.started(capacity := this_machine(options.max_workers)))
        share = capacity.share(export.gpu_share, options)
        say(f"Predicting on {plural(capacity.workers(share), 'worker')}, with {share} each.")
        yield partial(answers_on_ray, export, share, capacity.workers(share))


def _predict_as_a_job(given: argparse.Namespace, options: Options) -> int:
    from gele_ray.cluster.jobs.client import Jobs
    from gele_ray.cluster.jobs.submission import run_and_follow
    from gele_ray.common.remote import is_uri

    for place in (given.model, given.file, given.out):
        if not is_uri(place) and not Path(place).is_absolute():
            raise InputError(
                f"The job runs on the cluster's head, which cannot find {place}. Give a URI such "
                "as s3://bucket/name, or an absolute path on the head."
            )
    flags = [f"--out={given.out}", *["--trust-code"] * given.trust_code]
    flags += replace(options, address="auto").as_arguments()
    flags += DataFlags.from_command(given).as_arguments()
    return run_and_follow(Jobs(given.address), ["predict", *flags, given.model, given.file])


def explain(given: argparse.Namespace) -> int:
    from gele_ray.common.remote import on_this_disk
    from gele_ray.export.outputs import check_replaceable, output_file
    from gele_ray.export.predictor import load_model

    if given.html:
        check_replaceable(given.html)
    with on_this_disk(given.model) as home:
        model = load_model(home, trust_code=given.trust_code)
        explanation = model.explain(_explained(given, model.inputs))
    print(explanation.to_terminal(colour=sys.stdout.isatty()))
    if given.html:
        with output_file(given.html) as scratch:
            scratch.write_text(explanation.to_html(), encoding="utf-8")
    return 0


def _explained(given: argparse.Namespace, inputs: "Inputs") -> Any:
    texts = [given.text] if given.second is None else [given.text, given.second]
    values = dict(entry.partition("=")[::2] for entry in given.column)
    names = {column.name.casefold() for column in inputs.columns}
    if len(texts) != 1 + inputs.is_pair or set(map(str.casefold, values)) != names:
        form = ["TEXT", *["SECOND"] * inputs.is_pair]
        form += [f"--column {shlex.quote(column.name)}=VALUE" for column in inputs.columns]
        raise InputError(f"The model reads {inputs}. Give {' '.join(form)}.")
    if inputs.is_one_text:
        return given.text
    return dict(zip_longest(inputs.text_names, texts)) | values


def serve(given: argparse.Namespace) -> int:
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

    with on_this_disk(given.model) as home, ExitStack() as quiet:
        export = Export.open(home, given.trust_code)
        with serving(export, given.host, given.port, given.replicas, gpus, access) as address:
            model = export.about["origin"]["model"]
            print(printable(f"Serving {model} at {address}/predict"), flush=True)
            if access.token_hash:
                say("A request needs the header Authorization: Bearer TOKEN.")
            say(f"{address}/docs describes it, and Ctrl-C ends it.")
            quiet.enter_context(redirect_stdout(LogStream()))  # Ray talks while it ends, too
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
    return 0

"""The two commands that apply an export: `predict` and `explain`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gele_ray.cli.command import AddParser, add_command
from gele_ray.cli.reading import add_reading_flags, reading_of
from gele_ray.cluster import ray_settings
from gele_ray.common.errors import InputError
from gele_ray.common.terminal import LogStream, printable, say
from gele_ray.common.units import plural
from gele_ray.study.options import Options, is_jobs_address

if TYPE_CHECKING:
    from gele_ray.export.predict_file import Answering
    from gele_ray.inference.export import Export

_WORKER_FLAGS = ("cpus_per_trial", "gpus_per_trial", "max_workers")


def register(add_parser: AddParser) -> None:
    about = "label a file's rows with an exported model"
    add_export_flags(parser := add_command(add_parser, "predict", about, predict))
    add = parser.add_argument
    add("file", metavar="FILE", help="a file or a folder of files, here or at a URI such as s3://")
    add("--out", required=True, metavar="FILE", help=".csv, .tsv, .jsonl or .parquet")
    add_reading_flags(parser, labelled=False)
    add = parser.add_argument_group("on Ray Data").add_argument
    add("--address", metavar="A", help="local for this machine, auto, HOST:PORT or http://...")
    # A second name for each, as messages about workers use the names that `sweep` has.
    share = partial(add, type=float)
    share("--cpus-per-trial", "--cpus-per-worker", metavar="N", help="default: 1")
    share("--gpus-per-trial", "--gpus-per-worker", metavar="F", help="default: as in training")
    add("--max-workers", type=int, metavar="N", help="default: all that there is room for")

    about = "mark the phrases that decide a text's class"
    add_export_flags(parser := add_command(add_parser, "explain", about, explain))
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write it as a page")


def add_export_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="DIR", help="an export: a folder, or a URI")
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="let the model run its own Python source; built-in families have none",
    )


def predict(given: argparse.Namespace) -> int:
    workers = {name: value for name in _WORKER_FLAGS if (value := getattr(given, name)) is not None}
    if workers and not given.address:
        flag = f"--{next(iter(workers)).replace('_', '-')}"
        raise InputError(f"{flag} is for Ray's workers. Add --address, such as --address local.")
    options = Options(address=given.address, **workers)
    if given.address:
        ray_settings.prepare(embedded=given.address == "local")
    if is_jobs_address(given.address):
        return _predict_as_a_job(given, workers)

    from gele_ray.common import remote
    from gele_ray.data.readers.sheet import Reading
    from gele_ray.export.predict_file import check_output, predict_file
    from gele_ray.export.predictor import Predictor
    from gele_ray.inference.export import Export

    check_output(given.file, given.out)
    reading = Reading(**reading_of(given))
    with ExitStack() as stack:
        home = stack.enter_context(remote.on_this_disk(given.model))
        export = Export.open(home, given.trust_code)
        if given.address:
            answer = stack.enter_context(_on_ray(export, options))
        else:
            answer = Predictor.of(export).stream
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


def _predict_as_a_job(given: argparse.Namespace, workers: dict[str, float]) -> int:
    from gele_ray.cluster.jobs.client import Jobs
    from gele_ray.cluster.jobs.submission import run_and_follow
    from gele_ray.common.remote import is_uri

    for place in (given.model, given.file, given.out):
        if not is_uri(place) and not Path(place).is_absolute():
            raise InputError(
                f"The job runs on the cluster's head, which cannot find {place}. Give a URI such "
                "as s3://bucket/name, or an absolute path on the head."
            )
    flags = ["--address=auto", f"--out={given.out}", *["--trust-code"] * given.trust_code]
    for name, value in (reading_of(given) | workers).items():
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        else:
            values = value if isinstance(value, list) else [value]
            flags += [f"--{name.replace('_', '-')}={one}" for one in values]
    return run_and_follow(Jobs(given.address), ["predict", *flags, given.model, given.file])


def explain(given: argparse.Namespace) -> int:
    from gele_ray.common.remote import on_this_disk
    from gele_ray.export.outputs import check_replaceable, output_file
    from gele_ray.export.predictor import load_model

    if given.html:
        check_replaceable(given.html)
    with on_this_disk(given.model) as home:
        explanation = load_model(home, trust_code=given.trust_code).explain(given.text)
    print(explanation.to_terminal(colour=sys.stdout.isatty()))
    if given.html:
        with output_file(given.html) as scratch:
            scratch.write_text(explanation.to_html(), encoding="utf-8")
    return 0

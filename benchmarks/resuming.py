"""How long planning takes for a stored study on S3, with a delay on every request.

python -m benchmarks.resuming [--runs 10000] [--delay 25]

S3 is moto, in this process, so its own time is in the figure and is also given apart.
"""

import argparse
import logging
import os
import tempfile
import threading
import time
from pathlib import Path

os.environ |= {"AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none"}
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}

from moto.s3.models import s3_backends
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from benchmarks.trivial import Trivial
from gele_ray import Study
from gele_ray.data import distant_cue
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.store.runs import CheckedRun, Runs
from gele_ray.store.studies import write_checked_runs
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep

SEEDS = 50


def serve(delay, seconds):
    """Starts moto on loopback, and returns its port. `seconds` gets each request's own time."""
    moto = DomainDispatcherApplication(create_backend_app)

    def delayed(request, respond):
        time.sleep(delay)
        began = time.perf_counter()
        answer = moto(request, respond)
        seconds.append(time.perf_counter() - began)
        return answer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, delayed, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.port


def upload(local, checked, uri):
    """Puts the folder into moto directly, with the `checked.parquet` of a sweep that ran there."""
    bucket = s3_backends["123456789012"]["aws"]
    bucket.create_bucket("bucket", "us-east-1")
    for path in filter(Path.is_file, local.rglob("*")):
        bucket.put_object("bucket", f"results/{path.relative_to(local)}", path.read_bytes())
    runs = Runs(Folder(uri))
    listed = runs._list("runs")
    for path, own in checked.items():
        runs.checked[path] = CheckedRun(own.run, listed[own.run.run_id][path])
    write_checked_runs(runs, "study")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--delay", type=float, default=25, help="milliseconds")
    args, seconds = parser.parse_args(), []
    models = {str(row): Trivial(row=row) for row in range(args.runs // SEEDS)}
    study = Study(datasets=[distant_cue(16)], models=models, seeds=SEEDS)
    port = serve(args.delay / 1000, seconds)
    uri = f"s3://bucket/results?scheme=http&endpoint_override=127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as scratch:
        options = Options(out=scratch, executor="serial", keep_weights="none")
        upload(Path(scratch), sweep(study, "study", options, lambda _: None).runs.checked, uri)
    seconds.clear()
    began = time.perf_counter()
    plan = Schedule(study, "study", Options(out=uri, keep_weights="none"))
    assert not plan.has_work
    print(
        f"{sum(len(cell.results) for cell in plan.cells):,} runs planned in "
        f"{time.perf_counter() - began:.1f} s, with {len(seconds):,} requests; "
        f"moto took {sum(seconds):.1f} s of that"
    )


if __name__ == "__main__":
    main()

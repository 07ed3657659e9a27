"""`gele-ray sweep`, which is also `python -m gele_ray.sweep`."""

import argparse
import os
import shlex
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from gele_ray.cli.command import AddParser, add_command, names
from gele_ray.cluster import ray_settings
from gele_ray.common.terminal import printable, say
from gele_ray.common.units import plural
from gele_ray.study.options import EXECUTORS, KEEP_WEIGHTS, Options

if TYPE_CHECKING:
    from gele_ray.study.study import Study


def register(add_parser: AddParser) -> None:
    about = "tune and train a study's models; stored runs are never trained again"
    parser = add_command(add_parser, "sweep", about, run)
    parser.add_argument("study", metavar="STUDY", help="a study file, or a shipped study's name")
    add_sweep_flags(parser, models="train only these models")


def add_sweep_flags(parser: argparse.ArgumentParser, models: str) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR_OR_URI", help="results folder (GELE_RAY_RESULTS, else results)")
    add("--name", help="another name for the study in that folder")
    add("--data", metavar="DIR", help="where the benchmarks lie (GELE_RAY_DATA, else download)")
    add("--no-texts", action="store_true", help="keep test texts out of the results and the page")
    add("--dry-run", action="store_true", help="print the plan and start nothing")

    add = parser.add_argument_group("rows and budget").add_argument
    add("--time", metavar="T", help="such as 90s, 10m or 2h: pause then, with a report")
    add("--models", type=names, metavar="A,B", help=models)
    add("--datasets", type=names, metavar="A,B", help="train only on these datasets")
    add(
        "--trials",
        type=int,
        metavar="N",
        help="trials for each model; 0 keeps the settings as written",
    )
    add("--seeds", type=int, metavar="N", help="final runs for each model")
    add = parser.add_argument_group("what a verdict covers").add_argument
    add("--searches", type=int, metavar="N", help="of each model; default: 3 where one finds a gap")
    add("--no-confirm", action="store_true", help="add no searches or seeds to confirm a gap")
    add("--folds", type=int, metavar="K", help="cross-validate, so that every row is tested")
    add("--margin", type=float, metavar="POINTS", help='also test for "no worse" and "equivalent"')

    add = parser.add_argument_group("reduced scale (stored apart)").add_argument
    add("--max-train", type=int, metavar="N", help="a fixed stratified sample of the train split")
    add("--max-test", type=int, metavar="N", help="the same for validation and each test set")
    add("--max-epochs", type=int, metavar="N")

    add = parser.add_argument_group("workers").add_argument
    add(
        "--executor",
        choices=EXECUTORS,
        default="auto",
        help="serial trains in this process; auto does so where starting Ray would take longer",
    )
    add("--cpus-per-trial", type=float, metavar="N", help="default: 1")
    add("--gpus-per-trial", type=float, metavar="F", help="default: 0.25, or 0.5 to fine-tune")
    add("--keep-weights", choices=KEEP_WEIGHTS, default="first", help="of which final seeds")
    add("--cuda-graphs", action="store_true", help="GELE's unmeasured fast path on GPUs")
    add("--max-workers", type=int, metavar="N", help="default: all that there is room for")

    add = parser.add_argument_group("cluster").add_argument
    add("--address", metavar="A", help="auto, HOST:PORT, or http://... for a job (RAY_ADDRESS)")
    add("--detach", action="store_true", help="submit a job, and return once it has started")


def options_of(given: argparse.Namespace) -> Options:
    """Call it before anything imports Ray."""
    options = Options.from_keywords(
        {item.name: getattr(given, item.name) for item in fields(Options)}
    )
    ray_settings.prepare(embedded=options.cluster_address is None)
    return options


def run(given: argparse.Namespace) -> int:
    options = options_of(given)

    from gele_ray.study.study_file import find_study

    path = find_study(given.study)
    return sweep_file(path, path.stem if options.name is None else options.name, options)


def sweep_file(path: Path, name: str, options: Options) -> int:
    if options.as_job:
        from gele_ray.cluster.jobs.submission import submit

        return submit(path, name, options)

    from gele_ray.study.study_file import load_study

    return sweep_and_show(load_study(path), name, options)


def sweep_and_show(study: "Study", name: str, options: Options) -> int:
    from gele_ray.cluster.job_protocol import ID_VARIABLE, RESULTS_MARK
    from gele_ray.report.files import refresh_report
    from gele_ray.report.formats.text import to_terminal
    from gele_ray.report.page.build import PAGE
    from gele_ray.report.scores import score_table
    from gele_ray.report.summary import summary_text
    from gele_ray.results.comparisons import Comparisons
    from gele_ray.results.stored import StudyResults
    from gele_ray.sweep.driver import sweep

    def show(results: str) -> None:
        if ID_VARIABLE in os.environ:
            print(RESULTS_MARK)
        print(printable(results))

    if options.dry_run:
        sweep(study, name, options, show)
        return 0
    plan = sweep(study, name, options, with_page=True)
    folder, home = plan.runs.folder, f"studies/{plan.folder_name}"
    compared = Comparisons(StudyResults.read(folder, plan.folder_name)).titled()
    show(f"\n{to_terminal(score_table(compared))}\n\n{summary_text(compared, under_table=True)}\n")
    refresh_report(compared)
    print(printable(f"Report: {folder.shown}/{home}/{PAGE}"))
    print("Beside it: the tables as .md, .tex and .csv, and every run in runs.parquet.")
    if failures := plan.failures:
        say(
            f"{plural(len(failures), 'run')} failed; the same command tries again. For the "
            f"tracebacks: gele-ray logs {shlex.quote(folder.shown)}"
        )
    return 1 if failures else 0

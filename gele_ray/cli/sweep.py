"""The two commands that train: `compare`, and `sweep`, which is also `python -m gele_ray.sweep`."""

import argparse
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gele_ray.api.flags import DEFAULT_TIME, CompareFlags, DataFlags
from gele_ray.cli.command import AddParser, add_command, add_data_flags
from gele_ray.cluster import ray_settings
from gele_ray.common.terminal import printable, say
from gele_ray.common.units import plural
from gele_ray.study.options import Options

if TYPE_CHECKING:
    from gele_ray.study.study import Study


def register(add_parser: AddParser) -> None:
    about = "tune and compare models on your labelled texts, with no code"
    add_data_flags(parser := add_command(add_parser, "compare", about, compare))
    CompareFlags.add_to(parser)
    Options.add_to(
        parser,
        models="the models to compare: names such as NGRAM, E5, CNN or Blend; a Hugging Face name "
        "or folder, alone or with :layers, :int8, :top, :lora, :ft, :setfit or :zero-shot; or an "
        f"export's folder. Default: the quick models, and all others that fit in {DEFAULT_TIME} "
        "or in --time",
    )

    about = "tune and train a study's models; stored runs are never trained again"
    parser = add_command(add_parser, "sweep", about, sweep_file)
    parser.add_argument("study", metavar="STUDY", help="a study file, or a shipped study's name")
    Options.add_to(parser)


def compare(given: argparse.Namespace) -> int:
    options, flags = _options(given), CompareFlags.from_command(given)

    from gele_ray.api.compare_study import comparison_of
    from gele_ray.study.study_file import write_study_file

    made = comparison_of(DataFlags.from_command(given).with_train(given.file), flags, options)
    study, name, options = made.study, made.name, made.options
    if options.dry_run:
        return sweep_and_show(study, name, replace(options, detach=False))
    path = write_study_file(study, made.data, name)
    status = (
        _submit(path, name, options) if options.as_job else sweep_and_show(study, name, options)
    )
    again = [
        "gele-ray",
        "sweep",
        f"./{path}",
        f"--name={name}",
        *([f"--out={options.out}"] if options.out else []),
        *([f"--time={options.time}"] if options.time else []),
        *(f"--max-{limit}={value}" for limit, value in options.scale.items()),
    ]
    print(printable(f"To change this study, edit {path} and run: {shlex.join(again)}"))
    return status


def sweep_file(given: argparse.Namespace) -> int:
    options = _options(given)

    from gele_ray.study.study_file import find_study, load_study

    path = find_study(given.study)
    name = path.stem if options.name is None else options.name
    if options.as_job:
        return _submit(path, name, options)
    return sweep_and_show(load_study(path), name, options)


def _options(given: argparse.Namespace) -> Options:
    """Call it before anything imports Ray."""
    options = Options.from_command(given)
    ray_settings.prepare(embedded=options.cluster_address is None)
    return options


def _submit(study_file: Path, name: str, options: Options) -> int:
    from gele_ray.cluster.jobs.submission import submit

    return submit(study_file, name, options)


def sweep_and_show(study: "Study", name: str, options: Options) -> int:
    from gele_ray.cluster.job_protocol import ID_VARIABLE, RESULTS_MARK
    from gele_ray.report.files import refresh_report
    from gele_ray.report.formats import to_terminal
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
    swept = sweep(study, name, options, with_page=True)
    folder, home = swept.runs.folder, f"studies/{swept.folder_name}"
    compared = Comparisons(StudyResults.read(folder, swept.folder_name)).titled()
    show(f"\n{to_terminal(score_table(compared))}\n\n{summary_text(compared, under_table=True)}\n")
    refresh_report(compared)
    print(printable(f"Report: {folder.shown}/{home}/{PAGE}"))
    print("Beside it: the tables as .md, .tex and .csv, and every run in runs.parquet.")
    if failures := swept.failures:
        say(
            f"{plural(len(failures), 'run')} failed; the same command tries again. For the "
            f"tracebacks: gele-ray logs {shlex.quote(folder.shown)}"
        )
    return 1 if failures else 0

"""`gele-ray report`."""

import argparse

from gele_ray.cli.command import AddParser, add_command, add_results_flags
from gele_ray.common.errors import StorageError
from gele_ray.common.terminal import printable, say


def register(add_parser: AddParser) -> None:
    about = "write each study's tables, verdicts, figures and HTML page; it may still be running"
    parser = add_command(add_parser, "report", about, run)
    add_results_flags(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", help="write into DIR/STUDY instead of the study's folder")
    add(
        "--metric",
        metavar="M",
        help="score the stored predictions by another metric; export follows",
    )
    add_verdict_flags(parser)


def add_verdict_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--difference",
        type=_points,
        default=0.01,
        metavar="POINTS",
        help="say how many seeds this true difference would need (default: 1)",
    )
    parser.add_argument(
        "--margin", type=_points, metavar="POINTS", help='also test for "no worse" and "equivalent"'
    )
    parser.add_argument(
        "--replication", action="store_true", help="add the cross-context paper's own test"
    )


def _points(text: str) -> float:
    if not 0 < float(text) < 100:
        raise argparse.ArgumentTypeError(f"must be above 0 and below 100, not {text}")
    return float(text) / 100


def run(given: argparse.Namespace) -> int:
    from gele_ray.export.outputs import write_outputs
    from gele_ray.report.page.build import CONTENTS, PAGE, report_files, write_report
    from gele_ray.report.summary import summary_text
    from gele_ray.results.comparisons import Comparisons
    from gele_ray.results.lookup import open_results, studies_named
    from gele_ray.store.folder import Folder
    from gele_ray.store.report_metric import read_report_metric, write_report_metric

    folder = open_results(given.results)
    for results in studies_named(folder, given.study):
        name, rescored = results.name, results.rescored(given.metric)
        study = Comparisons(rescored, given.difference, given.margin).titled()
        target, home = (Folder(given.out), name) if given.out else (folder, f"studies/{name}")
        files = report_files(study, figure_files=True, replication=given.replication)
        if given.out:
            write_outputs(target.inside(home), files, CONTENTS, remove_others=True)
        else:
            write_report(study, files)
        print(printable(f"{name}\n{summary_text(study)}\nReport: {target.shown}/{home}/{PAGE}\n"))
        if read_report_metric(folder, name) != rescored.rescored_by:
            try:
                write_report_metric(folder, name, rescored.rescored_by)
            except StorageError as error:  # with --out, the results may be read-only
                say(f"{error} To export this report's choice, give --metric {rescored.metric}.")
    return 0

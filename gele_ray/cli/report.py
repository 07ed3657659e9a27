"""`gele-ray report`."""

import argparse

from gele_ray.cli.command import AddParser, add_command, add_results_flags, names
from gele_ray.common.errors import InputError, StorageError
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
    add = parser.add_argument_group("what the tables show").add_argument
    add("--models", type=names, default=[], metavar="A,B", help="only these rows, in this order")
    add("--datasets", type=names, default=[], metavar="A,B")
    add("--columns", type=names, default=[], metavar="A,B", help="splits, such as test, or Drop")
    add("--baseline", metavar="NAME", help="compare every row with this one")
    add("--errors-of", type=names, default=[], metavar="A,B", help="default: the best rows")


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
    from gele_ray.report.files import CONTENTS, report_files, write_report
    from gele_ray.report.page.build import PAGE
    from gele_ray.report.selection import Selection
    from gele_ray.report.summary import summary_text
    from gele_ray.results.comparisons import Comparisons
    from gele_ray.results.lookup import open_results, studies_named
    from gele_ray.results.row_titles import row_named
    from gele_ray.store.folder import Folder
    from gele_ray.store.report_metric import read_report_metric, write_report_metric

    folder = open_results(given.results)
    asked = Selection(*map(tuple, (given.models, given.datasets, given.columns, given.errors_of)))
    studies = list(studies_named(folder, given.study))
    if len(studies) > 1 and (asked != Selection() or given.baseline):
        known = ", ".join(results.name for results in studies)
        raise InputError(f"Rows and columns are chosen for one study. Give --study: {known}.")
    for results in studies:
        selection = asked.checked(results)
        baseline = given.baseline and row_named(results, given.baseline)
        name, rescored = results.name, results.rescored(given.metric)
        study = Comparisons(rescored, given.difference, given.margin, baseline).titled()
        target, home = (Folder(given.out), name) if given.out else (folder, f"studies/{name}")
        files = report_files(study, True, given.replication, selection)
        if given.out:
            write_outputs(target.inside(home), files, CONTENTS, remove_others=True)
        else:
            write_report(study, files, selection)
        print(printable(f"{name}\n{summary_text(study)}\nReport: {target.shown}/{home}/{PAGE}\n"))
        if read_report_metric(folder, name) != rescored.rescored_by:
            try:
                write_report_metric(folder, name, rescored.rescored_by)
            except StorageError as error:  # with --out, the results may be read-only
                say(f"{error} To export this report's choice, give --metric {rescored.metric}.")
    return 0

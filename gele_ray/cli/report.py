"""The commands that judge predictions: `report`, `significance` and `suspects`."""

import argparse
from pathlib import Path

from gele_ray.cli.command import AddParser, add_command, add_results_flags
from gele_ray.cluster import ray_settings
from gele_ray.common.errors import InputError, StorageError, unknown
from gele_ray.common.flags import names
from gele_ray.common.terminal import printable, say
from gele_ray.common.units import plural
from gele_ray.study.options import MARGIN_HELP, Options


def register(add_parser: AddParser) -> None:
    _add_report(add_parser)
    _add_significance(add_parser)
    _add_suspects(add_parser)


def _add_report(add_parser: AddParser) -> None:
    about = "write each study's tables, verdicts, figures and HTML page; it may still be running"
    parser = add_command(add_parser, "report", about, report)
    add_results_flags(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", help="write into DIR/STUDY instead of the study's folder")
    add(
        "--metric",
        metavar="M",
        help="score the stored predictions by another metric; export follows",
    )
    _add_verdict_flags(parser)
    add = parser.add_argument_group("what the tables show").add_argument
    add("--models", type=names, default=[], metavar="A,B", help="only these models, in this order")
    add("--datasets", type=names, default=[], metavar="A,B", help="only these datasets")
    add("--columns", type=names, default=[], metavar="A,B", help="only these, such as test,Drop")
    add("--baseline", metavar="NAME", help="compare every model with this one")
    add("--errors-of", type=names, default=[], metavar="A,B", help="whose errors to analyse")


def _add_verdict_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--difference",
        type=_points,
        default=0.01,
        metavar="POINTS",
        help="say how many seeds this true difference would need (default: 1)",
    )
    parser.add_argument("--margin", type=_points, metavar="POINTS", help=MARGIN_HELP)
    parser.add_argument(
        "--replication", action="store_true", help="add the test of Büyüköz et al. (2020)"
    )


def _points(text: str) -> float:
    if not 0 < float(text) < 100:
        raise argparse.ArgumentTypeError(f"must be above 0 and below 100, not {text}")
    return float(text) / 100


def report(given: argparse.Namespace) -> int:
    from gele_ray.export.outputs import write_outputs
    from gele_ray.report.files import CONTENTS, report_files, write_report
    from gele_ray.report.page.build import PAGE
    from gele_ray.report.selection import Selection
    from gele_ray.report.summary import summary_text
    from gele_ray.results.comparisons import Comparisons
    from gele_ray.results.lookup import open_results, studies_named
    from gele_ray.results.row_titles import row_named
    from gele_ray.store.folder import Folder
    from gele_ray.store.studies import read_report_metric, write_report_metric

    folder = open_results(given.results)
    asked = Selection(*map(tuple, (given.models, given.datasets, given.columns, given.errors_of)))
    studies = list(studies_named(folder, given.study))
    if len(studies) > 1 and (asked != Selection() or given.baseline):
        known = ", ".join(results.name for results in studies)
        raise InputError(f"Models and columns are chosen for one study. Give --study: {known}.")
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


def _add_significance(add_parser: AddParser) -> None:
    about = "test the differences between predictions made with any tool"
    parser = add_command(add_parser, "significance", about, significance)
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a table of model, seed, example, label, predicted; optional dataset, split, group",
    )
    add("--baseline", required=True, metavar="NAME", help="the model to compare the others with")
    add(
        "--metric",
        default="accuracy",
        metavar="M",
        help="accuracy (default), macro_f1, micro_f1, weighted_f1, balanced_accuracy, mcc, "
        "f1:<label>, f2:<label>, recall:<label>, precision:<label>, drop (of macro-F1) or "
        "drop:<metric>",
    )
    add(
        "--deterministic",
        action="append",
        default=[],
        metavar="NAME",
        help="a model without randomness, for which one seed is enough; may be repeated",
    )
    add("--exact-labels", action="store_true", help="keep Positive and positive as two classes")
    add("--json", action="store_true", help="print a list of objects; scores run from 0 to 1")
    _add_verdict_flags(parser)


def significance(given: argparse.Namespace) -> int:
    from gele_ray.report.formats import to_terminal
    from gele_ray.report.verdict_notes import AS_TUNED
    from gele_ray.report.verdict_tables import findings_table, replication_table
    from gele_ray.results.significance import as_json, compare_predictions, split_metric
    from gele_ray.stats.contrast import Obstacle
    from gele_ray.stats.metrics import metric_title

    if given.json and given.replication:
        raise InputError("--replication prints a table, so it cannot go with --json.")
    findings, tests, warnings = compare_predictions(
        given.file,
        given.baseline,
        given.metric,
        given.deterministic,
        given.difference,
        given.margin,
        given.exact_labels,
    )
    notes = [f"Warning: {warning}" for warning in warnings]
    if given.json:
        for note in notes:
            say(note)
        print(as_json(findings, given.metric))
        return 0
    notes.append(AS_TUNED)
    if any(finding.obstacle is Obstacle.FEW_SEEDS for finding in findings):
        notes.append("If a model has no randomness, say so with --deterministic NAME.")
    caption = f"Differences in {metric_title(split_metric(given.metric)[1])}, in points."
    table = findings_table(findings, caption, "Model", given.difference, {}, notes, given.margin)
    print(to_terminal(table))
    if given.replication:
        print(f"\n{to_terminal(replication_table(findings, tests))}")
    return 0


def _add_suspects(add_parser: AddParser) -> None:
    about = "list a study's labelled rows, the likeliest wrong label first"
    add_results_flags(parser := add_command(add_parser, "suspects", about, suspects))
    parser.add_argument("--to", required=True, type=Path, metavar="FILE", help="the CSV to write")
    parser.add_argument("--dataset", metavar="D", help="the dataset, if the study has several")


def suspects(given: argparse.Namespace) -> int:
    ray_settings.prepare(embedded=True)

    from gele_ray.api.suspects import find_suspects, write_suspects
    from gele_ray.export.outputs import check_replaceable
    from gele_ray.results.errors import KEEP_TEST_ROWS
    from gele_ray.results.lookup import find_dataset, find_study, open_results

    if given.to.suffix.lower() != ".csv":
        raise unknown("ending", given.to.suffix, [".csv"], "--to")
    check_replaceable(given.to)
    results = find_study(open_results(given.results), given.study)
    rows = find_suspects(results, find_dataset(results, given.dataset), Options(address="local"))
    write_suspects(given.to, rows)
    count, disputed = plural(len(rows), "row"), (rows["label"] != rows["suggested"]).sum()
    print(printable(f"Wrote {count} to {given.to}, the likeliest wrong label first."))
    print(f"The models suggest another label for the first {disputed:,}.")
    print(KEEP_TEST_ROWS)
    return 0

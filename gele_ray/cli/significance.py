"""`gele-ray significance`."""

import argparse

from gele_ray.cli.command import AddParser, add_command
from gele_ray.cli.report import add_verdict_flags
from gele_ray.common.errors import InputError
from gele_ray.common.terminal import say


def register(add_parser: AddParser) -> None:
    about = "test the differences between predictions made with any tool"
    parser = add_command(add_parser, "significance", about, run)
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
        "f1:<label>, drop (of macro-F1) or drop:<metric>",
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
    add_verdict_flags(parser)


def run(given: argparse.Namespace) -> int:
    from gele_ray.report.coverage import AS_TUNED
    from gele_ray.report.formats.text import to_terminal
    from gele_ray.report.replication import replication_table
    from gele_ray.report.verdict_tables import findings_table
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

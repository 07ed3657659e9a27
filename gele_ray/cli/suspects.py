"""`gele-ray suspects`."""

import argparse
from pathlib import Path

from gele_ray.cli.command import AddParser, add_command, add_results_flags
from gele_ray.cluster import ray_settings
from gele_ray.common.errors import unknown
from gele_ray.common.terminal import printable, say
from gele_ray.common.units import listed, plural


def register(add_parser: AddParser) -> None:
    about = "list a study's labelled rows, the likeliest wrong label first"
    add_results_flags(parser := add_command(add_parser, "suspects", about, run))
    parser.add_argument("--to", required=True, type=Path, metavar="FILE", help="a .csv file")
    parser.add_argument("--dataset", metavar="D", help="where the study has several")


def run(given: argparse.Namespace) -> int:
    ray_settings.prepare(embedded=True)

    from gele_ray.export.outputs import check_replaceable
    from gele_ray.results.errors import KEEP_TEST_ROWS
    from gele_ray.results.lookup import find_dataset, find_study, open_results
    from gele_ray.sweep import suspects

    if given.to.suffix.lower() != ".csv":
        raise unknown("ending", given.to.suffix, [".csv"], "--to")
    check_replaceable(given.to)
    results = find_study(open_results(given.results), given.study)
    dataset = find_dataset(results, given.dataset)
    rows, judges = suspects.input_rows(results, dataset), suspects.judges_of(results, dataset)
    count = plural(len(rows.places), "row")
    say(f"Scoring {count} in {suspects.FOLDS} folds, with a blend of {listed(judges)}.")
    answers = suspects.out_of_fold(rows, judges)
    suspects.write_suspects(given.to, rows, answers)
    disputed = len(answers) - answers["right"].sum()
    print(printable(f"Wrote {count} to {given.to}, the likeliest wrong label first."))
    print(f"The models suggest another label for the first {disputed:,}.")
    print(KEEP_TEST_ROWS)
    return 0

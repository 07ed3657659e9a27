"""The commands that take something out of a results folder: `export` and `track`."""

import argparse
from functools import partial
from pathlib import Path

from gele_ray.cli.command import AddParser, add_command, add_results_flags
from gele_ray.common.terminal import printable
from gele_ray.common.units import plural


def register(add_parser: AddParser) -> None:
    about = "write a trained model as a folder that predicts by itself"
    add_results_flags(parser := add_command(add_parser, "export", about, export))
    add = parser.add_argument
    add("--to", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add("--model", metavar="M", help="the model to export; default: the best on validation")
    add("--dataset", metavar="D", help="the dataset, if the study has several")
    add("--metric", metavar="M", help="the metric to choose by; default: that of the latest report")
    calibration = partial(add, dest="calibrate", action="store_const")
    calibration("--calibrate", const=True, help="give confidences even if validation is small")
    calibration("--no-calibrate", const=False, help="keep the raw scores, and give no confidence")
    add(
        "--refit",
        action=argparse.BooleanOptionalAction,
        help="train again on all labelled rows as they now are; the default after --folds",
    )
    add(
        "--max-error",
        type=float,
        metavar="POINTS",
        help="leave unsure texts unanswered, so that at most so many in 100 answers are wrong",
    )
    add(
        "--trust-code",
        action="store_true",
        help="let --refit or --max-error run a model's own source",
    )
    add("--onnx", action="store_true", help="write it for ONNX Runtime; needs a single encoder")
    add("--data", metavar="DIR", help="where ELMo's weights lie, if the cache has lost them")

    about = "copy each study's runs, settings, curves and report to MLflow; only what is new"
    parser = add_command(add_parser, "track", about, track)
    add_results_flags(parser)
    add = parser.add_argument
    add("--mlflow", required=True, metavar="URI", help="a server, or such as sqlite:///mlflow.db")
    add("--with-texts", action="store_true", help="let the page and errors quote your texts")


def export(given: argparse.Namespace) -> int:
    from gele_ray.export import folder
    from gele_ray.export.card import calibration_text, promise_text, scores_text, threshold_facts
    from gele_ray.inference.export import has_code
    from gele_ray.results.decisions import LEAST_TEXTS
    from gele_ray.results.lookup import find_study, open_results
    from gele_ray.stats.metrics import metric_title
    from gele_ray.study.options import Options

    results = find_study(open_results(given.results), given.study)
    data = Options(data=given.data).data_folder
    chosen = given.model, given.dataset, data, given.calibrate, given.onnx, given.metric
    description = folder.export(
        results, given.to, *chosen, given.refit, given.trust_code, given.max_error
    )
    origin = description["origin"]
    scores = f"Its {metric_title(origin['metric'])} is {scores_text(origin)}."
    run = f"{origin['model']}, seed {origin['seed']}, of {origin['study']}"
    print(printable(f"Exported {run} to {given.to}. {scores}"))
    if origin["refit_rows"]:
        print(
            f"It was trained again on all {origin['refit_rows']:,} labelled rows, so none is left "
            "to test it: the scores are the study's."
        )
    for change in origin["refit_changes"]:
        print(printable(change))
    if given.model is None and not (results.index.leader or results.index.max_latency):
        as_reported = not given.metric and origin["metric"] != results.metric
        whose = ", the metric of the latest report" if as_reported else ""
        passed_over = results.of_kind("imported") or (given.onnx and results.of_kind("combined"))
        subject = "Of the models trained here, it" if passed_over else "It"
        print(
            printable(f"{subject} leads on validation by {metric_title(origin['metric'])}{whose}.")
        )
    if fitted := description["calibration"]:
        print(printable(calibration_text(fitted)))
    elif given.calibrate is None:
        print(f"It gives no confidence, as calibrating takes {LEAST_TEXTS} validation texts.")
    for fact in threshold_facts(description):
        print(printable(fact))
    if promise := description.get("promise"):
        print(promise_text(promise))
    if has_code(description):
        print("It holds Python source, so predict, explain and serve need --trust-code.")
    if origin["fold"] is not None and not origin["refit_rows"]:
        print(f"It is the model of fold {origin['fold']}, trained on that fold's train split.")
    for warning in origin["warnings"]:
        print(printable(f"Warning: {warning}"))
    return 0


def track(given: argparse.Namespace) -> int:
    from gele_ray.export.tracking import track
    from gele_ray.results.lookup import open_results, studies_named

    for results in studies_named(open_results(given.results), given.study):
        added, there = track(results, given.mlflow, given.with_texts)
        copied = f"copied {plural(added, 'run')}; {there:,} were there already"
        print(printable(f"{results.name}: {copied}."))
    if not given.with_texts:
        print("No texts were sent. For the page with its examples, add --with-texts.")
    return 0

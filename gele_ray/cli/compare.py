"""`gele-ray compare`."""

import argparse
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

from gele_ray.cli import sweep
from gele_ray.cli.command import AddParser, add_command
from gele_ray.cli.reading import add_reading_flags, add_split_flags, files_of, reading_of
from gele_ray.common import paths
from gele_ray.common.terminal import printable, say
from gele_ray.common.time_limit import TimeLimit

DEFAULT_TIME = "10m"  # unless the rows are named


def register(add_parser: AddParser) -> None:
    about = "tune and compare models on your labelled texts, with no code"
    parser = add_command(add_parser, "compare", about, run)
    add_split_flags(parser)
    add = parser.add_argument
    add("--baseline", metavar="NAME", help="default: the first model")
    add(
        "--metric",
        metavar="M",
        help="default: accuracy; macro_f1 if unbalanced; micro_f1 if multi-label",
    )
    add("--train-sizes", type=_sizes, default=[], metavar="A,B,C", help="draw a learning curve")
    add(
        "--predictions",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="a row of predictions made elsewhere, such as an LLM's; may be repeated",
    )
    add(
        "--adapt", action="store_true", help="give each quick row a twin that sees unlabelled texts"
    )
    add("--unlabelled", metavar="FILE", help="the texts to adapt to; default: those of --cross")
    add("--adapt-by", choices=["self-training", "class-shares"], help="default: self-training")
    add("--trust-code", action="store_true", help="let an export in --models run its own source")
    add(
        "--trained-in",
        metavar="RESULTS",
        help="the results folder of an export's study, with the hashes of its training texts",
    )
    add(
        "--all-texts-new",
        action="store_true",
        help="take an export without hashes of its training texts, as it has seen none of these",
    )
    add("--no-folds", action="store_true", help="keep one split, even for a small file")
    add("--quick", action="store_true", help="only the rows that train in seconds, and their Blend")
    add_reading_flags(parser)
    sweep.add_sweep_flags(
        parser,
        models=f"default: the quick rows, their Blend, and what else {DEFAULT_TIME} or --time "
        "allows. Names such as NGRAM, E5, CNN or Blend; any Hugging Face name or folder, alone "
        "for its embeddings or with :ft, :lora, :top, :setfit or :zero-shot; or an export's "
        "folder, to learn whether to keep or replace it",
    )


def _sizes(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) > 1 for part in parts):
        raise argparse.ArgumentTypeError(f"must be numbers of rows, such as 100,500, not {text}")
    return list(map(int, parts))


def run(given: argparse.Namespace) -> int:
    options, default_time = sweep.options_of(given), TimeLimit.of(DEFAULT_TIME)

    from gele_ray.common.errors import unknown
    from gele_ray.data.corpus import load_corpus
    from gele_ray.data.labelled import labelled_texts
    from gele_ray.features.languages import Languages
    from gele_ray.stats.metrics import check_metric
    from gele_ray.store.folder import Folder
    from gele_ray.store.studies import check_study_name, safe_study_name
    from gele_ray.study.default_metric import default_metric
    from gele_ray.study.study_file import load_study
    from gele_ray.sweep import compare_rows, compare_study

    data = {**files_of(given), **reading_of(given)}
    if given.unlabelled:
        data["unlabelled"] = given.unlabelled
    dataset = labelled_texts(**data)
    check_study_name(name := options.name or safe_study_name(dataset.name))
    corpus = load_corpus(dataset, None, options.max_train, options.max_test, options.folds)
    train = corpus.splits["train"]
    languages, class_sizes = Languages.of(corpus), list(train.labels.values())
    exports = compare_rows.export_rows(
        options.models or [],
        trust_code=given.trust_code,
        all_texts_new=given.all_texts_new,
        trained_in=given.trained_in,
    )
    named = [name for name in options.models or [] if name.rstrip("/") not in exports]
    chosen = exports | compare_rows.row_sources(named, class_sizes, languages, given.quick)
    outside = compare_rows.outside_rows(given.predictions, taken=chosen)
    if (baseline := given.baseline or next(iter(chosen))) not in chosen | outside:
        raise unknown("baseline", baseline, chosen | outside)
    check_metric(metric := given.metric or default_metric([train]))
    train.task.check_metric(metric, list(train.labels), dataset.name)
    sizes = sorted({size for size in given.train_sizes if size < train.rows})
    if too_large := set(given.train_sizes) - set(sizes):
        say(f"Note: train has {train.rows:,} rows, so it takes the place of {min(too_large):,}.")
    comparisons = (
        compare_rows.curve_comparisons(chosen | outside, baseline, sizes) if sizes else None
    )
    chosen = compare_rows.at_sizes(chosen | outside, sizes)
    if given.adapt or given.unlabelled or given.adapt_by:
        comparisons = comparisons or [(row, baseline) for row in chosen if row != baseline]
        chosen, twins = compare_rows.with_twins(chosen, given.adapt_by or "self-training")
        comparisons += twins
    if not (given.no_folds or options.folds or options.scale or sizes or outside) and (
        compare_study.suits_folds(dataset, corpus, chosen, Folder(options.out))
    ):
        options = replace(options, folds=compare_study.FOLDS)
        say("The file is small, so it is cross-validated. --no-folds keeps one split.")
    is_default = not (named or given.quick)
    if is_default and not options.time:
        options = replace(options, time=default_time)
    # Rows that were asked for are never dropped, nor trials that were asked for cut short.
    halving: bool | Literal["trials"] = "trials" if options.trials is None else False
    if given.quick:
        halving = False
    elif is_default and not sizes:
        halving = True
    source = compare_study.study_source(
        data, chosen, metric, halving, comparisons or baseline, options
    )

    options = replace(options, models=None)
    if options.dry_run:
        options = replace(options, detach=False)
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "study.py")).write_text(source, encoding="utf-8")
            return sweep.sweep_and_show(load_study(path, base=paths.resolve(".")), name, options)
    path = compare_study.write_study_file(source, name)
    status = sweep.sweep_file(path, name, options)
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

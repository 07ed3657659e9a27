"""Whether the scores will hold on new texts: sentences and tables on copies, time, coverage and
shortcuts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from gele_ray.common.units import plural, set_off, some
from gele_ray.data.notes import NAMING_A_FLAG, Note
from gele_ray.report.slices import slice_sentences, slice_table
from gele_ray.report.table import Column, Table, number_columns, percent, points
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.errors import ErrorAnalysis
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_of
from gele_ray.stats.shortcuts import shares_differ
from gele_ray.task.order import as_flag, likely_order

ERRORS = (0.01, 0.02, 0.05, 0.1, 0.2)
USEFUL_COVERAGE, LEAST_ANSWERS = 0.5, 20
MOST_WORDS, MOST_COLUMNS = 5, 2


def outlook_sentences(study: Comparisons, dataset: str) -> dict[str, list[str]]:
    """Returns the sentences about the dataset's leader, by their headings."""
    results, analyses = study.results, study.analyses(dataset)
    leader, test = results.leader(dataset) or "", analyses.get("test")
    copied = [errors for errors in analyses.values() if errors.has_copies]
    notes = results.index.datasets[dataset].notes
    return {
        "order": _how_far_off(test, leader)
        if test and test.has_order
        else _ratings(results, dataset),
        "slices": [s for errors in analyses.values() for s in slice_sentences(errors, leader)],
        "near-copies": [_without_copies(errors, leader) for errors in copied],
        "shortcuts": [
            *_telling_columns(results.index.datasets[dataset].shortcuts),
            *(_telling_words(test, leader) if test else []),
        ],
        "class shares": _shifted_shares(results, dataset),
        "flags to try": [str(note) for note in notes if note.kind in NAMING_A_FLAG],
        "when not to answer": _when_not_to_answer(test, leader) if test else [],
    }


def _how_far_off(errors: ErrorAnalysis, model: str) -> list[str]:
    distances = errors.distances(model)
    return [
        f"On test, the answer of {model} is {distances.mean():.2f} classes away from the label on "
        f"average. It is right on {np.mean(distances == 0):.0%} of the texts, and at most one "
        f"class off on {np.mean(distances <= 1):.0%}."
    ]


def _ratings(results: StudyResults, dataset: str) -> list[str]:
    """Names --ordered where a user's own labels look as if they had an order."""
    about = results.index.datasets[dataset]
    if (
        about.published_rows
        or about.synthetic
        or about.task.order
        or not about.task.classes_compete
    ):
        return []
    if not (order := likely_order(set[str]().union(*about.labels.values()))):
        return []
    return [
        f"The labels look like ratings, from {order[0]!r} to {order[-1]!r}, but a far miss counted "
        f"the same as a near one. If they have that order, give {as_flag(order)}."
    ]


def _without_copies(errors: ErrorAnalysis, model: str) -> str:
    parts = {kind: rest for kind, *rest in errors.copies(model).rows()}
    others = "No other row is left to score."
    if False in parts and (score := percent(parts[False][1])):
        metric = errors.results.metric_title
        others = f"Without them, the {metric} of {set_off(model)} is {score}."
    copies = parts[True][0] if True in parts else 0
    return (
        f"A training text is nearly repeated by {plural(copies, 'row')} of {errors.split}. {others}"
    )


def _telling_columns(shortcuts: Sequence[Note]) -> list[str]:
    others = [note.private["column"] for note in shortcuts[MOST_COLUMNS:] if note.private]
    shown = [str(note) for n, note in enumerate(shortcuts) if n < MOST_COLUMNS or not note.private]
    return [*shown, f"The same holds for {some(others)}."] if others else shown


def _telling_words(errors: ErrorAnalysis, model: str) -> list[str]:
    each = "; ".join(
        f"{word[:40]!r} is in {texts:.0%} of the texts, of which {sure:.0%} are {label!r}"
        for word, label, texts, sure in errors.shortcuts(model).head(MOST_WORDS).rows()
    )
    risk = "A model that rests on them fails where they change."
    return [f"Some words nearly give the label away on test: {each}. {risk}"] if each else []


def _shifted_shares(results: StudyResults, dataset: str) -> list[str]:
    """Names the largest rise in each test split whose class shares differ from train's."""
    splits, found = results.index.datasets[dataset].splits, []
    for name in results.test_splits(dataset):
        pair = splits["train"], splits[name]
        classes = pair[0].task.in_order({*pair[0].labels, *pair[1].labels})
        counts = [np.array([split.labels.get(label, 0) for label in classes]) for split in pair]
        if shares_differ(*counts):
            before, after = (count / split.rows for count, split in zip(counts, pair, strict=True))
            most = int(np.argmax((after - before).round(9)))
            found.append(
                f"The classes have other shares in {name} than in train: {classes[most]!r} is "
                f"{before[most]:.1%} of train and {after[most]:.1%} of {name}."
            )
    return found


def _when_not_to_answer(errors: ErrorAnalysis, model: str) -> list[str]:
    if metric_of(errors.results.metric).promises:  # whose export answers every text
        return []
    reached = _answered(errors, model)
    useful = (error for error, share in reached.items() if share >= USEFUL_COVERAGE)
    if (error := next(useful, None)) is None or reached[error] == 1:
        return []
    return [
        f"If {set_off(model)} answers only the {reached[error]:.0%} of texts of which it is "
        f"surest, {error:.0%} of its answers are wrong.",
        "export --max-error sets such a limit for new texts.",
    ]


def _answered(errors: ErrorAnalysis, model: str) -> dict[float, float]:
    """The largest share of the texts that the model answers within each error."""
    least = LEAST_ANSWERS / len(errors.answers(model))
    curve = errors.coverage(model).filter(pl.col("answered") >= least)
    return {
        error: max(curve.filter(pl.col("error") <= error)["answered"], default=0)
        for error in (ERRORS if len(curve) else ())
    }


def outlook_tables(analyses: dict[str, ErrorAnalysis]) -> dict[str, Table]:
    """Returns the tables about a dataset's test splits, by their headings."""
    found = (
        {"Error if it answers only its surest texts": _coverage(analyses["test"])}
        if "test" in analyses
        else {}
    )
    for split, errors in analyses.items():
        found[f"By slice, on {split}"] = slice_table(
            errors, errors.results.leader(errors.dataset) or ""
        )
        if errors.has_copies:
            found[f"With and without near-copies, on {split}"] = _copies(errors)
        if errors.has_dates:
            found[f"Over time, on {split}"] = _dates(errors)
    return {heading: table for heading, table in found.items() if table.rows}


def _coverage(errors: ErrorAnalysis) -> Table:
    rows = [
        [model, *(f"{100 * share:.0f}" if share else None for share in shares.values())]
        for model in errors.models
        if (shares := _answered(errors, model))
    ]
    columns = number_columns(*(f"{error:.0%}" for error in ERRORS), group="At an error of")
    caption = "The share of test texts (%) that a model answers, if it takes the surest first."
    note = (
        "Each threshold was chosen on these same texts, which flatters it. A dash means fewer "
        f"than {LEAST_ANSWERS} answers."
    )
    return Table(caption, [Column("Model"), *columns], rows, [note])


def _copies(errors: ErrorAnalysis) -> Table:
    frames = {model: errors.copies(model) for model in errors.models}
    kinds = next(iter(frames.values()))["copied"]
    titles = ["The near-copies" if is_copy else "Without them" for is_copy in kinds]
    caption = f"{errors.results.metric_heading} on {errors.split}."
    table = parts_table(caption, number_columns("All rows", *titles), frames)
    means = (errors.results.mean(errors.dataset, model, errors.split) for model in frames)
    wholes = [None if mean is None else points(mean) for mean in means]
    wholes.append(f"{len(errors.stored):,}")
    rows = [[row[0], whole, *row[1:]] for row, whole in zip(table.rows, wholes, strict=True)]
    return replace(table, rows=rows)


def _dates(errors: ErrorAnalysis) -> Table:
    frames = {model: errors.dates(model) for model in errors.models}
    periods = next(iter(frames.values())).rows()
    start, end = periods[0][0], periods[-1][1]
    form = "%H:%M" if start.date() == end.date() else "%Y-%m-%d"
    columns = number_columns(*(f"{first:{form}}" for first, *_ in periods), group="From")
    caption = f"{errors.results.metric_heading} on {errors.split} over time, up to {end:%Y-%m-%d}."
    return parts_table(caption, columns, frames)


def parts_table(caption: str, columns: list[Column], frames: dict[str, pl.DataFrame]) -> Table:
    """Shows each model's `score` on some parts of a split, over the parts' `examples`."""
    rows = [[model, *map(percent, frame["score"])] for model, frame in frames.items()]
    rows.append(["examples", *(f"{count:,}" for count in next(iter(frames.values()))["examples"])])
    caption = caption[0].upper() + caption[1:]
    return Table(caption, [Column("Model"), *columns], rows, rules_before=[len(frames)])

"""The scores by slice, as sentences and as a table."""

import polars as pl

from gele_ray.common.units import listed, plural
from gele_ray.report.table import Column, Entry, Table, interval_text, number_columns, percent
from gele_ray.results.errors import ErrorAnalysis
from gele_ray.results.slices import slice_metric
from gele_ray.stats.metrics import metric_of
from gele_ray.stats.slices import LEAST_UNITS

MOST_NAMED, LONGEST_VALUE = 5, 60


def slice_sentences(errors: ErrorAnalysis, model: str) -> list[str]:
    """Names the slices on which the model is worse than on the rest."""
    if (frame := errors.slices(model)).is_empty():
        return []
    title = slice_metric(metric_of(errors.results.metric)).title
    worse = [
        f"{row['column']} is {_name(row['value'], quoted=True)} ({percent(row['score'])}, 95% "
        f"interval {interval_text(row['low'], row['high'])}, on {plural(row['examples'], 'text')})"
        for row in frame.filter("worse").sort("score").iter_rows(named=True)
    ]
    tested, columns = frame["p_holm"].count(), listed(frame["column"].unique(maintain_order=True))
    if worse:
        said = f"The {title} of {model} on {errors.split} is lower than elsewhere, beyond luck, "
        return [f"{said}where {listed(worse, most=MOST_NAMED)}."]
    if not tested:
        return [f"No value of {columns} has enough texts in {errors.split} to be tested."]
    return [
        f"Of {plural(tested, 'slice')} by {columns}, none is worse than the rest on {errors.split} "
        "by more than luck explains."
    ]


def slice_table(errors: ErrorAnalysis, model: str) -> Table:
    rows: list[list[Entry]] = [
        [
            row["column"],
            _name(row["value"]),
            f"{row['examples']:,}",
            percent(row["score"]),
            None if row["low"] is None else interval_text(row["low"], row["high"]),
            "worse" if row["worse"] else "no evidence" if row["is_tested"] else "no verdict",
        ]
        for row in errors.slices(model)
        .with_columns(is_tested=pl.col("p_holm").is_not_null())
        .iter_rows(named=True)
    ]
    columns = [
        *map(Column, ("Column", "Value")),
        *number_columns("Examples", "Score", "95% interval"),
        Column("Against the rest", verdicts=True),
    ]
    heading = slice_metric(metric_of(errors.results.metric)).heading
    note = (
        "The verdicts are corrected for the number of slices. One with fewer than "
        f"{LEAST_UNITS} independent texts or groups gets none."
    )
    return Table(f"{model} on each slice of {errors.split}: {heading}.", columns, rows, [note])


def _name(value: str | None, quoted: bool = False) -> str:
    if not value:
        return "(rare values)" if value is None else "(empty)"
    return repr(value[:LONGEST_VALUE]) if quoted else value[:LONGEST_VALUE]

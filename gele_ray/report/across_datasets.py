"""The rows over all datasets: a table, and the critical-difference figure."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gele_ray.common.units import listed
from gele_ray.report.figures import canvas
from gele_ray.report.formats.table import Column, Entry, Table
from gele_ray.report.verdict_tables import p_text, signed
from gele_ray.results.across_datasets import AcrossDatasets, ranks_frame, with_more_rows
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_title


def ranks_figure(results: StudyResults) -> Figure | None:
    if (found := AcrossDatasets.of(results)) is None:
        return None
    ranks, critical = found.ranking.mean_ranks, found.ranking.critical_difference
    title = f"{len(found.scores)} datasets; the critical difference is {critical:.2f}"
    figure, (panel,) = canvas.panels([title], canvas.rows_height(len(ranks)) + 0.2)
    canvas.name_rows(panel, found.models)
    panel.set(xlabel="mean rank (1 is the best)", xlim=(0.7, len(ranks) + 0.3))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    joined = -1
    for first, rank in enumerate(ranks):
        last = max(row for row in range(len(ranks)) if not found.ranking.differ(first, row))
        if last > max(joined, first):
            panel.plot([rank, ranks[last]], [first, first], color=canvas.SKY, linewidth=4)
            panel.vlines(ranks[first : last + 1], first, range(first, last + 1), canvas.SKY, lw=0.6)
            joined = last
    panel.plot(ranks, range(len(ranks)), "o", color=canvas.INK)
    return figure


def ranks_table(results: StudyResults) -> Table | None:
    if (frame := ranks_frame(results)).is_empty():
        return None
    rows: list[list[Entry]] = [
        [
            row["model"],
            f"{row['mean_rank']:.2f}",
            row["baseline"] or "",
            *(signed(row[name]) or "" for name in ("difference", "low", "high")),
            f"{row['wins']} of {row['datasets']}" if row["baseline"] else "",
        ]
        for row in frame.iter_rows(named=True)
    ]
    columns = [
        Column("Model"),
        Column("Mean rank", right=True),
        Column("Against"),
        *(Column(title, right=True) for title in ("Mean difference", "Low", "High", "Wins")),
    ]
    test = "The sign test" if len(frame) == 2 else "Friedman's test"
    notes = [
        "The 95% interval is over datasets, and is not corrected for the number of rows.",
        f"{test} of equal ranks gives p {p_text(frame['p'][0])}. Nemenyi's critical difference at "
        f"0.05 is {frame['critical_difference'][0]:.2f}.",
    ]
    if unequal := with_more_rows(results):
        notes.append(f"Left out, for having trained on more rows: {listed(unequal)}.")
    if lacking := [model for model in results.models if model not in (*frame["model"], *unequal)]:
        notes.append(f"Left out, for want of a score on every dataset: {listed(lacking)}.")
    caption = (
        f"Test {metric_title(results.metric)} over {frame['datasets'][0]} datasets, in points."
    )
    return Table(caption, columns, rows, notes)

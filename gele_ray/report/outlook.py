"""Whether the scores will hold on new texts: sentences and tables on copies, time, coverage and
shortcuts."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from gele_ray.common.units import plural
from gele_ray.report.formats.table import Column, Entry, Table, points
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.errors import ErrorAnalysis
from gele_ray.results.outlook import shifted_shares
from gele_ray.stats.metrics import metric_title

ERRORS = (0.01, 0.02, 0.05, 0.1, 0.2)
USEFUL_COVERAGE, LEAST_ANSWERS = 0.5, 20
MOST_WORDS = 5


class Outlook:
    """Its sentences are about the dataset's leader. `errors_of` names the rows to analyse."""

    def __init__(self, study: Comparisons, dataset: str, errors_of: Sequence[str] = ()) -> None:
        self.errors_of = errors_of
        self.results, self.dataset = study.results, dataset
        self.leader = self.results.best(dataset, self.results.scored(dataset))
        splits = self.results.test_splits(dataset) if self.leader else []
        analyses = {split: ErrorAnalysis(study, dataset, split) for split in splits}
        self.splits = {split: a for split, a in analyses.items() if self.leader in a.models}
        self.metric = metric_title(self.results.metric)

    @cached_property
    def analysed(self) -> list[str]:
        """The rows that were named, or else all, from the best on validation to the worst."""
        scored = self.splits["test"].models if "test" in self.splits else []
        if self.errors_of:
            return [model for model in self.errors_of if model in scored]
        scores = {model: self.results.score(self.dataset, model, "validation") for model in scored}
        means = {model: (score and score.mean) or 0 for model, score in scores.items()}
        return sorted(scored, key=lambda model: (model != self.leader, -means[model]))

    def tables(self) -> dict[str, Table]:
        """Returns the tables by their headings."""
        found = {"Error against coverage": self._coverage()} if "test" in self.splits else {}
        for split, errors in self.splits.items():
            if errors.stored["copied"].any():
                found[f"With and without near-copies, on {split}"] = self._copies(errors)
            if errors.has_dates:
                found[f"Over time, on {split}"] = self._dates(errors)
        return {heading: table for heading, table in found.items() if table.rows}

    def copies(self) -> list[str]:
        said = []
        for split, errors in self.splits.items():
            if self.leader and errors.stored["copied"].any():
                parts = {kind: rest for kind, *rest in errors.copies(self.leader).rows()}
                others = "No other row is left to score."
                if False in parts:
                    without = points(100 * parts[False][1])
                    others = f"Without them, the {self.metric} of {self.leader} is {without}."
                rows = plural(parts[True][0], "row") if True in parts else "no row"
                said.append(f"Models trained on near-copies of {rows} of {split}. {others}")
        return said

    def coverage(self) -> list[str]:
        if not (self.leader and "test" in self.splits):
            return []
        reached = self._answered(self.leader)
        useful = (error for error, share in reached.items() if share >= USEFUL_COVERAGE)
        if (error := next(useful, None)) is None or reached[error] == 1:
            return []
        return [
            f"Where it is surest, {self.leader} answers {reached[error]:.0%} of texts at "
            f"{error:.0%} error. To be promised an error, export with --max-error."
        ]

    def shortcuts(self) -> list[str]:
        said = list(self.results.index.datasets[self.dataset].shortcuts)
        if self.leader and "test" in self.splits:
            words = self.splits["test"].shortcuts(self.leader).head(MOST_WORDS).rows()
            each = [
                f"{word[:40]!r} is in {texts:.0%} of the texts, of which {sure:.0%} are {label!r}"
                for word, label, texts, sure in words
            ]
            if each:
                said.append(
                    f"Some words nearly give the label away on test: {'; '.join(each)}. A model "
                    "that rests on them fails where they change."
                )
        return said + shifted_shares(self.results, self.dataset)

    def _answered(self, model: str) -> dict[float, float]:
        """The largest share of the test texts that the model answers within each error."""
        errors = self.splits["test"]
        curve, least = errors.coverage(model), LEAST_ANSWERS / len(errors.answers(model))
        curve = curve.filter(pl.col("answered") >= least)
        return {
            error: max(curve.filter(pl.col("error") <= error)["answered"], default=0)
            for error in (ERRORS if len(curve) else ())
        }

    def _coverage(self) -> Table:
        reached = {model: self._answered(model) for model in self.splits["test"].models}
        rows: list[list[Entry]] = [
            [model, *(f"{100 * share:.0f}" if share else None for share in shares.values())]
            for model, shares in reached.items()
            if shares
        ]
        columns = [Column(f"{error:.0%}", "At an error of", right=True) for error in ERRORS]
        caption = "The share of test texts (%) that a model answers, if it takes the surest first."
        note = (
            "Each threshold was chosen on these same texts, which flatters it. A dash means fewer "
            f"than {LEAST_ANSWERS} answers."
        )
        return Table(caption, [Column("Model"), *columns], rows, [note])

    def _copies(self, errors: ErrorAnalysis) -> Table:
        frames = {model: errors.copies(model) for model in errors.models}
        kinds = next(iter(frames.values()))["copied"]
        titles = ["The near-copies" if is_copy else "Without them" for is_copy in kinds]
        columns = [Column(title, right=True) for title in titles]
        table = parts_table(f"{self.metric} (%) on {errors.split}.", columns, frames)
        scores = (self.results.score(self.dataset, model, errors.split) for model in frames)
        every = [
            points(score.mean) if score and score.mean is not None else None for score in scores
        ]
        every.append(f"{len(errors.stored):,}")
        rows = [
            [row[0], all_rows, *row[1:]] for row, all_rows in zip(table.rows, every, strict=True)
        ]
        columns = [table.columns[0], Column("All rows", right=True), *columns]
        return Table(table.caption, columns, rows, (), table.rules_before)

    def _dates(self, errors: ErrorAnalysis) -> Table:
        frames = {model: errors.dates(model) for model in errors.models}
        periods = next(iter(frames.values())).rows()
        is_one_day = periods[0][0].date() == periods[-1][1].date()
        form = "%H:%M" if is_one_day else "%Y-%m-%d"
        columns = [Column(f"{first:{form}}", "From", right=True) for first, *_ in periods]
        caption = f"{self.metric} (%) on {errors.split} over time, up to {periods[-1][1]:%Y-%m-%d}."
        return parts_table(caption, columns, frames)


def parts_table(caption: str, columns: list[Column], frames: dict[str, pl.DataFrame]) -> Table:
    """Shows each model's `score` on some parts of a split, over the parts' `examples`."""
    rows = [[model, *(points(100 * s) for s in frame["score"])] for model, frame in frames.items()]
    rows.append(["examples", *(f"{count:,}" for count in next(iter(frames.values()))["examples"])])
    return Table(
        caption[0].upper() + caption[1:], [Column("Model"), *columns], rows, (), [len(frames)]
    )

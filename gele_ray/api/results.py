"""A study's results in Python, as polars frames."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path

import polars as pl

from gele_ray.api.driver_process import in_driver_process
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.terminal import printable, say
from gele_ray.models.derived import NO_CLASS
from gele_ray.report.formats import to_html, to_terminal
from gele_ray.report.recommendation import headline
from gele_ray.report.scores import score_table
from gele_ray.report.summary import summary_text
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.decisions import calibrated_predictions
from gele_ray.results.errors import KINDS
from gele_ray.results.frames import (
    importance_frame,
    ranks_frame,
    recommendation_frame,
    trials_frame,
)
from gele_ray.results.lookup import find_dataset, find_study, open_results
from gele_ray.results.row_titles import row_named
from gele_ray.results.significance import as_frame
from gele_ray.results.stored import StudyResults
from gele_ray.store.runs import EPOCHS, PREDICTIONS
from gele_ray.store.studies import read_study
from gele_ray.study.options import Options
from gele_ray.task.labels import label_values

_LABEL_COLUMNS = ("label", "predicted", "baseline_predicted", "tells")


class Results:
    """The results of one study at one scale. Scores are the metric's own values, not points.

    Print it for a summary, or let a notebook show it.
    """

    def __init__(self, stored: StudyResults) -> None:
        self._stored, self._comparisons = stored, Comparisons(stored)

    @property
    def runs(self) -> pl.DataFrame:
        """Every search and final run, failed ones too: the study's runs.parquet."""
        return self._stored.runs

    @property
    def scores(self) -> pl.DataFrame:
        """The study's metric: dataset, model, split, mean, sd and seeds."""
        stored, columns = self._stored, pl.selectors.ends_with("_score")
        parts = [
            stored.seed_scores(dataset, model).select(
                columns, dataset=pl.lit(dataset), model=pl.lit(model)
            )
            for dataset in stored.datasets
            for model in stored.scored(dataset)
        ]
        seeds = pl.concat(
            [self.runs.select(columns, "dataset", "model").clear(), *parts], how="diagonal"
        )
        long = seeds.unpivot(columns, index=["dataset", "model"], variable_name="split")
        named = long.drop_nulls().with_columns(pl.col("split").str.strip_suffix("_score"))
        return named.group_by("dataset", "model", "split", maintain_order=True).agg(
            mean=pl.mean("value"), sd=pl.std("value"), seeds=pl.len()
        )

    @property
    def verdicts(self) -> pl.DataFrame:
        """The verdict on each comparison, with the columns of `gele_ray.significance`."""
        return as_frame(self._compared.verdicts, self._stored.index.metric)

    @property
    def effects(self) -> pl.DataFrame:
        """Each factor's effect: as `verdicts`, with `effect` and `reference` as the two sides."""
        frame = as_frame(self._compared.effects, self._stored.index.metric)
        return frame.rename({"model": "effect", "baseline": "reference"})

    @property
    def interactions(self) -> pl.DataFrame:
        """How much more an effect gains at one level of another factor; columns as `effects`."""
        frame = as_frame(self._compared.interactions, self._stored.index.metric)
        return frame.rename({"model": "effect", "baseline": "reference"})

    @property
    def recommendation(self) -> pl.DataFrame:
        """Each model's standing, test score with its interval, speed and size; the best first."""
        return recommendation_frame(self._compared)

    @property
    def ranks(self) -> pl.DataFrame:
        """Each model's mean rank and mean difference over datasets; empty with under five."""
        return ranks_frame(self._compared)

    @property
    def importance(self) -> pl.DataFrame:
        """Each setting's importance in a model's first search, where it had trials enough."""
        return importance_frame(self._stored)

    def trials(self, model: str | None = None) -> pl.DataFrame:
        """Returns the searches' trials, with a column for each searched setting."""
        return trials_frame(self._stored, model and row_named(self._stored, model))

    def errors(
        self,
        kind: str = "examples",
        *,
        model: str | None = None,
        dataset: str | None = None,
        split: str = "test",
    ) -> pl.DataFrame:
        """Returns a frame of the error analysis, by default of the best model on validation.

        `kind` is "examples" (those that it gets wrong, the likeliest label errors first),
        "suspects" (those that every model gets wrong), "classes", "confusions", "changes" (against
        its baseline), "lengths", "dates", "copies" (of training texts), "coverage", "slices" or
        "shortcuts".
        """
        stored, parts = self._stored, list[pl.DataFrame]()
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
        if dataset not in (None, *stored.datasets):
            raise unknown("dataset", dataset, stored.datasets)
        for name in [dataset] if dataset else stored.datasets:
            analysis = self._compared.errors(name, split)
            row = row_named(stored, model) if model else stored.best(name, analysis.models)
            if row in analysis.models:
                about = {"dataset": name, "split": split, "model": row}
                labels = (pl.lit(value).alias(column) for column, value in about.items())
                parts.append(getattr(analysis, kind)(row).select(*labels, pl.all()))
        if not parts:
            raise InputError(f"{model or 'The study'} has no predictions on a split {split!r}.")
        return self._with_label_type(pl.concat(parts))

    def suspects(self, dataset: str | None = None) -> pl.DataFrame:
        """Returns every labelled row, the likeliest wrong label first, with the `suggested` label
        and the `doubt`. It trains the quick models anew, so that each row is new to its judges.

        A file's rows have their `line`, and a data frame's their `example`: the row's number.
        """
        from gele_ray.api.suspects import find_suspects

        stored = replace(self._stored)  # without its cached methods, which cannot be pickled
        work = partial(find_suspects, stored, find_dataset(stored, dataset))
        rows = in_driver_process(work, Options(address="local"))
        if rows.columns[:2] == ["split", "example"]:
            rows = rows.cast({"example": pl.Int64})
        return self._with_label_type(rows, ("label", "suggested"))

    def predictions(self, model: str | None = None) -> pl.DataFrame:
        """Returns the final runs' predictions, with their `dataset`, `model` and `seed`, and
        where the study has them, their `fold`, `search` and `group`.

        `scores` are the probabilities that the run's export would give.
        """
        stored = self._compared.results
        found = self._with_label_type(self._files(PREDICTIONS, model))
        if "groups" not in stored.index.requirements():
            return found
        groups = pl.concat(
            stored.examples(name).select("split", "example", "group", dataset=pl.lit(name))
            for name in stored.datasets
        )
        return found.join(groups, ["dataset", "split", "example"], "left", maintain_order="left")

    def epochs(self, model: str | None = None) -> pl.DataFrame:
        """Returns the final runs' validation checks, with `dataset`, `model` and `seed` columns."""
        return self._files(EPOCHS, model)

    def export(
        self,
        to: str | os.PathLike[str],
        model: str | None = None,
        dataset: str | None = None,
        *,
        calibrate: bool | None = None,
        onnx: bool = False,
        metric: str | None = None,
        refit: bool | None = None,
        trust_code: bool = False,
        max_error: float | None = None,
    ) -> None:
        """Writes a folder for `gele_ray.load_model`. The arguments are the command's flags."""
        from gele_ray.export.folder import export

        flags = calibrate, onnx, metric, refit, trust_code, max_error
        description = export(self._compared.results, Path(to), model, dataset, None, *flags)
        origin = description["origin"]
        if not (model or metric) and origin["metric"] != self._stored.metric:
            say(f"Exported {origin['model']}, the best by the latest report's {origin['metric']}.")

    def __repr__(self) -> str:
        shown = self._compared.titled()
        return f"{to_terminal(score_table(shown))}\n\n{summary_text(shown, under_table=True)}"

    def _repr_html_(self) -> str:
        """What a notebook shows: the recommendation and the table, with the findings folded."""
        shown = self._compared.titled()
        answers = [
            f"<p><b>{escape(shown.results.title(name))}:</b> {escape(headline(shown, name))}</p>"
            for name in shown.results.datasets
        ]
        findings = escape(printable(summary_text(shown, under_table=True)))
        return (
            # The classes keep a notebook from reading a label's $ as mathematics.
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{''.join(answers)}{to_html(score_table(shown))}<details><summary>Findings"
            f'</summary><pre style="white-space:pre-wrap">{findings}</pre></details></div>'
        )

    @property
    def _compared(self) -> Comparisons:
        """The way to all that reads the study's test texts. Those are read late, and by then a
        study of the same name, as every data frame's is, may have put its own in their place."""
        stored = self._stored
        now = read_study(stored.folder, stored.name)
        for name, about in now.datasets.items() if now else ():
            then = stored.index.datasets.get(name, about)
            if then.splits and then.splits != about.splits:
                raise InputError(
                    f"The study {stored.name!r} has since been run on other rows. For these "
                    "results, run it again with a name= of its own, which trains nothing."
                )
        return self._comparisons

    def _with_label_type(
        self, rows: pl.DataFrame, columns: Collection[str] = _LABEL_COLUMNS
    ) -> pl.DataFrame:
        """Gives the labels the type that they had, if that is the same in all datasets."""
        stored = self._stored
        label_type, *others = {stored.index.datasets[name].label_type for name in stored.datasets}
        if others or label_type == "text":
            return rows
        names = list(
            {name for each in stored.datasets for name in stored.classes(each)} - {NO_CLASS}
        )
        values = label_values(names, label_type)

        def typed(labels: pl.Expr) -> pl.Expr:
            return labels.replace_strict(names, values, default=None)

        return rows.with_columns(
            pl.col(name).list.eval(typed(pl.element())) if kind == pl.List else typed(pl.col(name))
            for name, kind in rows.schema.items()
            if name in columns
        )

    def _files(self, name: str, wanted: str | None) -> pl.DataFrame:
        stored = self._stored
        wanted = None if wanted is None else row_named(stored, wanted)
        used = stored.index.requirements()
        optional = {"fold": "folds", "search": "searches"}
        names = ["seed", *(column for column, feature in optional.items() if feature in used)]
        parts = [
            pl.DataFrame(table).select(
                pl.lit(dataset).alias("dataset"),
                pl.lit(model).alias("model"),
                *(pl.lit(value).alias(column) for column, value in run.items()),
                pl.all(),
            )
            for dataset in stored.datasets
            for model in (stored.trained if name == EPOCHS else stored.scored)(dataset)
            if wanted in (None, model)
            for run, table in zip(
                stored.finals(dataset, model).select(names).to_dicts(),
                stored.files(dataset, model, EPOCHS)
                if name == EPOCHS
                else calibrated_predictions(stored, dataset, model),
                strict=True,
            )
        ]
        if not parts:
            raise InputError(f"{wanted or 'The study'} has no finished run yet.")
        return pl.concat(parts)


def read_results(folder: str | os.PathLike[str] | None = None, study: str | None = None) -> Results:
    """Reads a study's results at its largest scale. `study` is optional if there is only one."""
    return Results(find_study(open_results(folder), study))

"""Table 6 of Niu et al. (2019): the phrases that decide, with and without a global encoder."""

import polars as pl

from analysis.gele_tables import title
from analysis.layout import Layout, Studies
from gele_ray.common.terminal import say
from gele_ray.export.predictor import Predictor
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models import saved
from gele_ray.report.notes import data_notes
from gele_ray.report.table import Column, Entry, Table
from gele_ray.results.decisions import chosen_run
from gele_ray.results.stored import StudyResults
from gele_ray.store.runs import WEIGHTS, Runs
from gele_ray.task.tasks import SingleLabel

MODELS = ("CNN", "Attention-CNN-S")
CLASSES = {
    "ag_news": {"1": "World", "2": "Sports", "3": "Business", "4": "Sci/Tech"},
    "yelp_polarity": {"1": "Negative", "2": "Positive"},
}


SHORT_BYTES = 300  # a longer text would not fit the table


def _case(results: StudyResults, dataset: str) -> tuple[list[list[Entry]], str] | None:
    runs = Runs(results.folder)
    chosen = [run for model in MODELS if (run := chosen_run(results, dataset, model))]
    sample = results.examples(dataset).filter(split="test").drop_nulls("text")
    if len(chosen) < len(MODELS) or sample.is_empty():
        return None
    models = [runs.model(run) for run in chosen]
    if any(model["code"] for model in models):  # the folder may be someone else's
        say(f"Table 6 leaves out {dataset} of {results.name}, whose models would run stored code.")
        return None
    plain, guided = (
        pl.read_parquet(runs.file(run, "predictions.parquet"))
        .filter(split="test")
        .select("example", "label", right=pl.col("label") == pl.col("predicted"))
        for run in chosen
    )
    both = plain.with_columns(
        gained=guided["right"] & ~plain["right"], lost=plain["right"] & ~guided["right"]
    )
    example = (
        both.join(sample, "example")
        .sort(pl.col("text").str.len_bytes().clip(SHORT_BYTES), ~pl.col("gained"), "example")
        .row(0, named=True)
    )

    rows: list[list[Entry]] = []
    for name, run, model in zip(MODELS, chosen, models, strict=True):
        decision = run.decision(SingleLabel(len(run.classes)))
        scorer = TrainedScorer(saved.from_json(model), runs.file(run, WEIGHTS), decision.task)
        why = Predictor(scorer, run.classes, decision).explain(example["text"])
        assert why.predicted is not None
        outcome = "right" if why.predicted == example["label"] else "wrong"
        predicted = CLASSES[dataset].get(why.predicted, why.predicted)
        rows.append([title(dataset), name, why.highlight(), f"{predicted} ({outcome})"])
    balance = (
        f"On all of {title(dataset)}, {MODELS[1]} alone is right on {both['gained'].sum():,} test "
        f"texts and {MODELS[0]} alone on {both['lost'].sum():,}."
    )
    return rows, " ".join([balance, *data_notes(results, [dataset])])


def table6(studies: Studies) -> Table | None:
    found = (
        next(filter(None, (_case(r, dataset) for r in studies.values())), None)
        for dataset in CLASSES
    )
    cases = list(filter(None, found))
    if not cases:
        return None
    rule = (
        "Bold words carry most of the credit of Encoder2's winning windows; italic ones "
        "have most of Encoder1's attention. Each text is the first of a stored sample "
        "that only the second model gets right, if any: an illustration, not evidence."
    )
    columns = [Column("Dataset"), Column("Model"), Column("Text", wrap=True), Column("Predicted")]
    rows = [row for case_rows, _ in cases for row in case_rows]
    return Table(
        "The phrases that decide.",
        columns,
        rows,
        [rule, *(note for _, note in cases)],
        [len(MODELS)],
    )


LAYOUTS = [Layout("gele_table6", ("table4", "table5"), table6)]

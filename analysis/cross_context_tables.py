"""The tables of Büyüköz, Hürriyetoğlu and Özgür (2020), "Analyzing ELMo and DistilBERT on
Socio-political News Classification". PC is protest classification and SA sentiment analysis."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from analysis.layout import Layout, Studies, compared, ours_and_paper, published
from gele_ray.models.spaces import describe_dimension
from gele_ray.report.notes import data_notes, table_notes
from gele_ray.report.scores import DROP_NOTE
from gele_ray.report.table import Column, Entry, Table, block_starts, points
from gele_ray.report.verdict_notes import chance_notes, marking_rule
from gele_ray.results.findings import Measure
from gele_ray.results.score import Score
from gele_ray.results.stored import StudyResults

PAPER = "Columns “paper” are as published by Büyüköz et al. (2020)."
TASKS = {"PC": ("protest_transfer", "protest_news"), "SA": ("sentiment_transfer", "mr_cr")}
STUDIES = ("sentiment_transfer", "protest_transfer")
SPLITS = {"train": "Ntrain", "validation": "Ndev", "test": "Ntest", "cross": "Ctest"}
SCORES = ("Ntest", "Ctest", "Drop")
MEASURES = (Measure("test"), Measure("cross"), Measure("cross", drop=True))
VARIANTS = ("", "-ft", "-BiLSTM", "-ft-BiLSTM")
MEGABYTE = 2**20  # as the paper counts them

# Our entries for one printed row, and the models that they come from.
Ours = Callable[[StudyResults, str, str], tuple[Sequence[Entry], Sequence[str]]]


def by_task(
    studies: Studies, number: int, caption: str, groups: Sequence[str], ours: Ours, *notes: str
) -> Table | None:
    """A table whose printed rows are a task and a model. None if no row has an entry of ours."""
    rows: list[list[Entry]] = []
    used: dict[str, list[str]] = {}
    for key, printed in published(f"cross_context_table{number}").items():
        task, name = key.split(" ", 1)
        study, dataset = TASKS[task]
        entries: Sequence[Entry] = [None] * len(groups)
        if study in studies:
            entries, models = ours(studies[study], dataset, name)
            used.setdefault(task, []).extend(models)
        pairs = zip(entries, printed.values(), strict=True)
        rows.append([task, name, *(entry for pair in pairs for entry in pair)])
    if not any(any(row[2::2]) for row in rows):
        return None
    marked = any(isinstance(entry, Score) for row in rows for entry in row)
    stands_on = []
    for task, models in used.items():
        results, places = studies[TASKS[task][0]], [(TASKS[task][1], model) for model in models]
        said = table_notes(results, places)
        if marked:
            said += [*chance_notes(compared(results)), *marking_rule(compared(results))]
        stands_on.append(f"{task}: {' '.join(said)}")
    columns = [Column("Task"), Column("Model"), *ours_and_paper(*groups)]
    blocks = block_starts([row[0] for row in rows])
    return Table(caption, columns, rows, [*notes, *stands_on, PAPER], blocks)


def variants(results: StudyResults, encoder: str) -> list[str]:
    return [name for name in results.models if name.partition("-")[0] == encoder]


def _model_for(results: StudyResults, dataset: str, name: str) -> str | None:
    """A row such as "ELMo (lowest)" is chosen on validation; any other is a model's name."""
    encoder, _, rank = name.partition(" ")
    if rank not in ("(lowest)", "(highest)", "(highest 1)"):
        return name if name in results.models else None
    ranked = results.ranked(dataset, variants(results, encoder))
    choose = min if rank == "(lowest)" else max
    return choose(ranked, key=lambda m: results.mean(dataset, m, "validation") or 0, default=None)


def _three(results: StudyResults, dataset: str, model: str) -> list[Score | None]:
    return [compared(results).marked(dataset, model, measure) for measure in MEASURES]


def _scores(results: StudyResults, dataset: str, name: str) -> tuple[Sequence[Entry], list[str]]:
    model = _model_for(results, dataset, name)
    return (_three(results, dataset, model), [model]) if model else ([None] * 3, [])


def scores(number: int, caption: str, *notes: str) -> Callable[[Studies], Table | None]:
    return lambda studies: by_task(
        studies, number, f"{caption} Macro-F1 (%).", SCORES, _scores, DROP_NOTE, *notes
    )


def data(studies: Studies, number: int, task: str, positive: str) -> Table:
    study, dataset = TASKS[task]
    results, rows = studies[study], []
    for name, printed in published(f"cross_context_table{number}").items():
        split = results.index.datasets[dataset].splits[name]
        share = f"{split.labels.get(positive, 0) / split.rows:.2f}"
        rows.append([SPLITS[name], str(split.rows), printed["rows"], share, printed["share"]])
    columns = [Column("Split"), *ours_and_paper("Rows", "Positive share")]
    notes = [*data_notes(results, [dataset]), PAPER]
    return Table(f"The splits of {results.title(dataset)}.", columns, rows, notes)


def space(studies: Studies, number: int, caption: str) -> Table:
    results, rows = next(iter(studies.values())), []
    for key, printed in published(f"cross_context_table{number}").items():
        family, _, setting = key.rpartition(" ")
        models = variants(results, family or "DBERT")
        searched = results.index.models[models[0]].space.get(setting) if models else None
        rows.append([key, searched and describe_dimension(searched), printed["values"]])
    return Table(caption, [Column("Setting"), Column("ours"), Column("paper")], rows, [PAPER])


def table9(studies: Studies) -> Table | None:
    def ours(results: StudyResults, dataset: str, name: str) -> tuple[list[Entry], list[str]]:
        return [_model_for(results, dataset, name)], variants(results, name.partition(" ")[0])

    return by_task(studies, 9, "Each encoder's worst and best variant.", ["Variant"], ours, RANKED)


def _averaged(results: StudyResults, name: str) -> list[str]:
    """The variants that both encoders have, as far as the paper's figures reveal them."""
    encoder, _, length = name.partition(" ")
    if encoder in results.models:
        return [encoder] if encoder in ("MNB", "LSVM") else [encoder + v for v in VARIANTS]
    if encoder in ("MNB", "LSVM"):
        return [f"{encoder}-256"]
    frozen_long = [] if length else [f"{encoder}-256", f"{encoder}-BiLSTM-256"]
    return [f"{encoder}{variant}-150" for variant in VARIANTS] + frozen_long


def table11(studies: Studies) -> Table | None:
    def mean(found: Sequence[Score | None]) -> Entry:
        means = [score.mean for score in found if score and score.mean is not None]
        return points(fmean(means)) if len(means) == len(found) else None

    def ours(results: StudyResults, dataset: str, name: str) -> tuple[list[Entry], list[str]]:
        models = _averaged(results, name)
        columns = zip(*(_three(results, dataset, model) for model in models), strict=True)
        return [mean(column) for column in columns], models

    return by_task(studies, 11, "Macro-F1 (%), averaged over variants.", SCORES, ours, AVERAGED)


def table12(studies: Studies) -> Table | None:
    def ours(results: StudyResults, dataset: str, name: str) -> tuple[list[Entry], list[str]]:
        models = _averaged(results, name)

        def megabytes(detail: str) -> float | None:
            found = [results.detail(dataset, model, detail) for model in models]
            return None if None in found else fmean(value or 0 for value in found) / MEGABYTE

        complete = set(models) <= set(results.scored(dataset))
        seconds = fmean(results.seconds(dataset, model) for model in models) if complete else None
        classifier = megabytes("head_bytes") or megabytes("model_bytes")
        figures = [megabytes("encoder_bytes"), classifier, seconds]
        return [None if figure is None else points(figure) for figure in figures], models

    devices = sorted({d for r in studies.values() for d in r.runs.filter(status="done")["device"]})
    timing = (
        "Time is one run with its tokenizing or encoding, which the cache pays once for all runs. "
        f"Ours ran on {', '.join(devices)}; the paper's on a V100."
    )
    groups = ["Encoder (MB)", "Classifier (MB)", "Time (s)"]
    return by_task(studies, 12, "Size and time.", groups, ours, AVERAGED, timing)


RANKED = (
    "Our lowest and highest are chosen on validation, among the variants that were run, so there "
    "is no second highest."
)
AVERAGED = (
    "An encoder's score averages its four variants (PC: at 150 tokens; those without a length add "
    "the two frozen ones at 256), and is a dash until all have been run."
)
_BUILDERS: dict[int, Callable[[Studies], Table | None]] = {
    3: partial(space, number=3, caption="The neural models' search space."),
    4: partial(space, number=4, caption="The baselines' search spaces."),
    5: scores(5, "Frozen encoders with the FFNN."),
    6: scores(6, "Fine-tuned encoders with the FFNN."),
    7: scores(7, "Frozen encoders with the BiLSTM."),
    8: scores(8, "Fine-tuned encoders with the BiLSTM."),
    9: table9,
    10: scores(10, "The encoders against the baselines.", RANKED),
    11: table11,
    12: table12,
}
LAYOUTS = [
    Layout("cross_context_table1", STUDIES[1:], partial(data, number=1, task="PC", positive="1")),
    Layout(
        "cross_context_table2", STUDIES[:1], partial(data, number=2, task="SA", positive="positive")
    ),
    *(Layout(f"cross_context_table{n}", STUDIES, build) for n, build in _BUILDERS.items()),
    Layout("cross_context_table13", STUDIES[1:], scores(13, "Against the best CLEF 2019 entry.")),
]

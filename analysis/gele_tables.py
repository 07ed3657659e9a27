"""The tables of Niu et al. (2019), "Enhancing Local Feature Extraction with Global Representation
for Neural Text Classification"."""

import json
from collections.abc import Callable

from analysis.layout import Layout, Studies, compared, ours_and_paper, published
from gele_ray.data import benchmark
from gele_ray.report.notes import data_notes, table_notes
from gele_ray.report.table import Column, Entry, Table
from gele_ray.report.verdict_notes import chance_notes, marking_rule
from gele_ray.report.verdict_tables import effect_table, interaction_table, verdict_table
from gele_ray.results.findings import Measure
from gele_ray.results.stored import Place, StudyResults

PAPER = "Columns “paper” are as published by Niu et al. (2019)."
STUDIES = ("table4", "table5", "concat_ablation", "window_size")
GRID_STUDIES = ("table5", "table4")  # both have the 14 rows of Table 5
ENCODER1 = ("CNN", "RNN", "Attention")


def title(dataset: str) -> str:
    return benchmark(dataset).info().title


def _per_dataset(
    studies: Studies, name: str, ours: Callable[[StudyResults, str], list[str | None]]
) -> tuple[list[list[Entry]], list[str]]:
    """Rows and notes, each dataset from the first study that has worked on it."""
    rows: list[list[Entry]] = []
    used: dict[str, list[str]] = {}
    for dataset, printed in published(name).items():
        study = next((key for key, s in studies.items() if dataset in s.datasets), None)
        found = ours(studies[study], dataset) if study else [None] * len(printed)
        pairs = zip(found, printed.values(), strict=True)
        rows.append([title(dataset), *(entry for pair in pairs for entry in pair)])
        if study:
            used.setdefault(study, []).append(dataset)
    notes = [
        f"{study}: {note}"
        for study, names in used.items()
        for note in data_notes(studies[study], names)
    ]
    return rows, [*notes, PAPER]


def table2(studies: Studies) -> Table:
    def ours(results: StudyResults, dataset: str) -> list[str | None]:
        splits = results.index.datasets[dataset].splits
        train = splits["train"]
        sizes = [train.rows + splits["validation"].rows, splits["test"].rows]
        return [str(len(train.labels)), f"{train.mean_words:.0f}", *map(str, sizes)]

    rows, notes = _per_dataset(studies, "gele_table2", ours)
    columns = ours_and_paper("Classes", "Mean length", "Train", "Test")
    remarks = [
        "Length counts words and punctuation marks. Train includes the validation split.",
        "The paper swaps the sizes of the two Amazon sets.",
    ]
    return Table("The datasets.", [Column("Dataset"), *columns], rows, [*remarks, *notes])


def table3(studies: Studies) -> Table:
    def ours(results: StudyResults, dataset: str) -> list[str | None]:
        runs = results.runs.filter(dataset=dataset)
        settings = [json.loads(text) for text in runs["settings"].unique()]
        drnns = [chosen for chosen in settings if chosen.get("encoder2") == "drnn"]
        return [
            ", ".join(map(str, sorted({chosen[name] for chosen in group if name in chosen})))
            or None
            for name, group in (
                ("vocabulary", settings),
                ("max_length", settings),
                ("window", drnns),
            )
        ]

    rows, notes = _per_dataset(studies, "gele_table3", ours)
    columns = ours_and_paper("Vocabulary limit", "Length limit", "DRNN window")
    return Table("The settings of the runs.", [Column("Dataset"), *columns], rows, notes)


def accuracies(
    results: StudyResults, printed: dict[str, dict[str, str | None]], caption: str
) -> Table:
    """Ours beside the paper's. A row named Encoder1-... is the best Encoder1 on validation."""
    study = compared(results)
    datasets = [name for name in next(iter(printed.values())) if name != "source"]
    rows: list[list[Entry]] = []
    places: list[Place] = []
    choices = []
    for name, figures in printed.items():
        candidates = list(dict.fromkeys(name.replace("Encoder1", kind) for kind in ENCODER1))
        row: list[Entry] = [f"{name} ({source})" if (source := figures.get("source")) else name]
        chosen = []
        for dataset in datasets:
            model = results.best(dataset, candidates) or candidates[0]
            places += [(dataset, candidate) for candidate in candidates]
            row += [score := study.marked(dataset, model, Measure("test")), figures[dataset]]
            if score and len(candidates) > 1:
                ran = sum(results.score(dataset, other) is not None for other in candidates)
                of = "" if ran == len(candidates) else f" (of {ran} run)"
                chosen.append(f"{model.partition('-')[0]} on {title(dataset)}{of}")
        rows.append(row)
        if chosen:
            choices.append(f"{name}, chosen on validation: {', '.join(chosen)}.")
    columns = [Column("Model"), *ours_and_paper(*map(title, datasets))]
    blocks = [i for i, name in enumerate(printed) if i and name in ("CNN", "DRNN", "BERT")]
    return Table(
        caption,
        columns,
        rows,
        [
            *table_notes(results, places),
            *choices,
            *chance_notes(study, datasets),
            *marking_rule(study),
            PAPER,
        ],
        blocks,
    )


def table4(studies: Studies) -> Table:
    return accuracies(studies["table4"], published("gele_table4"), "Test accuracy (%).")


def table5(studies: Studies) -> Table:
    """Each of the paper's other datasets that has runs is added, with no published figures."""
    results = _grid(studies)
    run = [name for name in published("gele_table2") if name in results.datasets]
    printed = {
        model: figures | {name: figures.get(name) for name in run}
        for model, figures in published("gele_table5").items()
    }
    caption = "Test accuracy (%) by Encoder1, Encoder2 and mode (S: SAME, A: ATTEND)."
    return accuracies(results, printed, caption)


def _grid(studies: Studies) -> StudyResults:
    """The first of GRID_STUDIES that has results."""
    return next(iter(studies.values()))


def table7(studies: Studies) -> Table:
    caption = "Test accuracy (%) with random and GloVe vectors, and of fine-tuned language models."
    return accuracies(studies["table7"], published("gele_table7"), caption)


LAYOUTS = [
    Layout("gele_table2", STUDIES, table2),
    Layout("gele_table3", STUDIES, table3),
    Layout("gele_table4", ("table4",), table4),
    Layout("gele_table5", GRID_STUDIES, table5),
    Layout("gele_table5_verdicts", GRID_STUDIES, lambda s: verdict_table(compared(_grid(s)))),
    Layout("gele_table5_effects", GRID_STUDIES, lambda s: effect_table(compared(_grid(s)))),
    Layout(
        "gele_table5_interactions", GRID_STUDIES, lambda s: interaction_table(compared(_grid(s)))
    ),
    Layout("gele_table7", ("table7",), table7),
]

"""Tables 14 and 15 of Büyüköz et al. (2020): their randomization test, replicated."""

from dataclasses import replace
from functools import partial

from analysis.cross_context_tables import MEASURES, PAPER, SCORES, TASKS, variants
from analysis.layout import Layout, Studies, compared, published
from gele_ray.report.notes import table_notes
from gele_ray.report.table import Column, Entry, Table, p_text
from gele_ray.report.verdict_notes import coverage_notes
from gele_ray.report.verdict_tables import REPLICATION, as_printed, corrected
from gele_ray.results.findings import Question
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.randomization import randomize
from gele_ray.stats.verdicts import DEFAULT_DIFFERENCE

PROTEST = "1"


def only_class(model: Predictions, label: str) -> Predictions:
    """Keeps one class's examples, as the paper's positive-class variant does. It tests recall."""
    kept = model.labels == list(model.classes).index(label)
    return replace(model, labels=model.labels[kept], predicted=model.predicted[:, kept])


def randomization(studies: Studies, number: int, task: str) -> Table | None:
    study, dataset = TASKS[task]
    results = studies[study]
    dataset_tests = compared(results).tests[dataset]

    printed, questions = published(f"cross_context_table{number}"), {}
    for key in printed:
        families = key.removeprefix(f"{task} ").split("-")
        if families[1] == "DBERT":  # the side that the paper holds to be better comes first
            families.reverse()
        model, other = (results.best(dataset, variants(results, name)) for name in families)
        if model and other:
            questions[key] = Question.pair(model, other)
    if not questions:
        return None
    findings = {
        (key, measure): finding
        for measure in MEASURES
        for key, finding in zip(
            questions,
            dataset_tests.findings(list(questions.values()), measure, DEFAULT_DIFFERENCE),
            strict=True,
        )
    }

    rows: list[list[Entry]] = []
    for key, figures in printed.items():
        for measure, title, figure in zip(MEASURES, SCORES, figures.values(), strict=True):
            ours: list[Entry] = [None] * 5
            name = key.removeprefix(f"{task} ")
            if question := questions.get(key):
                name = f"{question.subject} against {question.against}"
                sides = [dataset_tests.splits(model, measure) for model in question.weights]
                tested = everything = randomize(dataset_tests.metric, sides[0], sides[1])
                if task == "PC":
                    protests = [[only_class(split, PROTEST) for split in side] for side in sides]
                    tested = randomize(f"f1:{PROTEST}", protests[0], protests[1])
                verdict = findings[key, measure].verdict
                ours = [as_printed(tested, 1), corrected(tested, 1), as_printed(everything, 2)]
                ours += [p_text(verdict.p_holm), verdict.word]
            rows.append([name, title, figure, *ours])

    one_tail = "One-tailed, protests only" if task == "PC" else "One-tailed"
    columns = [
        Column("Models"),
        Column("Score"),
        *(Column(title, one_tail, right=True) for title in ("paper", "ours", "corrected")),
        Column("ours", "Two-tailed", right=True),
        Column("Holm p", "Our test", right=True),
        Column("verdict", "Our test"),
    ]
    places = [(dataset, model) for question in questions.values() for model in question.weights]
    notes = [
        REPLICATION,
        "Each encoder's variant is its best on validation. Our test covers seeds and examples, and "
        "all classes; Holm's correction is over this table's pairs.",
        *coverage_notes(compared(results)),
        *table_notes(results, places),
        PAPER,
    ]
    return Table(f"{task}: the paper's randomization test.", columns, rows, notes, [len(MEASURES)])


LAYOUTS = [
    Layout(f"cross_context_table{n}", TASKS[task][:1], partial(randomization, number=n, task=task))
    for n, task in ((14, "PC"), (15, "SA"))
]

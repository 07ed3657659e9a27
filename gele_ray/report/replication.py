"""The cross-context paper's test beside our verdicts."""

from collections.abc import Mapping, Sequence

from gele_ray.report.formats.table import Column, Entry, Table
from gele_ray.results.findings import DatasetTests, Finding
from gele_ray.stats.randomization import SHUFFLES, Randomized, randomize

REPLICATION = (
    "A replication of the rule of Büyüköz et al. (2020), and no verdict: it counts differences "
    "between seeds as evidence, and often calls equal models different. Each figure is the "
    f"harmonic mean, over all pairs of seeds, of Yeh's randomization p with {SHUFFLES:,} shuffles. "
    "Where some p is 0, the mean of the others follows a slash. The corrected figure takes "
    "(r + 1) / (R + 1) for each p."
)


def as_printed(shuffled: Randomized, tails: int) -> str:
    every, nonzero, _ = shuffled.harmonic_means(tails)
    return _short(every) if every else f"0/{_short(nonzero or 0)}"


def corrected(shuffled: Randomized, tails: int) -> str:
    return _short(shuffled.harmonic_means(tails)[2])


def _short(p: float) -> str:
    return f"{p:.2g}"


def replication_table(findings: Sequence[Finding], tests: Mapping[str, DatasetTests]) -> Table:
    rows: list[list[Entry]] = []
    for finding in findings:
        tested, question = tests[finding.dataset], finding.question
        sides = [tested.splits(m, finding.measure) for m in (question.subject, question.against)]
        if all(sides):
            shuffled = randomize(tested.metric, sides[0], sides[1])
            figures = [
                show(shuffled, tails) for tails in (1, 2) for show in (as_printed, corrected)
            ]
            names = [finding.measure.title, question.subject, question.against]
            rows.append([finding.dataset, *names, *figures, finding.verdict.word])
    columns = [
        *map(Column, ["Dataset", "Split", "Model", "Against"]),
        *(
            Column(title, group, right=True)
            for group in ("One-tailed", "Two-tailed")
            for title in ("paper's rule", "corrected")
        ),
        Column("Our verdict", verdicts=True),
    ]
    notes = [REPLICATION, "One tail asks whether the model is better."]
    table = Table("The paper's randomization test.", columns, rows, notes)
    return table.without("Dataset", when=len(tests) == 1)

"""Verdicts as tables, and the cross-context paper's own test beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gele_ray.report.notes import table_notes
from gele_ray.report.selection import EVERYTHING, Selection
from gele_ray.report.table import (
    Column,
    Entry,
    Table,
    block_starts,
    in_points,
    number_columns,
    p_text,
    signed,
)
from gele_ray.report.verdict_notes import chance_notes, coverage_notes
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import DatasetTests, Finding
from gele_ray.results.row_titles import confound_warnings
from gele_ray.stats.contrast import Obstacle
from gele_ray.stats.randomization import SHUFFLES, Randomized, randomize
from gele_ray.stats.verdicts import Verdict

METHOD = (
    "The 95% interval and p cover both seeds and test examples. The verdict is at 0.05, after "
    "Holm's correction within a dataset and split. Detectable is the smallest true difference that "
    "this study would find four times in five."
)
REPLICATION = (
    "A replication of the rule of Büyüköz et al. (2020), and no verdict: it counts differences "
    "between seeds as evidence, and often calls equal models different. Each figure is the "
    f"harmonic mean, over all pairs of seeds, of Yeh's randomization p with {SHUFFLES:,} shuffles. "
    "Where some p is 0, the mean of the others follows a slash. The corrected figure takes "
    "(r + 1) / (R + 1) for each p."
)


def _needed(finding: Finding) -> str | None:
    """Says what detecting the stated difference would take."""
    verdict = finding.verdict
    if verdict.p is None:
        return None
    if verdict.seeds_needed is None:
        return "more test data"
    if finding.deterministic:
        return "nothing more"
    return f"{verdict.seeds_needed:,} {finding.repeats}"


def _detectable(verdict: Verdict) -> str | None:
    if verdict.detectable is None:
        return None if verdict.p is None else "none"
    return f"{100 * verdict.detectable:.2f}"


def findings_table(
    findings: Sequence[Finding],
    caption: str,
    subject: str,
    difference: float,
    titles: Mapping[str, str],
    notes: Sequence[str] = (),
    margin: float | None = None,
) -> Table:
    columns = [
        *map(Column, ["Dataset", "Split", subject, "Against"]),
        *number_columns("Difference", "Low", "High", "p", "Holm p"),
        Column("Verdict", verdicts=True),
        *([Column(f"Within {in_points(margin)}")] if margin else []),
        Column("Detectable", right=True),
        Column(f"To detect {in_points(difference)}"),
        Column("Rests on"),
    ]
    rows: list[list[Entry]] = []
    for finding in findings:
        question, verdict = finding.question, finding.verdict
        rows.append(
            [
                titles.get(finding.dataset, finding.dataset),
                finding.measure.title,
                question.subject,
                question.against,
                *map(signed, (verdict.difference, verdict.low, verdict.high)),
                *map(p_text, (verdict.p, verdict.p_holm)),
                f"{verdict.word} ({finding.reason})" if finding.obstacle else verdict.word,
                *([verdict.within_margin or "not shown"] if margin else []),
                _detectable(verdict),
                _needed(finding),
                question.remark,
            ]
        )
    blocks = block_starts([(finding.dataset, finding.measure) for finding in findings])
    power = "Detectable is the smallest true difference that would be found four times in five."
    lower = ["A smaller Drop is better."] if any(f.measure.drop for f in findings) else []
    if margin:
        lower.append(
            f'"No worse" rules out a loss of {in_points(margin)} or more, and "equivalent" such '
            "a gain too: one-sided tests at 0.05, after Holm's correction."
        )
    table = Table(caption, columns, rows, [METHOD, power, *lower, *notes], blocks)
    table = table.without("Dataset", when=len({finding.dataset for finding in findings}) == 1)
    return table.without("Rests on", when=not any(finding.question.remark for finding in findings))


def _of_study(
    study: Comparisons,
    selection: Selection,
    findings: list[Finding],
    caption: str,
    subject: str,
    margin: float | None,
) -> Table | None:
    findings = list(filter(selection.shows, findings))
    shown = [finding for finding in findings if finding.obstacle is not Obstacle.NOT_RUN]
    if not shown:
        return None
    results = study.results
    notes = [*selection.notes(study), *coverage_notes(study), *chance_notes(study)]
    notes += table_notes(results)
    if len(shown) < len(findings):
        notes.insert(0, f"Not run, so not shown: {len(findings) - len(shown)} more.")
    titles = {dataset: results.title(dataset) for dataset in results.datasets}
    caption = caption.format(metric=results.metric_title)
    return findings_table(shown, caption, subject, study.difference, titles, notes, margin)


def verdict_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    caption = "Differences in {metric}, in points."
    return _of_study(study, selection, study.verdicts, caption, "Model", study.margin)


def effect_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    others = confound_warnings(study.results)
    ending = "." if others else ", over models that differ in it alone."
    caption = "Each factor's effect on {metric}, in points"
    table = _of_study(study, selection, study.effects, caption + ending, "Factor", study.margin)
    return table and replace(table, caption=" ".join([table.caption, *others]))


def interaction_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    caption = (
        "Interactions: how many points more of {metric} a change gains at one level of another "
        "factor than at its first."
    )
    return _of_study(study, selection, study.interactions, caption, "Change", None)


def as_printed(shuffled: Randomized, tails: int) -> str:
    every, nonzero, _ = shuffled.harmonic_means(tails)
    return f"{every:.2g}" if every else f"0/{nonzero or 0:.2g}"


def corrected(shuffled: Randomized, tails: int) -> str:
    return f"{shuffled.harmonic_means(tails)[2]:.2g}"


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
        *number_columns("paper's rule", "corrected", group="One-tailed"),
        *number_columns("paper's rule", "corrected", group="Two-tailed"),
        Column("Our verdict", verdicts=True),
    ]
    notes = [REPLICATION, "One tail asks whether the model is better."]
    table = Table("The paper's randomization test.", columns, rows, notes)
    return table.without("Dataset", when=len(tests) == 1)

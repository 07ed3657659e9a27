"""Verdicts as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gele_ray.report.coverage import coverage_notes
from gele_ray.report.formats.table import Column, Entry, Table
from gele_ray.report.learning import chance_notes
from gele_ray.report.notes import table_notes
from gele_ray.report.selection import EVERYTHING, Selection
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Finding
from gele_ray.results.row_titles import confound_warnings
from gele_ray.stats.contrast import Obstacle
from gele_ray.stats.metrics import metric_title
from gele_ray.stats.verdicts import Verdict

METHOD = (
    "The 95% interval and p cover both seeds and test examples. The verdict is at 0.05, after "
    "Holm's correction within a dataset and split."
)


def signed(share: float | None) -> str | None:
    return None if share is None else f"{round(100 * share, 2) + 0.0:+.2f}"


def p_text(p: float | None) -> str | None:
    if p is None:
        return None
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def in_points(share: float) -> str:
    return "1 point" if share == 0.01 else f"{100 * share:.3g} points"


def _needed(finding: Finding) -> str | None:
    """Says what detecting the stated difference would take."""
    verdict = finding.verdict
    if verdict.p is None:
        return None
    if verdict.seeds_needed is None:
        return "more test data"
    return (
        "nothing more" if finding.deterministic else f"{verdict.seeds_needed:,} {finding.repeats}"
    )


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
    numbers = ("Difference", "Low", "High", "p", "Holm p")
    columns = [
        *map(Column, ["Dataset", "Split", subject, "Against"]),
        *(Column(title, right=True) for title in numbers),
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
    groups = [(finding.dataset, finding.measure) for finding in findings]
    blocks = [i for i in range(1, len(groups)) if groups[i] != groups[i - 1]]
    power = "Detectable is the smallest true difference that would be found four times in five."
    lower = (
        ["A smaller Drop is better."] if any(finding.measure.drop for finding in findings) else []
    )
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
    notes = [
        *selection.notes(study),
        *coverage_notes(study),
        *chance_notes(study),
        *table_notes(results),
    ]
    if len(shown) < len(findings):
        notes.insert(0, f"Not run, so not shown: {len(findings) - len(shown)} more.")
    titles = {dataset: results.title(dataset) for dataset in results.datasets}
    caption = caption.format(metric=metric_title(results.metric))
    return findings_table(shown, caption, subject, study.difference, titles, notes, margin)


def verdict_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    caption = "Differences in {metric}, in points."
    return _of_study(study, selection, study.verdicts, caption, "Model", study.margin)


def effect_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    others = confound_warnings(study.results)
    ending = "." if others else ", over rows that differ in it alone."
    caption = "Each factor's effect on {metric}, in points"
    table = _of_study(study, selection, study.effects, caption + ending, "Factor", study.margin)
    return table and replace(table, caption=" ".join([table.caption, *others]))


def interaction_table(study: Comparisons, selection: Selection = EVERYTHING) -> Table | None:
    caption = (
        "Interactions: how many points more of {metric} a change gains at one level of another "
        "factor than at its first."
    )
    return _of_study(study, selection, study.interactions, caption, "Change", None)

"""A study's findings: the recommendation, the verdicts, and what would settle the rest."""

import os
from itertools import groupby

from gele_ray.common.units import listed, set_off
from gele_ray.report.columns import input_sentences
from gele_ray.report.legend import legend
from gele_ray.report.notes import rescoring_notes
from gele_ray.report.outlook import outlook_sentences
from gele_ray.report.recommendation import (
    against_the_leader,
    export_command,
    headline,
    why_no_export,
    with_validation,
)
from gele_ray.report.requirements import latency_sentences, threshold_sentences
from gele_ray.report.row_notes import pause_notes
from gele_ray.report.table import in_points
from gele_ray.report.tuning import tuning_sentences
from gele_ray.report.verdict_notes import failures
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding, Measure
from gele_ray.results.row_titles import confound_warnings
from gele_ray.stats.contrast import Obstacle
from gele_ray.stats.ranks import LEAST_DATASETS

NAMED_UP_TO = 4  # comparisons with one outcome; more are counted instead
_OPENINGS = {  # of a sentence on pairs of rows, on effects, and on interactions
    "better": ("Better than {}:", "Better after", "A larger gain from"),
    "worse": ("Worse than {}:", "Worse after", "A smaller gain from"),
    "ahead as tuned here": (
        "Ahead of {} as tuned here:",
        "Ahead as tuned here after",
        "As tuned here, a larger gain from",
    ),
    "behind as tuned here": (
        "Behind {} as tuned here:",
        "Behind as tuned here after",
        "As tuned here, a smaller gain from",
    ),
}


def summary_text(study: Comparisons, under_table: bool = False) -> str:
    """With `under_table`, it leaves out the warnings that the score table's notes give."""
    lines = []
    for dataset in study.results.datasets:
        lines.append(f"{study.results.title(dataset)}: {headline(study, dataset)}")
        found = statements(study, dataset, not under_table)
        lines += [f"  {heading}: " + "\n    ".join(said) for heading, said in found]
        if command := export_command(study, dataset, study.results.folder.shown, os.path.lexists):
            lines.append(f"  to export it: {command}")
    lines += filter(None, [over_datasets(study)])
    return "\n".join(lines if under_table else lines + rescoring_notes(study.results))


def statements(
    study: Comparisons, dataset: str, with_warnings: bool = True
) -> list[tuple[str, list[str]]]:
    """Returns headings with their sentences. A sentence that stands above is not repeated."""
    found = [("recommendation", against_the_leader(study, dataset))]
    found.append(("the models", legend(study.results, dataset)))
    found.append(("threshold", threshold_sentences(study, dataset)))
    found.append(("latency", latency_sentences(study, dataset)))
    found.append(("text and columns", input_sentences(study, dataset)))
    found.append(("with validation", with_validation(study, dataset)))
    if with_warnings:
        found.append(("unfinished", pause_notes(study.results)))
        found.append(("failure", failures(study, dataset)))
        found.append(("warning", study.results.support_warnings(dataset)))
    stated: list[Finding] = []
    kinds = {"": study.verdicts, "factors, ": study.effects, "interactions, ": study.interactions}
    for kind, findings in kinds.items():
        on_dataset = [
            f for f in findings if f.dataset == dataset and f.obstacle is not Obstacle.NOT_RUN
        ]
        for measure, group in groupby(on_dataset, key=lambda finding: finding.measure):
            if not kind or measure == study.measures(dataset)[0]:
                stated += (shown := list(group))
                said = _sentences(study, shown, findings is study.interactions)
                found.append((f"{kind}{measure.title}", [s for s in said if s not in found[0][1]]))
    found += outlook_sentences(study, dataset).items()
    found.append(("tuning", tuning_sentences(study.results, dataset, study.searches)))
    found.append(("to be more certain", _advice(study, dataset, stated)))
    found.append(("warning on the factors", confound_warnings(study.results)))
    found.append(("no export", why_no_export(study, dataset)))
    return [(heading, said) for heading, said in found if said]


def over_datasets(study: Comparisons) -> str | None:
    """Says what holds over all the datasets, if the study has several."""
    if (datasets := len(study.results.scored_datasets)) < 2 or len(study.results.models) < 2:
        return None
    if datasets < LEAST_DATASETS:
        return (
            f"With {datasets} datasets, no claim can be made that a model is better in general. "
            f"That takes {LEAST_DATASETS} or more."
        )
    if (found := study.across_datasets) is None:
        return "No two models have a score on every dataset, so they cannot be ranked."
    behind = [model for n, model in enumerate(found.models) if found.ranking.differ(0, n)]
    rest = f"{listed(behind, most=8)} fell" if behind else "No model fell"
    return (
        f"Over {datasets} datasets, {found.models[0]} has the best mean rank, "
        f"{found.ranking.mean_ranks[0]:.2f}. {rest} behind it by more than luck explains."
    )


def _sentences(study: Comparisons, findings: list[Finding], interactions: bool) -> list[str]:
    """Puts a family of verdicts into sentences."""

    def with_word(word: str) -> list[Finding]:
        return [finding for finding in findings if finding.verdict.word == word]

    said, margin = [], study.margin
    for word, (of_pairs, of_effects, of_interactions) in _OPENINGS.items():
        opening = of_interactions if interactions else of_effects
        by_opening: dict[str, list[str]] = {}
        for finding in sorted(with_word(word), key=lambda f: -abs(f.verdict.difference or 0)):
            question, gap = finding.question, 100 * (finding.verdict.difference or 0)
            start = opening if question.change else of_pairs.format(set_off(question.against))
            name = question.change or set_off(question.subject)
            by_opening.setdefault(start, []).append(f"{name} ({gap:+.1f})")
        said += [f"{start} {listed(names)}." for start, names in by_opening.items()]
    for within in ("equivalent", "no worse", "no worse as tuned here"):
        if margin and (shown := [f for f in findings if f.verdict.within_margin == within]):
            said.append(f"{within.capitalize()}, within {in_points(margin)}: {_named(shown)}.")
    if unclear := with_word("no evidence"):
        what = "an interaction" if interactions else "a difference"
        said += [f"No evidence of {what} {_which(unclear)}.", _power(unclear, study.difference)]
    for reason in dict.fromkeys(finding.reason for finding in with_word("no verdict")):
        blocked = [finding for finding in findings if finding.reason == reason]
        said.append(f"No verdict {_which(blocked)}: {reason}.")
    return said


def _which(findings: list[Finding]) -> str:
    many = len(findings) > NAMED_UP_TO
    return f"in {len(findings)} comparisons" if many else f"for {_named(findings)}"


def _named(findings: list[Finding]) -> str:
    """Lists the comparisons by their baseline, as in "A and B against C"."""
    by_ending: dict[str, dict[str, None]] = {}
    for question in (finding.question for finding in findings):
        ending = "" if question.change else f" against {set_off(question.against)}"
        by_ending.setdefault(ending, {})[question.change or set_off(question.subject)] = None
    return "; ".join(f"{listed(names)}{ending}" for ending, names in by_ending.items())


def _power(findings: list[Finding], difference: float) -> str:
    sizes = [100 * f.verdict.detectable for f in findings if f.verdict.detectable is not None]
    if len(sizes) < len(findings):
        what = "any difference" if not sizes else "a difference in some of them"
        return f"The test set is too small to have shown {what}."
    ends = (f"{size:.2g}" if size < 10 else f"{size:.0f}" for size in (min(sizes), max(sizes)))
    opening = f"This study could have detected a gap of {' to '.join(dict.fromkeys(ends))} points"
    if max(sizes) <= 100 * difference:
        return f"{opening}."
    seeds = [finding.verdict.seeds_needed for finding in findings]
    possible = [count for count in seeds if count is not None]
    if not possible:
        return f"{opening}; {in_points(difference)} would need more test data."
    repeats = " or ".join(dict.fromkeys(finding.repeats for finding in findings))
    bound = "up to " if len(set(possible)) > 1 else ""
    needed = f"{bound}{max(possible):,} {repeats}"
    rest = ", and for some of them more test data" if None in seeds else ""
    return f"{opening}; {in_points(difference)} would need {needed}{rest}."


def _advice(study: Comparisons, dataset: str, findings: list[Finding]) -> list[str]:
    """Names the options that would settle what the findings leave open."""
    results, sentences = study.results, []
    if unconfirmed := [finding for finding in findings if finding.searched_once]:
        sentences.append(
            f"Luck in the search could explain the result {_which(unconfirmed)}. A sweep settles "
            "that with two more searches, unless --time, --no-confirm or --searches stops it."
        )
    if wanting := [finding for finding in findings if finding.runs_needed]:
        runs = max(runs for finding in wanting for runs in finding.runs_needed.values())
        sentences.append(
            f"Up to {runs} seeds could give a verdict {_which(wanting)}. A sweep adds them, unless "
            "--time or --no-confirm stops it."
        )
    unclear = [finding for finding in findings if finding.verdict.word == "no evidence"]
    for repeats in ("seeds", "searches"):
        counts = [
            finding.verdict.helpful_seeds or 0
            for finding in unclear
            if finding.repeats == repeats
            and not any(model in results.of_kind("imported") for model in finding.question.weights)
        ]
        if any(counts):
            sentences.append(f"A few more {repeats} would help: try --{repeats} {max(counts)}.")
    short_of_data = any(
        (finding in unclear and finding.verdict.seeds_needed is None)
        or finding.obstacle is Obstacle.FEW_GROUPS
        for finding in findings
        if finding.measure == Measure(IN_DOMAIN)
    )
    if short_of_data and results.index.datasets[dataset].foldable and not results.folds(dataset):
        sentences.append("The test set limits this study; --folds 5 would test on every row.")
    return sentences

"""Puts a family of verdicts into sentences."""

from gele_ray.common.units import listed
from gele_ray.report.verdict_tables import in_points
from gele_ray.results.findings import Finding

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


def sentences(
    findings: list[Finding], difference: float, margin: float | None, interactions: bool = False
) -> list[str]:
    def with_word(word: str) -> list[Finding]:
        return [finding for finding in findings if finding.verdict.word == word]

    said = []
    for word, (of_pairs, of_effects, of_interactions) in _OPENINGS.items():
        opening = of_interactions if interactions else of_effects
        by_opening: dict[str, list[str]] = {}
        for finding in sorted(with_word(word), key=lambda f: -abs(f.verdict.difference or 0)):
            question, gap = finding.question, 100 * (finding.verdict.difference or 0)
            start = opening if question.change else of_pairs.format(question.against)
            by_opening.setdefault(start, []).append(
                f"{question.change or question.subject} ({gap:+.1f})"
            )
        said += [f"{start} {listed(names)}." for start, names in by_opening.items()]
    for within in ("equivalent", "no worse", "no worse as tuned here"):
        if margin and (shown := [f for f in findings if f.verdict.within_margin == within]):
            said.append(f"{within.capitalize()}, within {in_points(margin)}: {_named(shown)}.")
    if unclear := with_word("no evidence"):
        what = "an interaction" if interactions else "a difference"
        said += [f"No evidence of {what} {which(unclear)}.", _power(unclear, difference)]
    for reason in dict.fromkeys(finding.reason for finding in with_word("no verdict")):
        blocked = [finding for finding in findings if finding.reason == reason]
        said.append(f"No verdict {which(blocked)}: {reason}.")
    return said


def which(findings: list[Finding]) -> str:
    many = len(findings) > NAMED_UP_TO
    return f"in {len(findings)} comparisons" if many else f"for {_named(findings)}"


def _named(findings: list[Finding]) -> str:
    """Lists the comparisons by their baseline, as in "A and B against C"."""
    by_ending: dict[str, dict[str, None]] = {}
    for question in (finding.question for finding in findings):
        ending = "" if question.change else f" against {question.against}"
        by_ending.setdefault(ending, {})[question.change or question.subject] = None
    return "; ".join(f"{listed(names)}{ending}" for ending, names in by_ending.items())


def _power(findings: list[Finding], difference: float) -> str:
    sizes = [100 * f.verdict.detectable for f in findings if f.verdict.detectable is not None]
    if len(sizes) < len(findings):
        what = "any difference" if not sizes else "a difference in some of them"
        return f"The test set is too small to have shown {what}."
    ends = (f"{size:.2g}" if size < 10 else f"{size:.0f}" for size in (min(sizes), max(sizes)))
    opening = f"This study could have detected {' to '.join(dict.fromkeys(ends))} points"
    if max(sizes) <= 100 * difference:
        return f"{opening}."
    seeds = [finding.verdict.seeds_needed for finding in findings]
    possible = [count for count in seeds if count is not None]
    if not possible:
        return f"{opening}; only more test data can show {in_points(difference)}."
    repeats = " or ".join(dict.fromkeys(finding.repeats for finding in findings))
    bound = "up to " if len(set(possible)) > 1 else ""
    needed = f"{bound}{max(possible):,} {repeats}"
    rest = ", and for some more test data" if None in seeds else ""
    return f"{opening}; {in_points(difference)} would need {needed}{rest}."

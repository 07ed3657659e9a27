"""The recommendation, in sentences and as a table."""

from typing import Any

from gele_ray.common import units
from gele_ray.common.units import listed
from gele_ray.report.formats.table import Column, Entry, Table, interval_text, points
from gele_ray.report.learning import chance_notes, nothing_learnt
from gele_ray.report.replacement import keep_or_replace
from gele_ray.report.verdict_tables import in_points, signed
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding
from gele_ray.results.recommendation import Recommendation, recommend, recommendation_frame
from gele_ray.stats.metrics import metric_title

NAMED_UP_TO = 8  # rows in one sentence; the table has them all
QUESTION = (
    "This is about these trained models on new texts, so only the test examples' luck counts."
)
NOTES = [
    QUESTION,
    "The leader is the best row on validation. A row is ruled out if another beats it on test, "
    "one-sided at 0.05 divided by the number of other rows.",
    "Within is the largest gap from the leader, either way, that the data still allow.",
    "Speed is from raw text, encoder included, on one CPU thread; size is that of an export.",
]
_STANDINGS = {"leader": "leader", "no verdict": "not tested"}


def headline(study: Comparisons, dataset: str) -> str:
    results = study.results
    if (found := recommend(study, dataset)) is None:
        return "No model has a validation score yet."
    if found.exports:
        return " ".join(keep_or_replace(study, found, export) for export in found.exports)
    if not found.has_learnt:
        return nothing_learnt(study, found)
    shown = [
        f"{points(score.mean or 0)} on {split} (95% interval {interval_text(*interval)})"
        for split in results.test_splits(dataset)
        if (score := results.score(dataset, found.leader, split))
        and (interval := study.interval(dataset, found.leader, split))
    ]
    leads = f"leads on validation. Its {metric_title(results.metric)} is {listed(shown)}."
    tested = not _untested(study, found) or any(not f.obstacle for f in found.on().values())
    opening = f"Use {found.leader}, which {leads}" if tested else f"{found.leader} {leads}"
    return " ".join([opening, *_disagreements(study, found)])


def with_validation(study: Comparisons, dataset: str) -> list[str]:
    """Gives the leader's scores once it has also trained on validation, if it has."""
    found = recommend(study, dataset)
    if not (found and found.has_learnt and (refitted := study.refitted(dataset, found.leader))):
        return []
    scores = listed(f"{points(100 * score)} on {split}" for split, score in refitted.scores.items())
    sentences = [
        f"Trained once more, with the validation rows too, {found.leader} scores {scores}.",
        "The tables and verdicts leave that out, so that they compare on equal rows.",
    ]
    if refitted.unchanged:
        sentences.insert(1, f"That is without training {listed(refitted.unchanged)} again.")
    return sentences


def _with_word(found: Recommendation, word: str) -> list[Finding]:
    return [finding for model, finding in found.on().items() if found.word(model) == word]


def _untested(study: Comparisons, found: Recommendation) -> list[Finding]:
    """The comparisons without a verdict, except for rows that failed and so are no rivals."""
    has_failed = study.chance[found.dataset].has_failed
    return [f for f in _with_word(found, "no verdict") if not has_failed(f.question.subject)]


def _disagreements(study: Comparisons, found: Recommendation) -> list[str]:
    """Names the rows that are better on test. To choose by test would make its scores too high."""
    rivals, unvalidated, sentences = [], [], []
    for finding in _with_word(found, "better"):
        if study.results.score(found.dataset, finding.question.subject, "validation"):
            rivals.append(finding)
        else:
            unvalidated.append(finding)
    if rivals:
        sentences.append(
            f"Validation and test disagree, as test favours {_with_gaps(rivals)}. The choice rests "
            "on validation alone, so that the test scores stay fair."
        )
    if unvalidated:
        sentences.append(
            f"Test favours {_with_gaps(unvalidated)}, but a row needs answers on validation to "
            "be chosen."
        )
    return sentences


def against_the_leader(study: Comparisons, dataset: str) -> list[str]:
    """Says which rows could be the best, which are ruled out, and which are cheap."""
    if (found := recommend(study, dataset)) is None or not found.has_learnt:
        return []
    sentences = [QUESTION] if found.findings else []
    for split in study.results.test_splits(dataset):
        ahead = [f for f in found.on(split).values() if f.verdict.word == "better"]
        if ahead := _with_word(found, "better") if split == IN_DOMAIN else ahead:
            sentences.append(f"Ahead of {found.leader} on {split}: {_with_gaps(ahead)}.")
    if unclear := _with_word(found, "no evidence"):
        gaps = (
            f"{f.question.subject} ({_gap(f)}, within {100 * (f.verdict.largest_gap or 0):.1f})"
            for f in unclear
        )
        sentences.append(f"Could also be the best: {_few(list(gaps))}.")
    if worse := _with_word(found, "worse"):
        sentences.append(f"Ruled out: {_with_gaps(worse)}.")
    if close := [f.question.subject for f in unclear + worse if f.verdict.within_margin]:
        margin = in_points(study.margin or 0)
        sentences.append(f"Shown to be no worse than {found.leader} by {margin}: {_few(close)}.")
    untested = _untested(study, found)
    for reason in dict.fromkeys(finding.reason for finding in untested):
        names = [finding.question.subject for finding in untested if finding.reason == reason]
        sentences.append(f"Not tested against {found.leader} ({reason}): {_few(names)}.")
    return sentences + _cheapest(found) + _possible_losses(found)


def _cheapest(found: Recommendation) -> list[str]:
    if (smallest := found.smallest) is None:
        return []
    size = units.size(found.speeds[smallest].bytes)
    if found.timed == [smallest]:
        return [f"{smallest} labels {_speed(found, smallest)}, and takes {size}."]
    rows = "rows" if found.timed == found.choices else "timed rows"
    sentences = [f"Of the {rows} that are left, {smallest} is the smallest ({size})."]
    if fastest := found.fastest:
        speed = _speed(found, fastest[0])
        if len(fastest) == 1:
            sentences.append(f"{fastest[0]} is the fastest, at {speed}.")
        else:
            alike = [model for model in found.timed if model in fastest]
            sentences.append(f"{_few(alike)} are about equally fast, at up to {speed}.")
    return sentences


def _speed(found: Recommendation, model: str) -> str:
    return f"{_rate(found.speeds[model].texts_per_second)} texts a second on one core"


def _possible_losses(found: Recommendation) -> list[str]:
    """Says how much a cheap row may lose, as a weak test can leave a large gap unproven."""
    cheap = [found.smallest, *([] if found.leader in found.fastest else found.fastest)]
    return [
        f"Taking {model} instead of {found.leader} may cost up to {100 * gap:.1f} points."
        for finding in _with_word(found, "no evidence")
        if (model := finding.question.subject) in cheap and (gap := finding.verdict.largest_gap)
    ]


def _gap(finding: Finding) -> str:
    return f"{round(100 * (finding.verdict.difference or 0), 1) + 0.0:+.1f}"


def _with_gaps(findings: list[Finding]) -> str:
    return _few([f"{finding.question.subject} ({_gap(finding)})" for finding in findings])


def _few(names: list[str]) -> str:
    return listed(names, most=NAMED_UP_TO)


def _rate(per_second: float) -> str:
    return f"{float(f'{per_second:.2g}'):,g}"


def _standing(entry: dict[str, Any]) -> str:
    if entry["action"]:
        return str(entry["action"])
    if entry["ruled_out_by"] and not entry["leader"]:
        return f"ruled out by {entry['ruled_out_by']}"
    return _STANDINGS.get(entry["verdict"], "could be the best")


def recommendation_table(study: Comparisons) -> Table | None:
    frame, results = recommendation_frame(study), study.results
    rows: list[list[Entry]] = []
    for entry in frame.iter_rows(named=True):
        unclear = entry["verdict"] == "no evidence"
        rows.append(
            [
                results.title(entry["dataset"]),
                entry["model"],
                *(
                    None if entry[s] is None else points(100 * entry[s])
                    for s in ("validation", IN_DOMAIN)
                ),
                None if entry["low"] is None else interval_text(entry["low"], entry["high"]),
                signed(entry["difference"]) or "",
                f"{100 * entry['largest_gap']:.1f}" if unclear else "",
                entry["texts_per_second"] and _rate(entry["texts_per_second"]),
                entry["bytes"] and units.size(entry["bytes"]),
                _standing(entry),
            ]
        )
    numbers = "Validation, Test, 95% interval, Difference, Within, Texts a second, Size"
    columns = [
        Column("Dataset"),
        Column("Model"),
        *(Column(title, right=True) for title in numbers.split(", ")),
        Column("Standing", verdicts=True),
    ]
    caption = f"Every row against the leader: {metric_title(results.metric)} (%), speed and size."
    blocks = [number for number, leads in enumerate(frame["leader"]) if leads and number]
    table = Table(caption, columns, rows, [*NOTES, *chance_notes(study)], blocks)
    return table.without("Dataset", when=len(results.datasets) == 1) if rows else None

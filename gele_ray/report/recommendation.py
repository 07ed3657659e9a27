"""The recommendation: in sentences, as a table, and as the command that exports it."""

import json
import shlex
from collections.abc import Callable
from itertools import count

from gele_ray.common import units
from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, plural, set_off, some
from gele_ray.data.study_rows import why_not_all_rows
from gele_ray.report.requirements import nothing_fits
from gele_ray.report.table import (
    Column,
    Entry,
    Table,
    block_starts,
    in_points,
    interval_text,
    number_columns,
    percent,
    points,
    signed,
)
from gele_ray.report.verdict_notes import chance_notes
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding
from gele_ray.results.frames import recommendation_frame
from gele_ray.results.recommendation import Recommendation
from gele_ray.results.stored import StudyResults
from gele_ray.stats.contrast import ALPHA
from gele_ray.stats.metrics import metric_of
from gele_ray.store.runs import WEIGHTS, Run

NAMED_UP_TO = 8  # rows in one sentence; the table has them all
QUESTION = "This compares the models as they were trained here, by their gaps in test score."
NOTES = [
    QUESTION,
    "The leader is the best model on validation. A model is ruled out if another beats it on test "
    "by more than luck in the test examples explains (one-sided, at 0.05 divided by the number of "
    "other models).",
    "Within is the largest gap from the leader, either way, that the data still allow.",
    "Speed is from raw text, encoder included, on one CPU thread: for many texts at once, and as "
    "the median latency of one alone. Size is that of an export.",
]
_STANDINGS = {
    "leader": "leader",
    "worse": "ruled out",
    "no verdict": "not tested",
    "too slow": "too slow",
}


def headline(study: Comparisons, dataset: str) -> str:
    results = study.results
    if (found := study.recommendation(dataset)) is None:
        return "No model has a validation score yet."
    if found.leader in found.too_slow and not found.kept:
        return nothing_fits(study, dataset)
    if found.exports:
        return " ".join(_keep_or_replace(study, found, export) for export in found.exports)
    if not found.has_learnt:
        return _nothing_learnt(study, found)
    shown = [
        f"{points(score.mean or 0)} on {split} (95% interval {interval_text(*interval)})"
        for split in results.test_splits(dataset)
        if (score := results.score(dataset, found.leader, split))
        and (interval := study.interval(dataset, found.leader, split))
    ]
    among = " among the models that are fast enough" if found.too_slow else ""
    reason = (
        "was chosen beforehand"
        if results.index.leader == found.leader
        else f"leads on validation{among}"
    )
    leads = f"{reason}. Its {results.metric_title} is {listed(shown)}."
    tested = not _untested(study, found) or any(not f.obstacle for f in found.on().values())
    leader = set_off(found.leader)
    opening = f"Use {leader}, which {leads}" if tested else f"{leader} {leads}"
    return " ".join([opening, *_disagreements(study, found)])


def _keep_or_replace(study: Comparisons, found: Recommendation, export: str) -> str:
    """Says whether to keep an export or to replace it by the leader, and on what evidence."""
    results, leader, finding = study.results, found.leader, found.on()[export]
    old, new = (points(results.mean(found.dataset, model) or 0) for model in (export, leader))
    texts = plural(results.index.datasets[found.dataset].splits["test"].rows, "test text")
    scores = f"On {texts} that neither was trained on, {leader} scores {new} and {export} {old}"
    verdict = finding.verdict
    # Equal answers give an interval without a width, which few texts cannot vouch for.
    if verdict.low is not None and verdict.high is not None and verdict.low < verdict.high:
        low, high = signed(-verdict.high, 1), signed(-verdict.low, 1)
        scores += f" (95% interval of the gain: {low} to {high})"
    if export not in found.kept:
        return f"Replace {export} with {leader}{_why_replace(study, found, export)}. {scores}."
    if found.leader in found.too_slow:
        reason = "no fresh model is fast enough"
    elif not found.has_learnt:
        reason = "no fresh model is shown to beat guessing"
    elif verdict.word == "better":
        reason = f"it is better than {leader}, the best fresh model on validation"
    elif finding.obstacle:
        reason = f"it could not be tested against {leader} ({finding.reason})"
    else:
        reason = f"there is no evidence that {leader}, the best fresh model, is better"
    return f"Keep {export}: {reason}. {scores}."


def _why_replace(study: Comparisons, found: Recommendation, export: str) -> str:
    """Gives the reason where it is not the scores."""
    if export in found.too_slow:
        return (
            f": it takes over {units.milliseconds(study.results.index.max_latency or 0)} for a text"
        )
    if not (lacked := found.lacked[export]):
        return ""
    reason = f": {export} cannot answer {some(lacked)}, which the new rows have"
    has_old_rows = any(
        note.kind == "also_added" for note in study.results.index.datasets[found.dataset].notes
    )
    if has_old_rows:
        return reason
    return (
        f"{reason}. {found.leader} has learnt from those alone, so first compare again with "
        "--also and the earlier rows"
    )


def _nothing_learnt(study: Comparisons, found: Recommendation) -> str:
    """Says why the leader, which does not beat guessing, is not recommended."""
    dataset, leader, chance = found.dataset, found.leader, study.chance[found.dataset]
    others = [model for model in study.results.scored(dataset) if model != leader]
    is_alone = any(chance.has_learnt(model, ALPHA / len(others)) for model in others)
    score = points(study.results.mean(dataset, leader) or 0)
    guess, guessed = f"always answering {some([chance.answer])}", chance.scores["test"]
    if chance.beats_commonest(leader):
        guess, guessed = "answering at random", chance.shuffled_score(leader)
    subject = "The leader does not beat" if is_alone else "No model beats"
    return (
        f"{subject} {guess} by more than luck could. That scores {percent(guessed)} on "
        f"test, and {leader}, which leads on validation, {score}. So no model is recommended."
    )


def with_validation(study: Comparisons, dataset: str) -> list[str]:
    """Gives the leader's scores once it has also trained on validation, if it has."""
    found = study.recommendation(dataset)
    if not (found and found.has_learnt and (refitted := study.refitted(dataset))):
        return []
    scores = listed(f"{percent(score)} on {split}" for split, score in refitted.scores.items())
    sentences = [
        f"Trained once more, with the validation rows too, {found.leader} scores {scores}.",
        "The table leaves that out, so that all its models had the same training rows.",
    ]
    if refitted.unchanged:
        sentences.insert(1, f"That is without training {listed(refitted.unchanged)} again.")
    return sentences


def _untested(study: Comparisons, found: Recommendation) -> list[Finding]:
    """The comparisons without a verdict, except for rows that failed and so are no rivals."""
    has_failed = study.chance[found.dataset].has_failed
    return [f for f in found.with_word("no verdict") if not has_failed(f.question.subject)]


def _disagreements(study: Comparisons, found: Recommendation) -> list[str]:
    """Names the rows that are better on test. To choose by test would make its scores too high."""
    rivals, unvalidated, sentences = [], [], []
    for finding in found.with_word("better"):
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
            f"Test favours {_with_gaps(unvalidated)}, but a model needs answers on validation to "
            "be chosen."
        )
    return sentences


def against_the_leader(study: Comparisons, dataset: str) -> list[str]:
    """Says which rows could be the best, which are ruled out, and which are cheap."""
    found = study.recommendation(dataset)
    if found is None or not found.has_learnt or found.leader in found.too_slow:
        return []
    sentences = [QUESTION] if found.findings else []
    for split in study.results.test_splits(dataset):
        ahead = [f for f in found.on(split).values() if f.verdict.word == "better"]
        if ahead := found.with_word("better") if split == IN_DOMAIN else ahead:
            sentences.append(f"Ahead of {set_off(found.leader)} on {split}: {_with_gaps(ahead)}.")
    if unclear := found.with_word("no evidence"):
        gaps = (
            f"{set_off(f.question.subject)} ({_gap(f)}; true gap likely under "
            f"{100 * (f.verdict.largest_gap or 0):.1f})"
            for f in unclear
        )
        sentences.append(f"Could also be the best: {_few(list(gaps))}.")
    if worse := found.with_word("worse"):
        sentences.append(f"Ruled out as the best: {_with_gaps(worse)}.")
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
    left = "models" if found.timed == found.choices else "timed models"
    sentences = [f"Of the {left} that could be the best, {smallest} is the smallest ({size})."]
    if fastest := found.fastest:
        speed = _speed(found, fastest[0])
        if len(fastest) == 1:
            sentences.append(f"{fastest[0]} is the fastest, at {speed}.")
        else:
            alike = [model for model in found.timed if model in fastest]
            sentences.append(f"{_few(alike)} are about equally fast, at up to {speed}.")
    return sentences


def _speed(found: Recommendation, model: str) -> str:
    speed = found.speeds[model]
    alone = f" (a single text in {units.milliseconds(speed.latency)})" if speed.latency else ""
    return f"{_rate(speed.texts_per_second)} texts a second on one core{alone}"


def _possible_losses(found: Recommendation) -> list[str]:
    """Says how much a cheap row may lose, as a weak test can leave a large gap unproven."""
    cheap = [found.smallest, *([] if found.leader in found.fastest else found.fastest)]
    return [
        f"Taking {model} instead of {found.leader} may cost up to {100 * gap:.1f} points."
        for finding in found.with_word("no evidence")
        if (model := finding.question.subject) in cheap and (gap := finding.verdict.largest_gap)
    ]


def _with_gaps(findings: list[Finding]) -> str:
    return _few([f"{set_off(f.question.subject)} ({_gap(f)})" for f in findings])


def _gap(finding: Finding) -> str | None:
    return signed(finding.verdict.difference or 0, 1)


def _few(names: list[str]) -> str:
    return listed(names, most=NAMED_UP_TO)


def _rate(per_second: float) -> str:
    return f"{float(f'{per_second:.2g}'):,g}"


def standing(word: str, action: str | None) -> str:
    """Returns a row's standing, from its `Recommendation.word` and `Recommendation.action`."""
    return action or _STANDINGS.get(word, "could be the best")


def recommendation_table(study: Comparisons) -> Table | None:
    frame, results = recommendation_frame(study), study.results
    rows: list[list[Entry]] = []
    for entry in frame.iter_rows(named=True):
        word = standing(entry["verdict"], entry["action"])
        rows.append(
            [
                results.title(entry["dataset"]),
                entry["model"],
                percent(entry["validation"]),
                percent(entry[IN_DOMAIN]),
                None if entry["low"] is None else interval_text(entry["low"], entry["high"]),
                signed(entry["difference"]) or "",
                f"{100 * entry['largest_gap']:.1f}" if entry["verdict"] == "no evidence" else "",
                entry["texts_per_second"] and _rate(entry["texts_per_second"]),
                entry["latency_ms"] and units.milliseconds(entry["latency_ms"] / 1000),
                entry["bytes"] and units.size(entry["bytes"]),
                f"{word} by {entry['ruled_out_by']}" if word == "ruled out" else word,
            ]
        )
    columns = [
        *map(Column, ("Dataset", "Model")),
        *number_columns("Validation", "Test", "95% interval", "Difference", "Within"),
        *number_columns("Texts a second", "One text", "Size"),
        Column("Standing", verdicts=True),
    ]
    caption = f"Every model against the leader: {results.metric_heading}, speed and size."
    blocks = block_starts(frame["dataset"].to_list())
    table = Table(caption, columns, rows, [*NOTES, *chance_notes(study)], blocks)
    return table.without("Dataset", when=len(results.datasets) == 1) if rows else None


def export_command(
    study: Comparisons, dataset: str, folder: str, is_taken: Callable[[str], bool]
) -> str | None:
    """Returns the command that exports the recommended row, to a name that is not taken. It trains
    the row on all labelled rows first, where that can be done."""
    results, model = study.results, _recommended(study, dataset)
    if model is None or _export_obstacle(results, dataset, model):
        return None
    if isinstance(study.promise(dataset), InputError):
        return None
    members = _members(results, dataset, _with_weights(results, dataset, model))
    rows = [results.index.models[name] for name in (model, *filter(None, members))]
    about = results.index.datasets[dataset]
    can_refit = not (any(row.adapt for row in rows) or why_not_all_rows(about, about.corpus))
    can_refit &= not metric_of(results.index.metric).promises
    names = (f"model{number if number > 1 else ''}" for number in count(1))
    words = [
        *("gele-ray", "export", f"./{folder}" if folder.startswith("-") else folder),
        f"--study={results.name}",
        *([f"--dataset={dataset}"] if len(results.datasets) > 1 else []),
        f"--model={model}",
        "--refit" if can_refit else "--no-refit",
        *(["--trust-code"] if any(row.code for row in rows) else []),
        f"--to={next(name for name in names if not is_taken(name))}",
    ]
    return shlex.join(words)


def why_no_export(study: Comparisons, dataset: str) -> list[str]:
    model = _recommended(study, dataset)
    obstacle = model and _export_obstacle(study.results, dataset, model)
    return [f"{set_off(model)} cannot be exported. {obstacle}"] if model and obstacle else []


def _recommended(study: Comparisons, dataset: str) -> str | None:
    """The recommended row, if it was made here."""
    found = study.recommendation(dataset)
    is_imported = found and found.recommended in study.results.of_kind("imported")
    return found.recommended if found and not is_imported else None


def _export_obstacle(results: StudyResults, dataset: str, model: str) -> str | None:
    if kept := _with_weights(results, dataset, model):
        is_stale = None in _members(results, dataset, kept)
        return f"A member has been trained anew since. Sweep {model} again." if is_stale else None
    cell = results.cells_by_place[dataset, model][0]
    for name in (model, *(name for name, share in cell.members.items() if share != 0)):
        for details in map(json.loads, results.finals(dataset, name)["details"]):
            if "weights_error" in details:  # may quote a text or a path, and the page is shared
                unsaid = f"The weights of {name} could not be saved; its runs' `details` say why."
                return str(details.get("shown_weights_error", unsaid))
    return "No run kept its weights. Sweep into a new results folder without --keep-weights none."


def _with_weights(results: StudyResults, dataset: str, model: str) -> list[Run]:
    paths = results.finals(dataset, model)["path"].unique(maintain_order=True)
    return [run for run in map(results.attempt, paths) if WEIGHTS in run.files]


def _members(results: StudyResults, dataset: str, runs: list[Run]) -> list[str | None]:
    """Names the rows that these runs combine. A run that has left the study has None."""
    rows = dict(results.runs.filter(dataset=dataset, status="done")["run_id", "model"].rows())
    return [rows.get(member) for run in runs for member in run.details.get("members", ())]

"""Says what guessing scores, and which rows did no better."""

from gele_ray.common.units import listed, some
from gele_ray.report.formats.table import points
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.recommendation import Recommendation
from gele_ray.stats.contrast import ALPHA

COMMONEST_ROW = "(commonest class)"


def chance_notes(study: Comparisons, datasets: list[str] | None = None) -> list[str]:
    """The notes of a table that has no row for the commonest class."""
    notes = []
    for dataset in study.results.datasets if datasets is None else datasets:
        if scores := _chance_scores(study, dataset):
            answer, title = _answer(study, dataset), study.results.title(dataset)
            where = f" of {title}" if len(study.results.datasets) > 1 else ""
            notes.append(f"Always answering the commonest class{where}, {answer}, scores {scores}.")
    return notes + failure_notes(study, datasets)


def commonest_row_note(study: Comparisons) -> str:
    results = study.results
    answers = [_answer(study, dataset) for dataset in results.datasets]
    if len(answers) > 1:
        return f"{COMMONEST_ROW} always answers the commonest class of each train split."
    return f"{COMMONEST_ROW} always answers {answers[0]}, the commonest in train."


def failure_notes(study: Comparisons, datasets: list[str] | None = None) -> list[str]:
    results, notes = study.results, []
    for dataset in results.datasets if datasets is None else datasets:
        notes += failures(study, dataset, results.where(dataset))
    return notes


def failures(study: Comparisons, dataset: str, where: str = "") -> list[str]:
    """Names the rows that give every text the same answer, in all of their runs or in some."""
    if dataset not in study.chance:
        return []
    chance, models = study.chance[dataset], study.results.scored(dataset)
    sentences = []
    if failed := [model for model in models if chance.has_failed(model)]:
        rule = "A row that answers one class gets no verdict."
        sentences.append(f"{listed(failed)} failed to learn{where}. {rule}")
    for model in models:
        runs, of = chance.one_answer(model)
        if 0 < runs < of:
            sentences.append(f"{model} answers one class in {runs} of its {of} runs{where}.")
    return sentences


def nothing_learnt(study: Comparisons, found: Recommendation) -> str:
    """Says why the leader, which does not beat guessing, is not recommended."""
    dataset, leader, chance = found.dataset, found.leader, study.chance[found.dataset]
    others = [model for model in study.results.scored(dataset) if model != leader]
    is_alone = any(chance.has_learnt(model, ALPHA / len(others)) for model in others)
    score = study.results.score(dataset, leader)
    guess = f"always answering {_answer(study, dataset)}"
    guessed = chance.scores["test"]
    if chance.beats_commonest(leader):
        guess, guessed = "answering at random", chance.shuffled_score(leader)
    subject = "The leader does not beat" if is_alone else "No model beats"
    return (
        f"{subject} {guess} by more than luck could. That scores {points(100 * guessed)} on "
        f"test, and {leader}, which leads on validation, {points((score and score.mean) or 0)}. "
        "So no model is recommended."
    )


def _answer(study: Comparisons, dataset: str) -> str:
    return some([study.chance[dataset].answer])


def _chance_scores(study: Comparisons, dataset: str) -> str:
    scores = study.chance[dataset].scores if dataset in study.chance else {}
    splits = [split for split in scores if split != "validation"]
    return listed([f"{points(100 * scores[split])} on {split}" for split in splits])

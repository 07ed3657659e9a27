"""The notes that say how to read a study's verdicts: what they cover, what a table's marks mean,
what guessing scores, and which rows did no better."""

from gele_ray.common.units import listed, some
from gele_ray.report.table import MARKS, percent
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Unequal
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import by_search, searched_once
from gele_ray.stats.evidence import FOLD_INFLATION
from gele_ray.stats.metrics import metric_of

QUESTION = "A verdict says whether the gap would hold if the models were tuned and trained anew."
AS_TUNED = (
    "A model that was tuned only once may have been lucky in that search, so it can only be "
    '"ahead" or "behind as tuned here".'
)
COPIES = "In an interval, a text and its copies count as one example."


def coverage_notes(study: Comparisons) -> list[str]:
    """Says what the study's verdicts cover."""
    results = study.results
    places = [(dataset, model) for dataset in results.datasets for model in results.scored(dataset)]
    notes = [QUESTION]
    if study.baseline:
        notes.append(
            f"{study.baseline} was made the baseline afterwards, so the correction is for every "
            "pair of models."
        )
    if any(searched_once(results, *place) for place in places):
        notes.append(AS_TUNED)
    elif any(by_search(results, *place) for place in places):
        notes.append("A verdict allows for luck in the search too, under this tuning budget.")
    copies = []
    for dataset in results.datasets:
        where = results.where(dataset)
        splits = results.index.datasets[dataset].splits
        if grouped := [name for name in results.test_splits(dataset) if splits[name].grouping]:
            notes.append(
                f"Intervals{where} are over groups, not single examples, on {', '.join(grouped)}."
            )
        for split in results.test_splits(dataset):
            distinct, rows = study.distinct_texts(dataset, split)
            if distinct < rows:
                held = f"{distinct:,} distinct texts"
                copies.append(f"The {rows:,} rows of {split}{where} hold {held}.")
    if copies:
        notes.append(" ".join([*copies, COPIES]))
    if any(map(results.folds, results.datasets)):
        notes.append(
            "The folds share training rows, so the tests allow for more luck "
            f"({FOLD_INFLATION:g} times the test examples' variance)."
        )
    return notes


def marking_rule(study: Comparisons) -> list[str]:
    """Returns the notes that explain the marks of `Comparisons.marked`."""
    if not study.results.scored_datasets:
        return []
    if all(finding.verdict.p is None for finding in study.verdicts):
        if any(finding.obstacle is Unequal.MORE_ROWS for finding in study.verdicts):
            return ["No difference was tested."]
        needs = "two models that have learnt, with three seeds each"
        return [f"No difference was tested: that takes {needs}."]
    first = dict(reversed(study.pairs))
    against = {first[model] for model in study.results.models if model in first}
    named = "; ".join(f"{m} against {first[m]}" for m in study.results.models if m in first)
    whom = against.pop() if len(against) == 1 else f"its baseline ({named})"
    return [
        f"{MARKS['better']} is better and {MARKS['worse']} worse than {whom}, by more than luck in "
        "seeds and test examples explains (p < 0.05 after Holm's correction).",
        *coverage_notes(study),
    ]


def guess_word(results: StudyResults) -> str:
    """Says which class is the best guess without the texts."""
    return "safest" if metric_of(results.metric).amounts else "commonest"


def chance_notes(study: Comparisons, datasets: list[str] | None = None) -> list[str]:
    """The notes of a table that has no row for the commonest class."""
    results, guesses, failed = study.results, [], []
    for dataset in results.datasets if datasets is None else datasets:
        if (chance := study.chance.get(dataset)) is None:
            continue
        splits = [split for split in chance.scores if split != "validation"]
        if scores := listed(f"{percent(chance.scores[split])} on {split}" for split in splits):
            where = f" of {results.title(dataset)}" if len(results.datasets) > 1 else ""
            guess = f"the {guess_word(study.results)} class{where}, {some([chance.answer])}"
            guesses.append(f"Always answering {guess}, scores {scores}.")
        failed += failures(study, dataset, results.where(dataset))
    return guesses + failed


def failures(study: Comparisons, dataset: str, where: str = "") -> list[str]:
    """Names the rows that give every text the same answer, in all of their runs or in some."""
    chance, models = study.chance[dataset], study.results.scored(dataset)
    sentences = []
    if failed := [model for model in models if chance.has_failed(model)]:
        rule = "A model that answers one class gets no verdict."
        sentences.append(f"{listed(failed)} failed to learn{where}. {rule}")
    for model in models:
        runs, of = chance.one_answer(model)
        if 0 < runs < of:
            sentences.append(f"{model} answers one class in {runs} of its {of} runs{where}.")
    return sentences

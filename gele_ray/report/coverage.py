"""The notes that say what a study's verdicts cover."""

from gele_ray.results.clusters import FIRST_COPY
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.search_luck import by_search, searched_once
from gele_ray.stats.evidence import FOLD_INFLATION

QUESTION = "A verdict is about the method, tuned and trained anew, and not about one trained model."
AS_TUNED = (
    "Where a row had one search, luck in that search is not in the interval, and a difference is "
    'only "ahead" or "behind as tuned here".'
)
COPIES = "In an interval, a text and its copies count as one example."


def coverage_notes(study: Comparisons) -> list[str]:
    results = study.results
    places = [(dataset, model) for dataset in results.datasets for model in results.scored(dataset)]
    notes = [QUESTION]
    if study.baseline:
        notes.append(
            f"{study.baseline} was made the baseline afterwards, so the correction is for every "
            "pair of rows."
        )
    if any(searched_once(results, *place) for place in places):
        notes.append(AS_TUNED)
    elif any(by_search(results, *place) for place in places):
        notes.append("Its interval covers luck in the search too, under this tuning budget.")
    copies = []
    for dataset in results.datasets:
        where = results.where(dataset)
        splits = results.index.datasets[dataset].splits
        if grouped := [name for name in results.test_splits(dataset) if splits[name].grouping]:
            notes.append(
                f"Intervals{where} are over groups, not single examples, on {', '.join(grouped)}."
            )
        for split in results.test_splits(dataset):
            texts = study.examples(dataset).filter(split=split).select(FIRST_COPY).to_series()
            if (distinct := texts.n_unique()) < len(texts):
                copies.append(
                    f"The {len(texts):,} rows of {split}{where} hold {distinct:,} distinct texts."
                )
    if copies:
        notes.append(" ".join([*copies, COPIES]))
    if any(map(results.folds, results.datasets)):
        notes.append(
            f"The folds share training rows, so the test examples' variance counts "
            f"{FOLD_INFLATION:g} times."
        )
    return notes

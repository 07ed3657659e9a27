"""The scores that an export states, with their intervals."""

from dataclasses import replace
from typing import Any

from gele_ray.results.clusters import with_clusters
from gele_ray.results.stored import StudyResults
from gele_ray.stats.chance import mean_score
from gele_ray.stats.intervals import score_interval


def stated_scores(results: StudyResults, dataset: str, model: str, seed: int) -> dict[str, Any]:
    """Returns one seed's `scores` by split, over all folds, and `intervals` on the test splits."""
    scores, intervals, examples = {}, {}, results.examples(dataset)
    splits = ["validation", *results.test_splits(dataset)]
    for split, (runs, numbers) in results.pooled(dataset, model, splits).items():
        kept = runs.replicates == seed
        class_scores = None if runs.scores is None else runs.scores[kept]
        runs = replace(runs, predicted=runs.predicted[kept], scores=class_scores).as_trained()
        scores[split] = mean_score(results.metric, runs)
        if split != "validation":
            runs = with_clusters(runs, numbers, examples.filter(split=split))
            intervals[split] = score_interval(results.metric, runs)
    return {"scores": scores, "intervals": intervals}

"""How the rows of a study compare over all of its datasets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import Floats
from gele_ray.stats.ranks import LEAST_DATASETS, Ranking, mean_with_interval

SCHEMA = {
    **dict.fromkeys(("model", "baseline"), pl.String),
    **dict.fromkeys(("mean_rank", "difference", "low", "high"), pl.Float64),
    **dict.fromkeys(("wins", "datasets"), pl.Int64),
    **dict.fromkeys(("p", "critical_difference"), pl.Float64),
}


@dataclass(frozen=True)
class AcrossDatasets:
    models: list[str]  # those that have a test score on every dataset, the best mean rank first
    scores: Floats  # (datasets, models)
    ranking: Ranking

    @classmethod
    def of(cls, results: StudyResults) -> "AcrossDatasets | None":
        """None where the datasets are too few for a claim, or there is nothing to rank."""
        if len(datasets := scored_datasets(results)) < LEAST_DATASETS:
            return None
        means, unequal = {}, with_more_rows(results)
        for model in (model for model in results.models if model not in unequal):
            scores = [results.score(dataset, model) for dataset in datasets]
            found = [score.mean / 100 for score in scores if score and score.mean is not None]
            if len(found) == len(datasets):
                means[model] = found
        if len(means) < 2:
            return None
        ranks = Ranking.of(np.array(list(means.values())).T).mean_ranks
        models = [list(means)[place] for place in np.argsort(ranks, kind="stable")]
        ordered = np.array([means[model] for model in models]).T
        return cls(models, ordered, Ranking.of(ordered))


def scored_datasets(results: StudyResults) -> list[str]:
    return [dataset for dataset in results.datasets if results.scored(dataset)]


def with_more_rows(results: StudyResults) -> list[str]:
    """The rows that are not ranked, as they trained on more rows than others on some dataset."""
    found = (results.with_more_rows(dataset, results.models) for dataset in results.datasets)
    return list(dict.fromkeys(model for models in found for model in models))


def ranks_frame(results: StudyResults) -> pl.DataFrame:
    """Returns each row's mean rank, and its mean difference from its first baseline."""
    if (found := AcrossDatasets.of(results)) is None:
        return pl.DataFrame(schema=SCHEMA)
    rows, baselines = [], dict(reversed(results.index.comparisons))
    for place, model in enumerate(found.models):
        row: dict[str, Any] = {**vars(found.ranking), "model": model, "datasets": len(found.scores)}
        if (baseline := baselines.get(model)) in found.models:
            gaps = found.scores[:, place] - found.scores[:, found.models.index(baseline)]
            row |= zip(("difference", "low", "high"), mean_with_interval(gaps), strict=True)
            row |= {"baseline": baseline, "wins": int((gaps > 0).sum())}
        rows.append({**row, "mean_rank": row.pop("mean_ranks")[place]})
    return pl.DataFrame([{name: row.get(name) for name in SCHEMA} for row in rows], SCHEMA)

"""A study's recommendation, ranks and searches as polars frames, with scores from 0 to 1."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN
from gele_ray.results.recommendation import Recommendation
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import row_searches
from gele_ray.stats.ranks import mean_with_interval

_RECOMMENDATION = {
    **dict.fromkeys(("dataset", "model", "verdict", "ruled_out_by"), pl.String),
    **dict.fromkeys(("validation", "test", "low", "high", "test_refitted"), pl.Float64),
    **dict.fromkeys(("difference", "p_holm", "largest_gap"), pl.Float64),
    **dict.fromkeys(("within_margin", "action"), pl.String),
    **dict.fromkeys(("texts_per_second", "latency_ms"), pl.Float64),
    "bytes": pl.Int64,
    **dict.fromkeys(("leader", "recommended", "contender", "fastest", "smallest"), pl.Boolean),
}
_RANKS = {
    **dict.fromkeys(("model", "baseline"), pl.String),
    **dict.fromkeys(("mean_rank", "difference", "low", "high"), pl.Float64),
    **dict.fromkeys(("wins", "datasets"), pl.Int64),
    **dict.fromkeys(("p", "critical_difference"), pl.Float64),
}
_IMPORTANCE = {
    **dict.fromkeys(("dataset", "model", "setting"), pl.String),
    "importance": pl.Float64,
    "stands_out": pl.Boolean,
}
_TRIALS = "dataset model fold search trial status validation_score best_epoch seconds"


def recommendation_frame(study: Comparisons) -> pl.DataFrame:
    """Returns a row for each model, the leader first. Differences are from the leader, on test."""
    found = filter(None, map(study.recommendation, study.results.datasets))
    return pl.DataFrame([row for one in found for row in _standings(study, one)], _RECOMMENDATION)


def _standings(study: Comparisons, found: Recommendation) -> Iterator[dict[str, Any]]:
    dataset, others = found.dataset, found.on()
    contenders, fastest, smallest = found.contenders, found.fastest, found.smallest
    for model in (found.leader, *others):
        row: dict[str, Any] = dict(vars(others[model].verdict)) if model in others else {}
        row |= vars(found.speeds[model]) if model in found.speeds else {}
        row["latency_ms"] = row.get("latency") and 1000 * row["latency"]
        for split in ("validation", IN_DOMAIN):
            if (mean := study.results.mean(dataset, model, split)) is not None:
                row[split] = mean / 100
        row["low"], row["high"] = study.interval(dataset, model, IN_DOMAIN) or (None, None)
        if model == found.leader and (refitted := study.refitted(dataset)):
            row["test_refitted"] = refitted.scores[IN_DOMAIN]
        yield row | {
            "dataset": dataset,
            "model": model,
            "verdict": found.word(model),
            "ruled_out_by": next(iter(found.beaten_by.get(model, ())), None),
            "leader": model == found.leader,
            "recommended": model == found.recommended,
            "action": found.action(model),
            "contender": model in contenders,
            "fastest": fastest == [model],
            "smallest": model == smallest,
        }


def ranks_frame(study: Comparisons) -> pl.DataFrame:
    """Returns each row's mean rank, and its mean difference from its first baseline."""
    if (found := study.across_datasets) is None:
        return pl.DataFrame(schema=_RANKS)
    rows, baselines = [], dict(reversed(study.results.index.comparisons))
    for place, model in enumerate(found.models):
        row: dict[str, Any] = {**vars(found.ranking), "model": model, "datasets": len(found.scores)}
        if (baseline := baselines.get(model)) in found.models:
            gaps = found.scores[:, place] - found.scores[:, found.models.index(baseline)]
            row |= zip(("difference", "low", "high"), mean_with_interval(gaps), strict=True)
            row |= {"baseline": baseline, "wins": int((gaps > 0).sum())}
        rows.append({**row, "mean_rank": row.pop("mean_ranks")[place]})
    return pl.DataFrame([{name: row.get(name) for name in _RANKS} for row in rows], _RANKS)


def trials_frame(results: StudyResults, model: str | None) -> pl.DataFrame:
    """Returns every trial, with a column for each searched setting."""
    trials = results.runs.filter(stage="search")
    trials = trials.filter(model=model) if model else trials
    frame, params = trials.select(_TRIALS.split()), list(map(json.loads, trials["params"]))
    for name in dict.fromkeys(name for trial in params for name in trial):
        values = [trial.get(name) for trial in params]
        kinds = {type(value) for value in values if value is not None}
        if kinds == {int, float}:
            values = [value if value is None else float(value) for value in values]
        elif len(kinds) > 1 or kinds & {list, dict}:
            values = [value if value is None else json.dumps(value) for value in values]
        frame = frame.with_columns(pl.Series(f"{name}_setting" if name in frame else name, values))
    return frame


def importance_frame(results: StudyResults) -> pl.DataFrame:
    rows = [
        (search.dataset, search.model, setting, share, setting == found.standing_out)
        for search in row_searches(results)
        if (found := search.importance)
        for setting, share in found.shares.items()
    ]
    return pl.DataFrame(rows, _IMPORTANCE, orient="row")

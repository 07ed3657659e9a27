"""Which settings of a search mattered, by Optuna's PED-ANOVA."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from gele_ray.models.spaces import Range, Space
from gele_ray.search.suggestions import new_study, scored_trial
from gele_ray.stats.contrast import ALPHA
from gele_ray.stats.tuning import p_of_no_effect
from gele_ray.store.index import Params

LEAST_TRIALS, LEAST_TRIALS_PER_SETTING = 12, 5
TOP_SHARE = 0.5  # of the trials, which it compares with all; Optuna's tenth would be one or two


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]  # they add up to 1, the largest first
    standing_out: str | None  # the first, if a test of the scores picks it too


def trials_needed(space: Space) -> int:
    return max(LEAST_TRIALS, LEAST_TRIALS_PER_SETTING * len(space))


def importance(
    space: Space, params: Sequence[Params], scores: Sequence[float]
) -> Importance | None:
    """None where there is one setting, too few trials to tell, or no difference between them."""
    if len(space) < 2 or len(scores) < trials_needed(space) or len(set(scores)) < 2:
        return None
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    study = new_study()
    study.add_trials([scored_trial(space, *trial) for trial in zip(params, scores, strict=True)])
    with warnings.catch_warnings(action="ignore"):  # that the evaluator is experimental
        evaluator = PedAnovaImportanceEvaluator(target_quantile=_top_share(scores))
        shares = get_param_importances(study, evaluator=evaluator)
    # The shares name a winner even where no setting matters.
    p = {
        name: p_of_no_effect([trial[name] for trial in params], scores, isinstance(kind, Range))
        for name, kind in space.items()
    }
    first = next(iter(shares))
    stands_out = p[first] == min(p.values()) and p[first] < ALPHA / len(space)
    return Importance({name: float(s) for name, s in shares.items()}, first if stands_out else None)


def _top_share(scores: Sequence[float]) -> float:
    """The share nearest to `TOP_SHARE` that parts no tie. Optuna adds all that tie with the last
    of the top trials, and so would take every trial for a top one where the worse half tie."""
    ranked = sorted(scores, reverse=True)
    counts = [count for count in range(1, len(ranked)) if ranked[count - 1] > ranked[count]]
    top = min(counts, key=lambda count: (abs(count - TOP_SHARE * len(ranked)), -count))
    return (top - 0.5) / len(ranked)  # which Optuna rounds up

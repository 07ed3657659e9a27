"""How often real TPE searches name the one setting of three that matters."""

import numpy as np

from gele_ray.models.spaces import Range
from gele_ray.search.importance import importance
from gele_ray.search.suggestions import Suggestions

SPACE = dict.fromkeys("xyz", Range(0, 1, False, None, False))


def named(trials, strength, studies):
    """Returns the shares of the searches that name the right setting, and a wrong one.

    Across its range the setting moves the score by 25 to 81% of `strength`; noise is 0.5 points.
    """
    rng, outcomes = np.random.default_rng(0), []
    for seed in range(studies):
        matters, best = rng.choice(list(SPACE)), rng.uniform(0.1, 0.9)
        search = Suggestions(SPACE, dict.fromkeys(SPACE, 0.5), trials, 2, str, [], seed)
        params, scores = [], []
        while batch := search.ask():
            for trial in batch:
                params.append(trial)
                scores.append(0.9 - strength * (trial[matters] - best) ** 2 + rng.normal(0, 0.005))
                search.tell(trial, scores[-1])
        found = importance(SPACE, params, scores).standing_out
        outcomes.append((found == matters, found not in (matters, None)))
    return np.mean(outcomes, axis=0)


def check(studies):
    right, wrong = named(20, 0.3, studies // 4)
    invented = sum(named(20, 0, studies // 4))
    print(f"importance: right {right:.1%}, wrong {wrong:.1%}; where none matters, {invented:.1%}.")
    return right < 0.9

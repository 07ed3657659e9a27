"""What can be scored without reading the texts, and whether a model does better than that."""

from dataclasses import replace

import numpy as np

from gele_ray.stats.contrast import Contrast
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.stats.metrics import Numbers, needs_scores

SHUFFLES = 8
STRAY_SHARE = 0.02  # of the examples of other classes: so few other answers still make one class


def always(answer: str, like: Predictions) -> Predictions:
    """Returns the predictions of giving this class, or this label alone, to the same examples."""
    number, examples = list(like.classes).index(answer), len(like.labels)
    marks = np.broadcast_to(np.arange(len(like.classes)) == number, (examples, len(like.classes)))
    predicted = marks if like.labels.ndim == 2 else np.full(examples, number)
    scores = None if like.scores is None else marks[None].astype(np.float32)
    return replace(like, predicted=predicted[None], scores=scores).as_trained()


def shuffled(model: Predictions) -> Predictions:
    """Returns the model's own answers, dealt out to the examples at random.

    By macro-F1 such guesses beat any one class, so a model must beat both.
    """
    rng, runs = np.random.default_rng(0), np.arange(SHUFFLES) % len(model.predicted)
    orders = np.array([rng.permutation(len(model.labels)) for _ in runs])
    scores = None if model.scores is None else model.scores[runs[:, None], orders]
    predicted = model.predicted[runs[:, None], orders]
    return replace(model, predicted=predicted, scores=scores).as_trained()


def mean_score(metric: str, model: Predictions) -> float:
    return float(model.linearised(metric)[0].mean())


def beats(metric: str, model: Predictions, guess: Predictions, alpha: float) -> bool:
    """Whether these trained models score above the guess by more than the test examples' luck."""
    ungrouped = _contrast(metric, replace(model, groups=None), replace(guess, groups=None))
    if ungrouped.estimate <= 0 or ungrouped.p() >= alpha:
        return False
    # A guess is right on whole groups, so the sign test's bound could fail even a perfect model.
    grouped = replace(_contrast(metric, model, guess), disputed=ungrouped.disputed)
    return not grouped.testable or grouped.p() / 2 < alpha


def _contrast(metric: str, model: Predictions, guess: Predictions) -> Contrast:
    sides = [(1.0, of_metric(metric, model.as_trained())), (-1.0, of_metric(metric, guess))]
    return Contrast.of(sides)


def one_answer_runs(metric: str, model: Predictions) -> int:
    """Counts the runs that give all texts, or all but a stray few, the same answer."""
    differing = _beside_the_commonest(model.labels)
    if not differing:  # then one answer is right
        return 0
    if needs_scores(metric) and model.scores is not None:  # a ranking needs no second answer
        return sum(not np.ptp(scores, axis=0).any() for scores in model.scores)
    return sum(_beside_the_commonest(run) <= STRAY_SHARE * differing for run in model.predicted)


def _beside_the_commonest(answers: Numbers) -> int:
    """Counts the answers that are not the commonest one."""
    rows = np.packbits(answers, axis=1) if answers.ndim == 2 else answers
    return len(answers) - int(np.unique(rows, axis=0, return_counts=True)[1].max())

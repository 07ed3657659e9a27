"""What can be scored without reading the texts, and whether a model's runs do better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gele_ray.stats.contrast import Contrast
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.stats.metrics import AnyMetric, Numbers, class_rows, metric_of

SHUFFLES = 8
SHUFFLES_FOR_A_FUNCTION = 2  # as each can take a thousand calls
STRAY_SHARE = 0.02  # of the examples of other classes: so few other answers still make one class
RUN_COUNTS = (10, 20, 30)  # to which confirmation may raise a row's runs
LEARNT_SHARE = 0.5  # of the best run's lead over the commonest class; a run with less has failed


def always(answer: str, like: Predictions) -> Predictions:
    """Returns the predictions of giving this class, or this label alone, to the same examples."""
    number, examples = list(like.classes).index(answer), len(like.labels)
    marks = np.broadcast_to(np.arange(len(like.classes)) == number, (examples, len(like.classes)))
    predicted = marks if like.labels.ndim == 2 else np.full(examples, number)
    scores = None if like.scores is None else marks[None].astype(np.float32)
    return replace(like, predicted=predicted[None], scores=scores).as_trained()


def shuffled(model: Predictions, shuffles: int = SHUFFLES) -> Predictions:
    """Returns the model's own answers, dealt out to the examples at random.

    By macro-F1 such guesses beat any one class, so a model must beat both.
    """
    rng, runs = np.random.default_rng(0), np.arange(shuffles) % len(model.predicted)
    orders = np.array([rng.permutation(len(model.labels)) for _ in runs])
    scores = None if model.scores is None else model.scores[runs[:, None], orders]
    predicted = model.predicted[runs[:, None], orders]
    return replace(model, predicted=predicted, scores=scores).as_trained()


def mean_score(metric: AnyMetric, model: Predictions) -> float:
    return float(model.replicate_scores(metric).mean())


def beats(metric: AnyMetric, model: Predictions, guess: Predictions, alpha: float) -> bool:
    """Whether these trained models score above the guess by more than the test examples' luck."""
    ungrouped = _contrast(metric, replace(model, groups=None), replace(guess, groups=None))
    if ungrouped.estimate <= 0 or ungrouped.p() >= alpha:
        return False
    # A guess is right on whole groups, so the sign test's bound could fail even a perfect model.
    grouped = replace(_contrast(metric, model, guess), disputed=ungrouped.disputed)
    return not grouped.testable or grouped.p() / 2 < alpha


def _contrast(metric: AnyMetric, model: Predictions, guess: Predictions) -> Contrast:
    sides = [(1.0, of_metric(metric, model.as_trained())), (-1.0, of_metric(metric, guess))]
    return Contrast.of(sides)


def one_answer_runs(metric: AnyMetric, model: Predictions) -> int:
    """Counts the runs that give all texts, or all but a stray few, the same answer."""
    differing = _beside_the_commonest(model.labels)
    if not differing:  # then one answer is right
        return 0
    if (
        metric_of(metric).needs_scores and model.scores is not None
    ):  # a ranking needs no second answer
        return sum(not np.ptp(scores, axis=0).any() for scores in model.scores)
    return sum(_beside_the_commonest(run) <= STRAY_SHARE * differing for run in model.predicted)


def _beside_the_commonest(answers: Numbers) -> int:
    """Counts the answers that are not the commonest one."""
    rows = np.packbits(answers, axis=1) if answers.ndim == 2 else answers
    return len(answers) - int(np.unique(rows, axis=0, return_counts=True)[1].max())


@dataclass(frozen=True)
class Unstable:
    """The runs of a model that may fail to learn."""

    runs: int
    failed: int
    lead: float  # over the commonest class, of the runs that learnt
    lost: float  # from its mean score, by those that did not

    @classmethod
    def of(cls, metric: AnyMetric, model: Predictions) -> "Unstable | None":
        """None for a model that shows no failure, and whose family is not known for them."""
        if model.deterministic:
            return None
        commonest = model.classes[int(class_rows(model.labels, len(model.classes)).argmax())]
        guessed = mean_score(metric, always(commonest, model))
        leads = replace(model, replicates=None).replicate_scores(metric) - guessed
        learnt = leads[leads >= LEARNT_SHARE * leads.max()]
        if leads.max() <= 0 or (len(learnt) == len(leads) and not model.may_fail):
            return None
        lead = float(learnt.mean())
        return cls(len(leads), len(leads) - len(learnt), lead, lead - float(leads.mean()))


@dataclass(frozen=True)
class FailureTest:
    """Tests whether a difference could be nothing but luck in how many seeds failed to learn.

    A failure costs most of a score, so a few seeds that all happen to learn flatter a model, and
    agree closely while they do. The test asks at what rate of failure the two sides would be equal,
    and how likely the failures that were seen are at that rate.
    """

    runs: int
    failed: int
    equal_at: float  # the rate of failure at which there would be no difference

    @classmethod
    def of(cls, estimate: float, terms: Sequence[tuple[float, Unstable]]) -> "FailureTest | None":
        """`terms` are the contrast's unstable models, with their weights. There is no test where
        both sides have some, as their luck is alike, nor where no rate would make them equal."""
        if len({weight > 0 for weight, _ in terms}) != 1:
            return None
        without_failures = estimate + sum(weight * model.lost for weight, model in terms)
        rate = without_failures / sum(weight * model.lead for weight, model in terms)
        runs, failed = sum(m.runs for _, m in terms), sum(m.failed for _, m in terms)
        return cls(runs, failed, rate) if 0 < rate < 1 else None

    def passes(self, alpha: float) -> bool:
        from scipy.stats import binomtest

        # However small the difference, so many runs without a failure are enough.
        if self.runs >= RUN_COUNTS[-1] and not self.failed:
            return True
        return bool(binomtest(self.failed, self.runs, self.equal_at).pvalue < alpha)

    def runs_needed(self, alpha: float) -> int | None:
        """The runs with which it would pass if they failed as often as so far; None if too many."""
        for runs in (count for count in RUN_COUNTS if count > self.runs):
            if replace(self, runs=runs, failed=round(self.failed * runs / self.runs)).passes(alpha):
                return runs
        return None

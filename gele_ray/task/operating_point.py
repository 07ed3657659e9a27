"""Where a model should draw the line: for the least cost, a label's best F1, or a promise."""

import numpy as np

from gele_ray.stats.abstention import RISK, promised_threshold
from gele_ray.stats.metrics import Floats, Metric
from gele_ray.stats.promises import Curve, Marks
from gele_ray.task.calibration import fit_calibration, fitted_part
from gele_ray.task.tasks import Scores, Targets, Task
from gele_ray.task.thresholds import LEAST_POSITIVES

Outcomes = tuple[Floats, Marks]  # each text's evidence for a label, and whether it has that


def least_cost_biases(task: Task, scores: Scores, labels: Targets, metric: Metric) -> Floats:
    """Returns what to add to each logit, so that the answers have the least expected cost.

    That takes probabilities, so the scores are calibrated. The threshold that costs least on
    validation would rest on a few costly misses, and varies far more.
    """
    known, labels = task.known(labels)
    gains = np.log(metric.costs[: task.classes])
    if not len(known):
        return gains
    part = fitted_part(scores[known])
    calibration = fit_calibration(scores[known][part], labels[part])
    return np.asarray(calibration.temperature * (calibration.biases + gains))


def best_threshold(outcomes: Outcomes, metric: Metric) -> float | None:
    """Returns the threshold that suits a metric of one label on these texts, or None if too few
    have the label. For a promise it is the one that would just keep it there."""
    if (positives := outcomes[1].sum()) < LEAST_POSITIVES:
        return None
    curve = Curve.of(*outcomes)
    if metric.promises == "recall":
        place = curve.first_with(metric.promised * positives)
    elif metric.promises == "precision":
        place = curve.last_with(metric.promised)
    else:
        beta = metric.threshold_betas[0] or 1
        place = int(np.argmax(curve.hits / (curve.answered + beta**2 * positives)))
    return float(curve.thresholds[place])


def kept_threshold(held_out: Outcomes, guide: Outcomes, metric: Metric) -> float | None:
    """Returns the threshold that keeps the metric's promise on new texts with 95% confidence, or
    None. It is a binomial bound on the `held_out` texts; `guide` only says where to look."""
    from scipy.stats import binom

    if metric.promises == "recall":
        positives = int(held_out[1].sum())
        misses = binom.ppf(RISK, positives, 1 - metric.promised) - 1 if positives else -1
        curve = Curve.of(*held_out)
        return (
            float(curve.thresholds[curve.first_with(positives - misses)]) if misses >= 0 else None
        )
    # Below these no threshold can have the precision, and a rare label needs fine steps above.
    top = np.argsort(-guide[0])[: max(round(2 * guide[1].sum() / metric.promised), 1)]
    errors = (held_out[0], ~held_out[1]), (guide[0][top], ~guide[1][top])
    return promised_threshold(*errors, 1 - metric.promised)

"""How far a calibrated confidence is from the true probability, by the size of validation.

python -m benchmarks.confidence

The scores are the true probabilities at a wrong temperature, so all that is left is the luck of
the validation split. Each figure is the mean gap, in points, that nine splits in ten stay within.
"""

import numpy as np
from scipy.special import softmax

from gele_ray.task.calibration import Calibration, fit_temperature
from gele_ray.task.tasks import SingleLabel

SIZES = (10, 20, 30, 40, 50, 75, 100, 200)
TASKS = [(2, 1), (2, 3), (2, 10), (5, 2), (5, 8), (50, 4), (50, 16)]  # classes, s.d. of the logits
SPLITS, TEST_TEXTS, WRONG_TEMPERATURE = 400, 1000, 5


def gap(classes: int, spread: float, size: int, rng: np.random.Generator) -> float:
    logits = spread * rng.normal(size=(size + TEST_TEXTS, classes))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = softmax(logits / WRONG_TEMPERATURE, axis=1)
    fitted = Calibration(fit_temperature(scores[:size], labels[:size]))
    confidence = fitted.apply(scores[size:], SingleLabel).max(axis=1)
    return float(np.abs(confidence - softmax(logits[size:], axis=1).max(axis=1)).mean())


def main() -> None:
    rng = np.random.default_rng(0)
    print("classes  accuracy", *(f"{size:5}" for size in SIZES))
    for classes, spread in TASKS:
        accuracy = softmax(spread * rng.normal(size=(20_000, classes)), axis=1).max(axis=1).mean()
        gaps = [[gap(classes, spread, size, rng) for _ in range(SPLITS)] for size in SIZES]
        bounds = 100 * np.percentile(gaps, 90, axis=1)
        print(f"{classes:7}  {100 * accuracy:8.0f}", *(f"{bound:5.1f}" for bound in bounds))


if __name__ == "__main__":
    main()

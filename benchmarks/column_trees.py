"""The trees on made-up columns beside a text's logits: their accuracy and CPU time, against
scikit-learn's fast booster on the same.

python -m benchmarks.column_trees
"""

import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from gele_ray.models import Stack
from gele_ray.models.columns import Columns
from gele_ray.models.trees.boosting import Recipe
from gele_ray.models.trees.column_trees import ColumnTrees
from gele_ray.task.tasks import SingleLabel

TESTED = 5000
# Rows, classes, and what the columns add to the true logits.
CASES = [
    *((300, 2, "nothing"), (2000, 2, "nothing"), (2000, 6, "nothing")),
    *((2000, 2, "an interaction"), (2000, 6, "an interaction"), (50_000, 2, "an interaction")),
    *((2000, 6, "a category"), (10_000, 50, "a category")),
]


def measure(rows: int, classes: int, added: str) -> str:
    rng, count = np.random.default_rng(0), rows + TESTED
    numbers, categories = rng.normal(size=(count, 8)), rng.integers(200, size=(count, 2))
    text = 1.5 * rng.normal(size=(count, classes))
    logits = text.copy()
    if added == "an interaction":  # where a number is high, the text means another class
        logits = np.where(numbers[:, :1] > 0.7, np.roll(text, 1, axis=1), text)
        logits[:, 0] += 2 * numbers[:, 1] * (numbers[:, 2] > 0)
    elif added == "a category":
        logits += 2 * rng.normal(size=(200, classes))[categories[:, 0]]
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    columns = Columns(numbers.astype(np.float32), categories.astype(np.uint64), list(range(10)))

    began, task, recipe = time.process_time(), SingleLabel(classes), Stack().values_for(Recipe)
    known = columns[:rows], labels[:rows], np.arange(rows) % 4
    trees = ColumnTrees.fitted(*known, task, recipe, text[:rows])
    seconds, table = time.process_time() - began, np.c_[text, numbers, categories]
    booster = HistGradientBoostingClassifier(max_depth=3).fit(table[:rows], labels[:rows])
    answers = {
        "text": text[rows:].argmax(axis=1),
        "ours": trees.logits(columns[rows:], text[rows:]).argmax(axis=1),
        "scikit-learn": booster.predict(table[rows:]),
        "the truth": logits[rows:].argmax(axis=1),
    }
    scores = (f"{name} {np.mean(own == labels[rows:]):.1%}" for name, own in answers.items())
    return f"{', '.join(scores)}; {len(trees.arrays.get('roots', ()))} trees in {seconds:.1f} s"


if __name__ == "__main__":
    for rows, classes, added in CASES:
        print(f"{rows:,} rows, {classes} classes, {added}: {measure(rows, classes, added)}")

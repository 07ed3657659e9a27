"""Each final run's `Decision`, calibrated. An export and `Results` take their scores from these,
and so give the same probabilities."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gele_ray.results.stored import StudyResults
from gele_ray.store.predictions import class_scores, rows_of_split, with_scores
from gele_ray.store.runs import PREDICTIONS, Run
from gele_ray.task.calibration import fit_calibration
from gele_ray.task.decision import Decision
from gele_ray.task.labels import label_counts, label_numbers
from gele_ray.task.tasks import Scores, Targets

# With so many validation texts, nine splits in ten give confidences within 9 points of the truth.
# See benchmarks/confidence.py.
LEAST_TEXTS = 40
MOST_SCORES = 2_000_000  # beyond so many, a sample of a thousand texts or more is fitted


@dataclass(frozen=True)
class DecidedRun:
    run: Run
    decision: Decision
    predictions: pa.Table  # as they are stored

    def scored(self, split: str) -> tuple[Scores, Targets]:
        """Returns the model's own scores and the labels. Of several, those that train lacks go."""
        rows, classes = rows_of_split(self.predictions, split), self.run.classes
        names = list(dict.fromkeys([*classes, *label_counts(rows["label"])]))
        scores, labels = self._own_scores(rows), label_numbers(rows["label"], names)
        return scores, labels[:, : len(classes)] if labels.ndim == 2 else labels

    def probabilities(self, rows: pa.Table) -> Scores:
        """What the run's export would give for these rows of its predictions."""
        return self.decision.confidences(self._own_scores(rows))

    def _own_scores(self, rows: pa.Table) -> Scores:
        return self.decision.task.restored_scores(class_scores(rows))


def decided_runs(
    results: StudyResults, dataset: str, model: str, seed: int, least_texts: float = LEAST_TEXTS
) -> dict[str, DecidedRun]:
    """Returns the seed's finished run in each fold, by its path; none for a row without scores.

    Folds that chose the same settings are calibrated together, if they have `least_texts` for it.
    """
    if model in results.of_kind("imported"):
        return {}
    task = results.index.datasets[dataset].task
    alike = defaultdict[object, list[DecidedRun]](list)
    finals = results.finals(dataset, model).filter(status="done", seed=seed)
    for path, params in finals["path", "params"].rows():
        run = results.attempt(path)
        decided = DecidedRun(run, run.decision(task), results.table(run, PREDICTIONS))
        alike[params, *run.classes].append(decided)
    found = {}
    for folds in alike.values():
        parts = [fold.scored("validation") for fold in folds]
        scores, labels = map(np.concatenate, zip(*parts, strict=True))
        known, labels = folds[0].decision.task.known(labels)  # only those have scores
        scores = scores[known]
        calibration, every = None, max(min(scores.size // MOST_SCORES, len(labels) // 1000), 1)
        if len(labels) >= least_texts:
            calibration = fit_calibration(scores[::every], labels[::every])
        for fold in folds:
            decision = replace(fold.decision, calibration=calibration)
            found[fold.run.path] = replace(fold, decision=decision)
    return found


def calibrated_predictions(results: StudyResults, dataset: str, model: str) -> Iterator[pa.Table]:
    """Yields each final run's predictions, with probabilities in place of its own scores."""
    decided: dict[str, DecidedRun] = {}
    finals = results.finals(dataset, model)["seed", "path"].rows()
    for (seed, path), rows in zip(finals, results.files(dataset, model, PREDICTIONS), strict=True):
        if path not in decided:
            decided = decided_runs(results, dataset, model, seed)
        if run := decided.get(path):
            rows = with_scores(rows, run.probabilities(rows))
        yield rows

"""The run that an export takes, and each final run's `Decision`, calibrated. An export and
`Results` take their scores from these, and so give the same probabilities."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from gele_ray.results.pooling import StoredRun, pool
from gele_ray.results.stored import StudyResults
from gele_ray.store.files import from_parquet
from gele_ray.store.predictions import class_scores, rows_of_split, with_scores
from gele_ray.store.runs import PREDICTIONS, WEIGHTS, Run, Runs
from gele_ray.task.calibration import fit_calibration, fitted_part
from gele_ray.task.decision import Decision
from gele_ray.task.labels import label_counts, label_numbers
from gele_ray.task.tasks import Scores, Targets

# With so many validation texts, nine splits in ten give confidences within 9 points of the truth.
# See benchmarks/confidence.py.
LEAST_TEXTS = 40


@dataclass(frozen=True)
class DecidedRun:
    run: Run
    decision: Decision
    predictions: pa.Table  # as they are stored

    @classmethod
    def of(cls, results: StudyResults, dataset: str, run: Run) -> Self:
        """With the run's own decision, which is not calibrated."""
        task = results.index.datasets[dataset].task
        return cls(run, run.decision(task), results.table(run, PREDICTIONS))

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


def _run_scores(results: StudyResults, dataset: str, run: Run) -> dict[str, float]:
    """Returns one run's score on each split, by the results' metric."""
    if results.rescored_by is None:
        return {split: scores[run.metric] for split, scores in run.scores.items()}
    predictions = from_parquet(Runs(results.folder).file(run, PREDICTIONS))
    stored = [StoredRun(run.seed, run.classes, predictions)]
    return {
        split: float(pooled.predictions.replicate_scores(results.metric)[0])
        for split, pooled in pool(stored, list(run.scores), results.classes(dataset)).items()
    }


def chosen_run(results: StudyResults, dataset: str, model: str) -> Run | None:
    """Returns the best run on validation among those with weights, in the first fold with any."""
    runs = Runs(results.folder)
    finals = results.finals(dataset, model)["fold", "path"].rows()
    kept = [
        (fold or 0, run) for fold, path in finals if WEIGHTS in (run := runs.attempt(path)).files
    ]
    first_fold = min((fold for fold, _ in kept), default=0)
    return max(
        (run for fold, run in kept if fold == first_fold),
        key=lambda run: _run_scores(results, dataset, run)["validation"],
        default=None,
    )


def decided_runs(
    results: StudyResults, dataset: str, model: str, seed: int, least_texts: float = LEAST_TEXTS
) -> dict[str, DecidedRun]:
    """Returns the seed's finished run in each fold, by its path; none for a row without scores.

    Folds that chose the same settings are calibrated together, if they have `least_texts` for it.
    """
    if model in results.of_kind("imported"):
        return {}
    alike = defaultdict[object, list[DecidedRun]](list)
    finals = results.finals(dataset, model).filter(status="done", seed=seed)
    for path, params in finals["path", "params"].rows():
        run = results.attempt(path)
        alike[params, *run.classes].append(DecidedRun.of(results, dataset, run))
    found = {}
    for folds in alike.values():
        parts = [fold.scored("validation") for fold in folds]
        scores, labels = map(np.concatenate, zip(*parts, strict=True))
        known, labels = folds[0].decision.task.known(labels)  # only those have scores
        scores = scores[known]
        calibration, part = None, fitted_part(scores)
        if len(labels) >= least_texts:
            calibration = fit_calibration(scores[part], labels[part])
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

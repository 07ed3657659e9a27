"""Trains a stored run's settings again, on every labelled row of its dataset."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gele_ray.common.errors import InputError, SweepError
from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar
from gele_ray.common.units import some
from gele_ray.data.corpus import Split, save_split
from gele_ray.data.splits import sample
from gele_ray.data.study_rows import AllRows, all_rows
from gele_ray.features.featurizer import Featurizer
from gele_ray.models import saved
from gele_ray.models.callers_process import settings_restored
from gele_ray.models.classifier import Arrays
from gele_ray.models.saved import with_its_files
from gele_ray.models.trees.model import Stack
from gele_ray.results.stored import StudyResults
from gele_ray.schedule.cost.resources import this_machine
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.migrations.code import allow_old_imports
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.training.feature_files import FeatureFiles, compute_here, missing_among
from gele_ray.training.job import Job, StoppingRule
from gele_ray.training.out_of_fold import OUT_OF_FOLD, stacked_trees
from gele_ray.training.pruning import stored_result
from gele_ray.training.run import execute

CHECKED_ROWS = 64  # a run must score something at its end, though nothing is held out here


@dataclass(frozen=True)
class Refit:
    runs: Runs
    labelled: AllRows
    data: Path | None

    @classmethod
    def of_study(cls, results: StudyResults, dataset: str, data: Path | None) -> Self:
        about = results.index.datasets[dataset]
        return cls(Runs(results.folder), all_rows(about, about.corpus), data)

    @property
    def classes(self) -> list[str]:
        return list(self.labelled.rows.labels)

    def places_among(self, studied: list[str]) -> list[int]:
        """Each class's place among the study's, whose thresholds and calibration it takes. One
        that the study could not train on takes those of the class that is nearest in size."""
        sizes, places = self.labelled.rows.labels, {name: n for n, name in enumerate(studied)}
        known = [name for name in studied if name in sizes]

        def nearest(name: str) -> str:
            return min(known, key=lambda other: abs(math.log(sizes[other] / sizes[name])))

        return [places[name if name in places else nearest(name)] for name in sizes]

    def changes(self, studied: list[str]) -> list[str]:
        """Says how the rows and the classes differ from the study's."""
        found = list(self.labelled.changes)
        if new := [name for name in self.classes if name not in studied]:
            found.append(
                f"It also learnt {some(new)}, which the study's model could not answer, so no "
                "score or confidence has been checked for that."
            )
        if gone := [name for name in studied if name not in self.labelled.rows.labels]:
            found.append(f"No row has {some(gone)} any more, so it never answers that.")
        return found

    def with_new_trees(
        self, row: Stack, fitted: Arrays, members: Collection[Run], studied: list[str]
    ) -> Arrays:
        """Returns a stack's fit with its trees fitted to all rows, by its refitted members. If all
        of those are networks, which give no out-of-fold scores, the study's trees stay."""
        files = [self.runs.file(run, OUT_OF_FOLD) for run in members if OUT_OF_FOLD in run.files]
        if not files and self.classes != studied:
            raise InputError("The classes have changed since the study. Run the study again.")
        trees = stacked_trees(row, self.labelled.rows, list(map(from_safetensors, files)))
        return row.with_trees(fitted, trees) if files else fitted

    def of(self, run: Run, title: str, is_stacked: bool = False) -> Run:
        """Returns the new run. It is stored like any other, and so is never trained twice."""
        allow_old_imports()
        model = with_its_files(saved.from_json(self.runs.model(run)), self.data)
        rows, schedule, steps = self.labelled.rows, model.schedule(), None
        if schedule.own:
            steps = run.best_epoch
        elif not schedule.is_one_step:  # as many as the study found, and enough to see every row
            best = max(self.runs.checks(run), key=lambda check: check["validation_score"])
            steps = max(best["step"], math.ceil(rows.rows / (schedule.batch_size or rows.rows)))
        job = Job(
            model=model,
            stage="final",
            seed=run.seed,
            metric="accuracy",
            splits={"train": rows, "validation": save_split(sample(rows.keyed(), CHECKED_ROWS))},
            stop=StoppingRule(steps=steps),
            out_of_fold=is_stacked and OUT_OF_FOLD in run.files,
            keep_weights=True,
        )
        refitted = stored_result(self.runs, job) or self._trained(job, title)
        if WEIGHTS not in refitted.files:
            cause = refitted.cause or refitted.details.get("weights_error")
            raise SweepError(f"{title} could not be trained on all rows: {cause}")
        return refitted

    def _trained(self, job: Job, title: str) -> Run:
        compute_features(job.model.text_featurizer(), job.splits.values())
        about = f"Training {title} on {self.labelled.rows.rows:,} rows"
        with settings_restored(), ProgressBar(about, 1) as bar:
            return execute(
                replace(job, features=FeatureFiles().of(job)),
                self.runs,
                _hardware(job.model.gpu_share),
                lambda event: bar.show(event["share"], f"{event['share']:.0%}"),
            )


def compute_features(featurizer: Featurizer, splits: Collection[Split]) -> None:
    """Computes on this machine those that the cache lacks."""
    if missing := missing_among({featurizer: splits}):
        total, hardware = sum(len(part.rows) for part in missing), _hardware(featurizer.gpu_share)
        with settings_restored(), ProgressBar(featurizer.progress_title(total), total) as bar:
            for done in compute_here(missing, hardware):
                bar.update(done)


def _hardware(gpu_share: float) -> Hardware:
    """One run has this machine to itself: every core, and a whole GPU if it can use one."""
    (node,) = this_machine().nodes
    return Hardware(gpu=1 if gpu_share and node.gpus else 0, threads=int(node.cpus))

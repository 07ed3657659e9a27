"""Trains a stored run's settings again, on every labelled row of its dataset."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gele_ray.common.errors import SweepError
from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar
from gele_ray.data.corpus import Corpus, Split
from gele_ray.export.pretrained_files import with_its_files
from gele_ray.features.featurizer import Featurizer
from gele_ray.models import saved
from gele_ray.planning.missing_features import compute_here, missing_among
from gele_ray.planning.resources import this_machine
from gele_ray.store.migrations.code import allow_old_imports
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.training.feature_files import FeatureFiles
from gele_ray.training.job import Job, StoppingRule, TrainingRows
from gele_ray.training.pruning import stored_result
from gele_ray.training.run import execute


@dataclass(frozen=True)
class Refit:
    """`splits` are those of the run's fold, which together hold every labelled row."""

    runs: Runs
    splits: dict[str, Split]
    data: Path | None

    @property
    def rows(self) -> int:
        """Counts the rows, less those of a class that train lacks, which the model cannot give."""
        train = self.splits["train"]
        if train.multi_label:
            return sum(split.rows for split in self.splits.values())
        return sum(s.labels.get(label, 0) for s in self.splits.values() for label in train.labels)

    def obstacle(self, stored: list[Run], trust_code: bool) -> str | None:
        """Says why these runs cannot be trained again, and what to do about it."""
        if not trust_code and any(self.runs.model(run)["code"] for run in stored):
            return (
                "Training again would run the Python code that the results folder holds. If you "
                "trust the folder, give --trust-code."
            )
        if not Corpus(self.splits, []).cached:
            return (
                "Training again needs the study's texts, which are not in this machine's cache. "
                "Run the study's command here with --dry-run, which reads them."
            )
        return None

    def of(self, run: Run, title: str) -> Run:
        """Returns the new run. It is stored like any other, and so is never trained twice."""
        allow_old_imports()
        model = with_its_files(saved.from_json(self.runs.model(run)), self.data)
        best = max(self.runs.checks(run), key=lambda check: check["validation_score"])
        job = Job(
            model=model,
            stage="final",
            seed=run.seed,
            metric=run.metric,
            splits=self.splits,
            rows=TrainingRows(tuple(self.splits)),
            stop=StoppingRule(steps=None if model.schedule().is_one_step else best["step"]),
            keep_weights=True,
        )
        refitted = stored_result(self.runs, job) or self._trained(job, title)
        if WEIGHTS not in refitted.files:
            cause = refitted.cause or refitted.details.get("weights_error")
            raise SweepError(f"{title} could not be trained on all rows: {cause}")
        return refitted

    def _trained(self, job: Job, title: str) -> Run:
        compute_features(job.model.text_featurizer(), self.splits.values())
        with ProgressBar(f"Training {title} on {self.rows:,} rows", 1) as bar:
            return execute(
                replace(job, features=FeatureFiles().of(job)),
                self.runs,
                _hardware(job.model.gpu_share),
                lambda event: bar.show(event["share"], f"{event['share']:.0%}"),
            )


def compute_features(featurizer: Featurizer, splits: Iterable[Split]) -> None:
    """Computes on this machine those that the cache lacks."""
    if missing := missing_among({featurizer: splits}):
        total, hardware = sum(len(part.rows) for part in missing), _hardware(featurizer.gpu_share)
        with ProgressBar(featurizer.progress_title(total), total) as bar:
            for done in (done for part in missing for done in compute_here(part, hardware)):
                bar.update(done)


def _hardware(gpu_share: float) -> Hardware:
    """One run has this machine to itself: every core, and a whole GPU if it can use one."""
    (node,) = this_machine().nodes
    return Hardware(gpu=1 if gpu_share and node.gpus else 0, threads=int(node.cpus))

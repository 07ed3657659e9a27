"""Fits an export's `Familiarity` on the study's texts, with the features that the cache holds."""

from itertools import repeat
from pathlib import Path

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Corpus, Split
from gele_ray.export.familiarity import Familiarity
from gele_ray.export.pretrained_files import with_its_files
from gele_ray.export.refit import compute_features
from gele_ray.features.cache import FeatureCache, open_features
from gele_ray.inference.scorers import CombinedScorer, Scorer, TrainedScorer
from gele_ray.models import saved
from gele_ray.models.derived import COMBINATIONS
from gele_ray.stats.metrics import Floats, Numbers
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.migrations.code import allow_old_imports
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.task.tasks import Scores, Task

MOST_TRAINING_TEXTS, MOST_VALIDATION_TEXTS = 20_000, 2000


def require_texts(splits: dict[str, Split]) -> None:
    if not Corpus(splits, []).cached:
        raise InputError(
            "--max-error needs the study's texts, which are not in this machine's cache. Run the "
            "study's command here with --dry-run, which reads them."
        )


def stored_scorer(
    runs: Runs, run: Run, trained: list[Run], task: Task, data: Path | None, trust_code: bool
) -> Scorer:
    if not trust_code and any(runs.model(member)["code"] for member in trained):
        raise InputError(
            "--max-error would run the Python code that the results folder holds. If you trust "
            "the folder, give --trust-code."
        )
    allow_old_imports()
    models = (with_its_files(saved.from_json(runs.model(member)), data) for member in trained)
    weights = (runs.file(member, WEIGHTS) for member in trained)
    members: list[Scorer] = list(map(TrainedScorer, models, weights, repeat(task)))
    if run.family not in COMBINATIONS:
        return members[0]
    row = COMBINATIONS[run.family](**run.settings)
    return CombinedScorer(row, from_safetensors(runs.file(run, WEIGHTS)), members, task)


def fit_familiarity(scorer: Scorer, splits: dict[str, Split], certainty: Floats) -> Familiarity:
    """`certainty` is the stored run's on validation."""
    _, texts, vectors = _sample(scorer, splits["train"], MOST_TRAINING_TEXTS)
    found = Familiarity.of_vectors(vectors) if vectors else Familiarity.of_texts(texts)
    rows, texts, vectors = _sample(scorer, splits["validation"], MOST_VALIDATION_TEXTS)
    return found.scaled(texts, vectors, certainty[rows])


def _sample(scorer: Scorer, split: Split, size: int) -> tuple[Numbers, list[str], list[Scores]]:
    keys = split.text_keys()
    rows, features = np.unique(keys, return_index=True)[1][:size], []
    for model in scorer.trained:
        compute_features(model.featurizer, [split])
        features.append(open_features(FeatureCache(model.featurizer).write_index(keys[rows])[0]))
    return rows, split.examples()["text"].take(rows).to_pylist(), scorer.vectors_of(features)

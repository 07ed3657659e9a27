"""Folds within the training rows, and the scores that a model gives rows which it has not seen."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest, text_keys
from gele_ray.data.corpus import Split
from gele_ray.data.near_copies import with_near_keys
from gele_ray.data.splits import copy_keys, fold_numbers, kept_together
from gele_ray.models.classifier import Arrays
from gele_ray.models.columns import Columns
from gele_ray.models.contract import Model
from gele_ray.models.training_set import INNER_FOLDS, TrainingSet
from gele_ray.models.trees.column_trees import fitted_rows
from gele_ray.models.trees.model import Stack
from gele_ray.task.tasks import Scores
from gele_ray.training.scoring import SplitLabels

OUT_OF_FOLD = "out_of_fold.safetensors"  # a run's file: `rows` of the train split, and `scores`


def inner_folds(split: Split) -> NDArray[np.int64]:
    """Returns each row's fold. Copies and groups stay together, as they do in the splits."""

    def dealt() -> pa.Table:
        rows = with_near_keys(split.keyed(), [])
        if split.groups_file:
            groups = pa.array(text_keys(rows["group"].cast(pa.string()).to_pylist()))
            rows = rows.set_column(rows.column_names.index("group"), "group", groups)
        for together in (kept_together(rows, len(rows) // INNER_FOLDS)[0], copy_keys(rows)):
            if (count := min(len(np.unique(together)), INNER_FOLDS)) > 2:  # else groups give way
                return pa.table({"fold": fold_numbers(rows, together, count)})
        return pa.table({"fold": np.unique(together, return_inverse=True)[1]})

    key = digest(INNER_FOLDS, split.fingerprint, split.grouping)
    return np.asarray(cache.table(f"splits/{key}.folds.arrow", dealt)["fold"].to_numpy())


def out_of_fold_scores(model: Model, train: TrainingSet, seed: int, hardware: Hardware) -> Arrays:
    """Scores the rows that trees are fitted to, each with a fit of the other folds."""
    folds = train.inner_folds.copy()
    if train.task.classes_compete:  # a class that is in one fold alone must stay in every fit
        cells = np.unique(np.c_[train.labels, folds], axis=0)
        folds[np.bincount(cells[:, 0], minlength=train.task.classes)[train.labels] < 2] = -1
    rows = fitted_rows(len(folds), train.task.classes)
    rows = rows[folds[rows] >= 0]
    scores = np.empty((len(rows), train.task.classes), np.float32)
    for fold in np.unique(folds[rows]):
        learner = model.start(others := train.take(np.flatnonzero(folds != fold)), seed, hardware)
        learner.step(np.arange(len(others.labels)))
        own = folds[rows] == fold
        scores[own] = learner.probabilities(train.features.take(rows[own]))
    return {"rows": rows, "scores": scores}


def stacked_trees(
    row: Stack,
    train: Split,
    members: Sequence[Arrays],
    also: tuple[Split, Sequence[Scores]] | None = None,
) -> Arrays:
    """Fits a stack's trees to its members' `OUT_OF_FOLD` files, and `also` to another split that
    they have scored."""
    if not members:
        return {}
    task, texts, scores, labels, folds = train.task, [], [], [], []
    parts = [(train, members[0]["rows"], [member["scores"] for member in members])]
    if also:
        known = task.known(SplitLabels.of(also[0], train).labels)[0]
        known = known[fitted_rows(len(known), task.classes)]
        parts.append((also[0], known, [member[known] for member in also[1]]))
    for split, rows, own_scores in parts:
        texts += split.examples()["text"].take(rows).to_pylist()
        labels.append(task.known(SplitLabels.of(split, train).labels[rows])[1])
        folds.append(inner_folds(split)[rows])
        scores.append(own_scores)
    joined = [np.concatenate(member) for member in zip(*scores, strict=True)]
    columns = Columns.of(train.inputs, texts)
    return row.fit_trees(joined, columns, np.concatenate(labels), np.concatenate(folds), task)

"""A final run's `predictions.parquet`: making its rows, and reading its class scores back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, HIGHEST_SCORES
from gele_ray.task.tasks import Scores, Task

_SCORES_TYPE = pa.list_(pa.float32())


def predictions_schema(task: Task) -> pa.Schema:
    labels = dict.fromkeys(("label", "predicted"), task.label_type)
    return pa.schema(
        {"split": pa.string(), "example": pa.int64(), **labels, "scores": _SCORES_TYPE}
    )


def prediction_rows(
    task: Task, split: str, examples: pa.Table, predicted: pa.Array, scores: Scores | None
) -> pa.Table:
    """`examples` has the columns `example` and `label`."""
    lists = pa.nulls(len(examples), _SCORES_TYPE) if scores is None else _lists(_highest(scores))
    columns = [pa.repeat(split, len(examples)), examples["example"], examples["label"], predicted]
    return pa.table([*columns, lists], schema=predictions_schema(task))


def with_scores(rows: pa.Table, scores: Scores) -> pa.Table:
    return rows.set_column(rows.column_names.index("scores"), "scores", _lists(scores))


def rows_of_split(predictions: pa.Table, split: str) -> pa.Table:
    is_in = pc.equal(predictions["split"], split)
    rows = np.flatnonzero(is_in)
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):  # as a run stores them, so no copy
        return predictions.slice(rows[0], len(rows))
    return predictions.filter(is_in)


def class_scores(rows: pa.Table) -> Scores:
    return np.asarray(pc.list_flatten(rows["scores"]).to_numpy().reshape(len(rows), -1))


def _lists(scores: Scores) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(scores) + 1) * scores.shape[1], scores.ravel())


def _highest(scores: Scores) -> Scores:
    if scores.shape[1] <= ALL_SCORES_UP_TO_CLASSES:
        return scores.astype(np.float32)
    highest = np.argpartition(scores, -HIGHEST_SCORES, axis=1)[:, -HIGHEST_SCORES:]
    kept = np.c_[highest, scores.argmax(axis=1)]  # of many that tie, the predicted one
    stored = np.zeros(scores.shape, dtype=np.float32)
    np.put_along_axis(stored, kept, np.take_along_axis(scores, kept, axis=1), axis=1)
    return stored

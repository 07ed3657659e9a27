"""Always answering the commonest class: what a seed that diverged is scored as."""

import numpy as np
import pyarrow as pa

from gele_ray.data.corpus import Split


def commonest_class(train: Split) -> str:
    """Of several that tie, it is the first."""
    return max(train.labels, key=train.labels.__getitem__)


def with_commonest_class(predictions: pa.Table, train: Split) -> pa.Table:
    """Returns another run's predictions with that class as every answer, and the classes' shares
    of train as the scores."""
    name, shares = commonest_class(train), np.array(list(train.labels.values())) / train.rows
    constants = {"predicted": train.task.answer_of(name), "scores": shares.tolist()}
    for place, field in enumerate(predictions.schema):
        if field.name in constants:
            column = pa.repeat(pa.scalar(constants[field.name], field.type), len(predictions))
            predictions = predictions.set_column(place, field, column)
    return predictions

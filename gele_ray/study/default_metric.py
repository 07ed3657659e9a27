"""Chooses the metric of a study that names none."""

from collections.abc import Collection

from gele_ray.data.corpus import Split

UNBALANCED = 2  # times as many rows in the largest class as in the smallest


def default_metric(train_splits: Collection[Split]) -> str:
    """Returns the one metric that suits all these datasets, as a study has only one."""
    if any(map(_is_unbalanced, train_splits)):
        return "macro_f1"
    return "micro_f1" if any(train.multi_label for train in train_splits) else "accuracy"


def _is_unbalanced(train: Split) -> bool:
    sizes = train.labels.values()
    return not train.multi_label and max(sizes) > UNBALANCED * min(sizes)

"""Chooses the metric of a study that names none."""

from collections.abc import Collection

from gele_ray.data.corpus import Split


def default_metric(train_splits: Collection[Split]) -> str:
    """Returns the one metric that suits all these datasets, as a study has only one."""
    own = {train.task.default_metric(train.labels.values()) for train in train_splits}
    return next((metric for metric in ("macro_f1", "micro_f1") if metric in own), "accuracy")

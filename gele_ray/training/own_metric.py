"""Makes a user's function, as it stood when the study was made, the metric of one dataset."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus
from gele_ray.models.source.code import Code
from gele_ray.stats.function_metric import Computed, FunctionMetric, MetricFunction
from gele_ray.stats.metrics import FUNCTION, Numbers, metric_of
from gele_ray.task.labels import in_class_order, label_values, strata
from gele_ray.training.scoring import SplitLabels

CHECKED_ROWS = 2000  # of train, besides one of each class

_loaded: dict[str, MetricFunction] = {}  # by the code's key


def function_name(code: Code) -> str:
    """The name under which runs and the study's index store the function's scores."""
    return FUNCTION + ("score" if code.title == "lambda" else code.title)


def function_of(code: Code) -> MetricFunction:
    """Returns the function in a form that any worker can unpickle."""
    return partial(_call, code.key(), code)


def function_metric(
    name: str,
    code_key: str,
    corpus: Corpus,
    function: MetricFunction | None,
    computed: Computed | None = None,
) -> FunctionMetric:
    splits = [split for fold in (corpus.splits, *corpus.folds) for split in fold.values()]
    names = in_class_order({label for split in splits for label in split.labels})
    columns = None if splits[0].task.classes_compete else names
    return FunctionMetric(
        **vars(metric_of(name)),
        hashed=digest(name, code_key, corpus.label_type, columns),
        values=dict(zip(names, label_values(names, corpus.label_type), strict=True)),
        function=function,
        computed=computed,
    )


def checked_metric(code: Code, corpus: Corpus, dataset: str) -> FunctionMetric:
    """Returns the metric, once it has scored made-up answers to each of the dataset's splits."""
    metric = function_metric(function_name(code), code.key(), corpus, function_of(code))
    for name, split in corpus.splits.items():
        opened = SplitLabels.of(split, corpus.splits["train"])
        labels = opened.labels
        if name == "train":
            firsts = np.unique(strata(labels), return_index=True)[1]
            labels = labels[np.union1d(firsts, np.arange(min(len(labels), CHECKED_ROWS)))]
        where = f"the {name} split of {dataset}"
        replace(metric, classes=opened.names).check_on(labels, where, in_full=name == "train")
    return metric


def _call(key: str, code: Code, labels: Numbers, predicted: Numbers) -> Any:
    if key not in _loaded:
        _loaded[key] = code.load()
    return _loaded[key](labels, predicted)

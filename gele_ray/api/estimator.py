"""`compare` as a scikit-learn classifier."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gele_ray.api.compare_study import comparison_of
from gele_ray.api.driver_process import in_driver_process
from gele_ray.api.flags import CompareFlags, DataFlags
from gele_ray.api.studies import COMPARE_KEYWORDS, compare_flags, sweep_here, warn_of_failures
from gele_ray.common import cache
from gele_ray.common.errors import InputError, unknown
from gele_ray.data.readers.frames import to_arrow
from gele_ray.data.readers.text_columns import texts_of
from gele_ray.export.folder import export
from gele_ray.export.predictor import load_model
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.frames import recommendation_frame
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_of
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from gele_ray.task.inputs import as_text

_OF_FILES = {"format", "encoding", "separator", "quote", "header", "sheet", "label_separator"}
_NOT_FOR_A_FIT = {"exact_labels", "dry_run", "detach", "predictions", "train_sizes"}
PARAMETERS = [name for name in COMPARE_KEYWORDS if name not in _OF_FILES | _NOT_FOR_A_FIT]

Files = dict[str, bytes]


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Compares models on the texts that it is fitted to, and then trains the best on all of them.

    Its parameters are the keywords of `gele_ray.compare`. Without `models`, `quick` or `time`, it
    tries the quick models. `X` is a list of texts, a Series or a data frame. `y` has a label for
    each text, or is a matrix of 0 and 1 with a column for each label.

    It keeps the texts and the results on disk only if `out` names a folder for them. Once it is
    fitted, `model_` names the best model, and `recommendation_` has every model's scores.
    """

    def __init__(self, **flags: Any) -> None:
        for name in flags.keys() - PARAMETERS:
            raise unknown("option", name, PARAMETERS, "TextClassifier")
        for name in PARAMETERS:
            setattr(self, name, flags.get(name))

    # scikit-learn takes an estimator's parameters from its signature.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in PARAMETERS),
        ]
    )

    def fit(self, X: Any, y: Any) -> Self:
        flags = {name: value for name, value in self.get_params(False).items() if value is not None}
        if not flags.keys() & {"models", "quick", "time"}:
            flags["quick"] = True
        rows, (classes, labels) = _table(X, flags), _labels(y)
        if len(rows) != len(labels):
            raise ValueError(f"X has {len(rows):,} texts, and y has {len(labels):,} labels.")
        label = flags.setdefault("label", "label")
        rows = rows.drop_columns({label} & {*rows.column_names}).append_column(label, labels)
        flags["exact_labels"] = True
        if not pa.types.is_list(labels.type):
            flags["label_separator"] = "none"
        reading, choosing, options = compare_flags(flags, "TextClassifier")
        work = partial(_best_model, rows, reading, choosing)
        self.model_, self.recommendation_, self._files, failed = in_driver_process(work, options)
        warn_of_failures(failed)
        self.classes_ = classes
        self._load()
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns each text's label, or for several labels a matrix of 0 and 1."""
        check_is_fitted(self)
        answers = self._predictor.answer_numbers(X)
        if answers.ndim == 1:
            return np.asarray(self.classes_[self._places[answers]])
        return self._by_class(answers.astype(np.int64))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Returns the probabilities, with a column for each of `classes_`. Under a cost or a
        promise, and where calibration has moved a class, the answer need not be the likeliest."""
        check_is_fitted(self)
        found = self._by_class(self._predictor.probabilities(X).astype(np.float64))
        return found if self._predictor.multi_label else found / found.sum(axis=1, keepdims=True)

    def _by_class(self, values: NDArray[Any]) -> NDArray[Any]:
        """Puts the model's columns in the order of `classes_`, with 0 for any that it lacks."""
        found = np.zeros((len(values), len(self.classes_)), values.dtype)
        found[:, self._places] = values
        return found

    def _load(self) -> None:
        """An encoder reads its files as it needs them, so those stay until the estimator goes."""
        self._home = TemporaryDirectory(prefix="gele-ray-")
        for name, content in self._files.items():
            (file := Path(self._home.name, name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        self._predictor = load_model(self._home.name)
        if not any("pretrained/" in name for name in self._files):
            self._home.cleanup()
        places = {as_text(value): place for place, value in enumerate(self.classes_.tolist())}
        if strangers := [name for name in self._predictor.class_names if name not in places]:
            raise unknown("label", strangers[0], places, "the rows beside X, as y lacks it")
        self._places = np.array([places[name] for name in self._predictor.class_names])

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the export's files, so it is whole by itself."""
        state = super().__getstate__()
        return {name: part for name, part in state.items() if name not in ("_home", "_predictor")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_files" in state:
            self._load()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags


def _table(X: Any, flags: Mapping[str, Any]) -> pa.Table:
    if hasattr(type(X), "columns") or isinstance(X, Mapping):
        return to_arrow(X)
    items = X if isinstance(X, str) else list(X)
    if items and isinstance(items[0], Mapping):
        return to_arrow(items)
    if named := [name for name in ("pair", "columns", "group", "date", "slice") if name in flags]:
        raise InputError(f"{named[0]} names columns, so X must be a data frame or a list of dicts.")
    return pa.table(
        {str(flags.get("text", "text")): pa.array(texts_of(items, [], []), pa.string())}
    )


def _labels(y: Any) -> tuple[NDArray[Any], pa.Array]:
    """Returns the classes, and each text's label or labels by their names."""
    if y is None:
        raise ValueError("TextClassifier requires y to be passed, but the target y is None.")
    values = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if is_multilabel(values):
        classes = np.array(getattr(y, "columns", range(values.shape[1])))
        names = np.array(list(map(as_text, classes.tolist())))
        labels = pa.array([names[row > 0].tolist() for row in values], pa.list_(pa.string()))
    else:
        check_classification_targets(values := column_or_1d(values, warn=True))
        classes, numbers = np.unique(values, return_inverse=True)
        names = np.array(list(map(as_text, classes.tolist())), dtype=object)
        labels = pa.array(names[numbers], pa.string())
    if len({*names} - {""}) < len(names):
        raise InputError("y has a label that is empty, or two that differ only in spaces.")
    return classes, labels


def _best_model(
    rows: pa.Table, reading: DataFlags, flags: CompareFlags, options: Options
) -> tuple[str, pl.DataFrame, Files, int]:
    """Returns the leader's name, the scores, its export's files, and the number of failed runs."""
    with TemporaryDirectory(prefix="gele-ray-") as scratch, ExitStack() as stack:
        if not (is_kept := bool(options.out)):
            options = replace(options, out=f"{scratch}/results")
            stack.enter_context(cache.temporary(Path(scratch, "cache")))
        made = comparison_of(reading.with_train(rows), flags, options)
        name, failed = sweep_here(made.study, made.name, made.options, with_report=is_kept)
        results, home = StudyResults.read(Folder(options.out), name), Path(scratch, "model")
        is_adapted = any(row.adapt for row in results.index.models.values())
        about = export(results, home, refit=not (is_adapted or metric_of(results.metric).promises))
        paths = (path for path in home.rglob("*") if path.is_file())
        files = {path.relative_to(home).as_posix(): path.read_bytes() for path in paths}
        return about["origin"]["model"], recommendation_frame(Comparisons(results)), files, failed

"""A `run` for calling a training function directly, as a study would call it."""

import math
import os
import tempfile
from pathlib import Path

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import load_corpus
from gele_ray.data.dataset import Dataset
from gele_ray.models.columns import data_frame, plain_texts
from gele_ray.models.contract import Checked
from gele_ray.models.function.run import Predict, Reader, TrainingRun
from gele_ray.models.source.code import Code
from gele_ray.schedule.cost.resources import this_machine
from gele_ray.stats.function_metric import MetricFunction
from gele_ray.stats.metrics import AnyMetric, check_metric
from gele_ray.study.options import Options
from gele_ray.study.study import default_metric
from gele_ray.training.own_metric import checked_metric
from gele_ray.training.scoring import SplitLabels


def training_run(
    dataset: Dataset,
    seed: int = 1,
    *,
    metric: str | MetricFunction | None = None,
    data_folder: str | os.PathLike[str] | None = None,
    table: bool = False,
) -> TrainingRun:
    """Returns the `run` that a study of the dataset gives a function under this seed, and seeds
    this process. Its checks are scored and never stop it, and its folder is left to you.

    `table` is as for `from_function`.
    """
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"training_run takes a dataset such as labelled_texts(FILE), not {dataset!r:.80}."
        )
    folder = Options(data=None if data_folder is None else os.fspath(data_folder)).data_folder
    splits = (corpus := load_corpus(dataset, folder, None, None)).splits
    train, held_out = splits["train"], SplitLabels.of(splits["validation"], splits["train"])
    if callable(metric):
        scored_by: AnyMetric = checked_metric(Code.of(metric), corpus, dataset.name)
    else:
        check_metric(scored_by := metric or default_metric([train]))

    def check(predict: Predict, loss: float) -> Checked:
        texts = splits["validation"].examples()["text"].to_pylist()
        reader = Reader(predict, train.task, "the function", train.inputs if table else None)
        scores = reader.scores(texts if table else plain_texts(train.inputs, texts))
        answered = held_out.held_out_answers([scores], scored_by)
        score = held_out.metrics(answered, scored_by)[str(scored_by)]
        return Checked(score, score > max(run.scores, default=-math.inf), goes_on=True)

    rows = train.examples()["text"].to_pylist()
    run = TrainingRun(
        texts=plain_texts(train.inputs, rows),
        labels=SplitLabels.of(train, train).labels,
        classes=list(train.labels),
        seed=seed,
        device="cuda" if this_machine().nodes[0].gpus else "cpu",
        folder=Path(tempfile.mkdtemp(prefix="gele-ray-run-")),
        _check=check,
        _table=data_frame(train.inputs, rows) if table else None,
    )
    return run

"""The study that `gele-ray compare` writes: its source, and a budget that suits the machine."""

import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from gele_ray.common.hardware import DEFAULT_GPU_SHARE
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus
from gele_ray.models.contract import Model
from gele_ray.models.spaces import size
from gele_ray.planning import cost
from gele_ray.planning.resources import Capacity
from gele_ray.search.cell_spec import capped
from gele_ray.study.options import Options
from gele_ray.study.row import Row
from gele_ray.sweep.compare_rows import RowSource

BUDGETS = [(20, 5), (12, 5), (8, 5), (6, 5), (4, 5), (4, 3)]  # trials, seeds
LEAST_BUDGET = (0, 3)
AIM_SECONDS = {"cpu": 300, "gpu": 1800}
TUNE_UP_TO_SECONDS = 3600
_MARK = "# Written by gele-ray compare, which will not overwrite it once it is edited: "


def fitting_budget(
    chosen: Mapping[str, RowSource], corpus: Corpus, capacity: Capacity, options: Options
) -> tuple[int, int]:
    """The most trials and seeds that should take five minutes on CPUs, or half an hour on GPUs."""
    train, share = corpus.splits["train"], capacity.share(DEFAULT_GPU_SHARE, options)
    rows = [
        Row(model, train_rows=row.train_rows)
        for row in chosen.values()
        if isinstance(model := row.model(), Model)
    ]

    def seconds(trials: int, seeds: int) -> float:
        flops = 0.0
        for row in rows:
            model = capped(row.model.resolved({}), options.max_epochs)
            space = model.default_space()
            runs = trials if space is None else min(trials, size(space))
            runs += 1 if row.deterministic else seeds
            data = row.training_rows.within(train.rows), train.mean_words, len(train.labels)
            flops += runs * cost.training_flops(model, *data)
        # Not times the searches: more of them must not shrink the first, whose runs are stored.
        return cost.seconds(flops * (len(corpus.folds) or 1), share, capacity.workers(share))

    for budget in BUDGETS:
        if seconds(*budget) <= AIM_SECONDS["gpu" if share.gpus else "cpu"]:
            return budget
    return BUDGETS[-1] if seconds(*BUDGETS[-1]) <= TUNE_UP_TO_SECONDS else LEAST_BUDGET


def study_source(
    data: Mapping[str, Any],
    chosen: Mapping[str, RowSource],
    metric: str,
    budget: tuple[int, int],
    compared: str | list[tuple[str, str]],
    options: Options,
) -> str:
    """`compared` is a baseline or a list of pairs. Users' text appears only through repr."""
    kinds = ", ".join(sorted({row.kind for row in chosen.values()}))
    repeats = f", repeats={options.searches}" if options.searches else ""
    design = {"folds": options.folds, "margin": options.margin}
    lines = [
        *(["from ray import tune", ""] if any(row.space for row in chosen.values()) else []),
        "from gele_ray import Row, Search, Study",
        "from gele_ray.data import labelled_texts",
        f"from gele_ray.models import {kinds}",
        "",
        "data = labelled_texts(",
        *(f"    {name}={value!r}," for name, value in data.items()),
        ")",
        "",
        "study = Study(",
        "    datasets=[data],",
        "    models={",
        *(f"        {name!r}: {row.source()}," for name, row in chosen.items()),
        "    },",
        f"    metric={metric!r},",
        f"    search=Search(trials={budget[0]}{repeats}),",
        f"    seeds={budget[1]},",
        f"    {'baseline' if isinstance(compared, str) else 'comparisons'}={compared!r},",
        *(f"    {name}={value!r}," for name, value in design.items() if value),
        ")",
    ]
    body = "\n".join(lines).encode(errors="backslashreplace").decode() + "\n"
    return f"{_MARK}{digest(body)[:8]}\n{body}"


def write_study_file(source: str, name: str) -> Path:
    """Into the working folder, under the first name that would cost nobody's edits."""
    for number in count(1):
        path = Path(f"{name}_study{number if number > 1 else ''}.py")
        if not os.path.lexists(path):
            break
        first, _, body = (
            path.read_text("utf-8", "replace").partition("\n") if path.is_file() else ("", "", "")
        )
        if first == f"{_MARK}{digest(body)[:8]}":
            break
    path.write_text(source, encoding="utf-8")
    return path

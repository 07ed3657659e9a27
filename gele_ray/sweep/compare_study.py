"""The study that `gele-ray compare` writes: its source and its file."""

import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, Literal

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.common.whole_files import new_file
from gele_ray.data.corpus import Corpus, load_corpus
from gele_ray.data.dataset import Dataset
from gele_ray.data.labelled import OWN_SPLITS
from gele_ray.models.derived import Derived
from gele_ray.schedule.derived.answered import seen_by_exports
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from gele_ray.sweep.compare_rows import RowSource

TRIALS, SEEDS, FOLDS = 12, 3, 5
SMALL_FILE_ROWS = 3000  # up to here, one test split leaves a score open by 3 points or more
_MARK = "# Written by gele-ray compare, which will not overwrite it once it is edited: "


def suits_folds(
    dataset: Dataset, corpus: Corpus, chosen: Mapping[str, RowSource], results: Folder
) -> bool:
    """Whether to cross-validate unasked: the file is small, and every row is quick."""
    splits = [corpus.splits[name] for name in OWN_SPLITS]
    if not dataset.info().foldable or sum(split.rows for split in splits) > SMALL_FILE_ROWS:
        return False
    if not all(row.is_quick for row in chosen.values()):
        return False
    models = {name: row.model() for name, row in chosen.items()}
    derived = {name: model for name, model in models.items() if isinstance(model, Derived)}
    seen = seen_by_exports(derived, results)
    try:
        load_corpus(dataset, None, None, None, FOLDS, seen)
    except InputError:  # too few texts, groups or classes for so many folds
        return False
    return True


def study_source(
    data: Mapping[str, Any],
    chosen: Mapping[str, RowSource],
    metric: str,
    halving: bool | Literal["trials"],
    compared: str | list[tuple[str, str]],
    options: Options,
) -> str:
    """`compared` is a baseline or a list of pairs. Users' text appears only through repr."""
    kinds = ", ".join(sorted({row.kind for row in chosen.values()}))
    trials = TRIALS if options.trials is None else options.trials
    extras = {"repeats": options.searches, "halving": halving}
    search = "".join(f", {name}={value!r}" for name, value in extras.items() if value)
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
        f"    search=Search(trials={trials}{search}),",
        f"    seeds={options.seeds or SEEDS},",
        f"    {'baseline' if isinstance(compared, str) else 'comparisons'}={compared!r},",
        *(f"    {name}={value!r}," for name, value in design.items() if value),
        *(["    confirm=False,"] if options.no_confirm else []),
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
    with new_file(path.resolve()) as scratch:
        scratch.write_text(source, encoding="utf-8")
    return path

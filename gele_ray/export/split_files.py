"""Writes a dataset's splits as CSV files, so that other tools can be run on the same examples."""

import csv
import os
from itertools import chain
from pathlib import Path

from gele_ray.common.errors import InputError
from gele_ray.common.whole_files import new_files
from gele_ray.data.corpus import Corpus
from gele_ray.report.formats import inert
from gele_ray.store.studies import safe_study_name
from gele_ray.task.inputs import as_text


def write_splits(corpus: Corpus, to: Path) -> tuple[dict[str, Path], int]:
    """Returns each split's file, and how many texts got an apostrophe to keep them from being
    taken for a formula."""
    files, escaped = {name: to / f"{safe_study_name(name)}.csv" for name in corpus.splits}, 0
    with new_files(to.resolve()) as home:  # which first takes back what a killed command left
        for path in files.values():
            if os.path.lexists(path) or list(files.values()).count(path) > 1:
                raise InputError(f"{path} is there already. Write the splits to another folder.")
        for name, split in corpus.splits.items():
            rows = split.examples()
            with (home / files[name].name).open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file)
                titles = split.inputs.part_names()
                writer.writerow(["example", *map(inert, titles), *rows.column_names[2:]])
                for example, text, *rest in zip(*rows.to_pydict().values(), strict=True):
                    fields = list(chain(*split.inputs.parts(text)))
                    writer.writerow(inert(as_text(value)) for value in (example, *fields, *rest))
                    escaped += list(map(inert, fields)) != fields
    return files, escaped

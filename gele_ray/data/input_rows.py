"""Every labelled row of a dataset, with where it stands in the user's file and its other values."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Corpus, Split
from gele_ray.data.dataset import DatasetInfo
from gele_ray.data.labelled import files_of_study
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.sheet import Reading, as_text
from gele_ray.data.source import Source


@dataclass(frozen=True)
class InputRows:
    labelled: pa.Table  # text, label
    places: list[dict[str, str]]  # for each row, what finds it again
    others: list[dict[str, str]]  # and its values in the columns that the study does not read

    @classmethod
    def of_files(cls, about: DatasetInfo) -> "InputRows":
        """Reads the files as they are now, so labels that were corrected since count as such."""
        dataset = files_of_study(about)
        sources, reading = dataset.read_sources(), dataset.reading
        files = {split: Path(file) for split, file in about.files.items()}
        places, others = [], []
        for split, source in sources.items():
            is_multi_label = split != "train" and bool(sources["train"].label_form)
            rows = list(_other_values(files[split], source, reading, is_multi_label))
            named = {"file": files[split].name} if len(files) > 1 else {}
            for line, values in (rows[example] for example in source.rows["example"].to_pylist()):
                places.append({**named, "line": line})
                others.append(values)
        return cls(_joined([source.rows for source in sources.values()]), places, others)

    @classmethod
    def of_splits(cls, splits: dict[str, Split]) -> "InputRows":
        """For data that came from no file of the user's, and so is only in the cache."""
        if not Corpus(splits, []).cached:
            raise InputError(
                "The study's texts are not in this machine's cache. Run the study's command here "
                "again, which reads them and trains nothing."
            )
        tables = {name: split.examples() for name, split in splits.items()}
        places = [
            {"split": name, "example": str(example)}
            for name, rows in tables.items()
            for example in rows["example"].to_pylist()
        ]
        return cls(_joined(list(tables.values())), places, [{} for _ in places])


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(t.select(["text", "label"]).replace_schema_metadata() for t in tables)


def _other_values(
    path: Path, source: Source, reading: Reading, multi_label: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields them for each row that is not empty, in the order in which examples are numbered."""
    read = {source.label_column, *(source.text_columns if len(source.text_columns) == 1 else [])}
    with open_sheet(path, reading, multi_label) as sheet:
        titles: list[str] = []
        for title in sheet.columns:
            titles.append(f"{title}_{len(titles) + 1}" if title in titles else title)
        for line, values in sheet.rows():
            if any(spelt := list(map(as_text, values))):
                named = zip(titles, spelt, strict=False)
                yield str(line), {title: value for title, value in named if title not in read}

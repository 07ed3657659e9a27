"""Streams a file through a model: the input's rows, in order, with `predicted` and `confidence`.

They are written as CSV, TSV, JSON lines or Parquet.
"""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gele_ray.common import remote
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.terminal import ProgressBar, say
from gele_ray.common.units import place_names, plural
from gele_ray.common.whole_files import temporary_folder
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.data.readers.text_columns import open_texts
from gele_ray.export.outputs import check_replaceable, output_file
from gele_ray.export.predictor import Answer, added_columns
from gele_ray.inference.export import Export
from gele_ray.inference.scorers import CHUNK_ROWS
from gele_ray.report.formats import inert
from gele_ray.task.inputs import as_text

Answering = Callable[[Iterable[str]], Iterator[Answer]]  # one answer for each text, in order
Chunks = Iterator[list[list[Any]]]
Writer = Callable[[Path, Sheet, pa.Schema, Chunks], None]


def check_output(source: str, out: str) -> None:
    if _suffix(out) not in _WRITERS:
        raise unknown("ending", PurePath(remote.shown(out)).suffix, _WRITERS, "--out")
    if remote.is_uri(source) == remote.is_uri(out):
        given, target = (Path(remote.shown(place)).resolve() for place in (source, out))
        if target.is_relative_to(given):
            relation = "is the input file" if target == given else "lies in the input folder"
            raise InputError(f"--out {relation}, {remote.shown(source)}. Choose another.")
    if not remote.is_uri(out):
        check_replaceable(Path(out))
    elif remote.exists(out):
        raise InputError(f"{remote.shown(out)} is there already. Choose another --out.")


def predict_file(export: Export, answer: Answering, source: str, out: str, reading: Reading) -> int:
    """Writes the predictions to `out`, whole or not at all, and returns the number of rows."""
    reading, decision = replace(reading, classes=export.class_names), export.decision
    with (
        remote.on_this_disk(source) as path,
        open_texts(path, reading, export.text_columns, export.inputs) as (sheet, columns),
    ):
        total = sum(1 for _ in sheet.rows())
        used = "the text is " + " + ".join(map(repr, columns.inputs.names))
        used = used if columns.inputs.is_one_text else f"it gives {columns.inputs}"
        spilled = [at for at, row in sheet.rows() if columns.spills(row)] if columns.spill else []
        notes = [*sheet.notes, *columns.spill_warnings(sheet.name, spilled)]
        say("\n".join([f"{sheet.name}: {sheet.format}; {used}.", *map(str, notes)]))

        empty: list[int | str] = []
        added, unanswered = added_columns(decision, export.classes), 0

        def texts() -> Iterator[str]:
            for place, row in sheet.rows():
                if not (text := columns.inputs.text(columns.values(row), sheet.name, place)):
                    empty.append(place)
                yield text

        def chunks(meter: ProgressBar) -> Chunks:
            nonlocal unanswered
            # Only the texts go to the model. The rows are read again, and so keep their types.
            answers = answer(texts())
            if _suffix(out) in (".csv", ".tsv"):
                answers = _as_spelt(answers, export)
            answered = zip(sheet.rows(), answers, strict=True)
            while chunk := list(islice(answered, CHUNK_ROWS)):
                unanswered += sum(found.predicted is None for _, found in chunk)
                yield [[*row, *found[: len(added)]] for (_, row), found in chunk]
                meter.update(len(chunk))

        with ProgressBar("Predicting", total) as meter, _output(out) as scratch:
            _WRITERS[_suffix(out)](scratch, sheet, added, chunks(meter))
    if empty:
        say(f"No prediction for {plural(len(empty), 'row')} with no text ({place_names(empty)}).")
    if decision.may_abstain:
        unsure = plural(unanswered - len(empty), "row")
        say(f"The model is unsure of {unsure}, where `predicted` is empty.")
    if decision.calibration is None:
        say("This model is not calibrated, so `confidence` is empty. Its README.md says more.")
    return total


def _as_spelt(answers: Iterable[Answer], export: Export) -> Iterator[Answer]:
    """Gives the labels as the study's file spelt them, such as `TRUE` or `1.0`."""
    name_of = dict(zip(export.classes, export.class_names, strict=True)).get
    for answer in answers:
        labels = answer.predicted
        names = list(map(name_of, labels)) if isinstance(labels, list) else name_of(labels)
        yield answer._replace(predicted=names)


def _suffix(out: str) -> str:
    return PurePath(remote.shown(out)).suffix.lower()


@contextmanager
def _output(out: str) -> Iterator[Path]:
    if not remote.is_uri(out):
        with output_file(Path(out)) as scratch:
            yield scratch
        return
    with temporary_folder() as folder:
        yield (scratch := folder / "predictions")
        remote.upload(scratch, out)


def _titles(sheet: Sheet, added: pa.Schema) -> list[str]:
    """Names the output's columns. An input's own `predicted` becomes `predicted_input`."""
    titles: list[str] = []
    for title in sheet.columns:
        while title in titles or title in added.names:
            title += "_input"
        titles.append(title)
    return [*titles, *added.names]


def _spelt(value: Any) -> str:
    single = value[0] if isinstance(value, list) and len(value) == 1 else value
    return (
        (single if isinstance(single, str) else as_text(single)).encode(errors="replace").decode()
    )


def _write_delimited(
    path: Path, sheet: Sheet, added: pa.Schema, chunks: Chunks, separator: str
) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        for chunk in chain([[_titles(sheet, added)]], chunks):
            spelt = (
                [*map(_spelt, row[: -len(added)]), *map(as_text, row[-len(added) :])]
                for row in chunk
            )
            writer.writerows(map(inert, row) for row in spelt)


def _write_json_lines(path: Path, sheet: Sheet, added: pa.Schema, chunks: Chunks) -> None:
    titles = _titles(sheet, added)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in chain.from_iterable(chunks):
            values = (None if isinstance(v, float) and not math.isfinite(v) else v for v in row)
            record = dict(zip(titles, values, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _write_parquet(path: Path, sheet: Sheet, added: pa.Schema, chunks: Chunks) -> None:
    input_types: Sequence[pa.DataType] = (
        sheet.schema.types if sheet.schema else [pa.string()] * len(sheet.columns)
    )
    schema = pa.schema(zip(_titles(sheet, added), [*input_types, *added.types], strict=True))
    with pq.ParquetWriter(str(path), schema) as writer:
        for chunk in chunks:
            columns = [list(column) for column in zip(*chunk, strict=True)]
            if not sheet.schema:
                given = slice(len(sheet.columns))
                columns[given] = [list(map(_spelt, column)) for column in columns[given]]
            writer.write_table(pa.table(columns, schema=schema))


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}

"""Streams a file through a model: the input's rows, in order, with `predicted` and `confidence`."""

import csv
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.terminal import ProgressBar, say
from gele_ray.common.units import place_names, plural
from gele_ray.data.readers.sheet import Reading, Sheet, as_text
from gele_ray.data.readers.text_columns import open_texts
from gele_ray.export.outputs import check_replaceable, output_file
from gele_ray.export.predictor import CHUNK_ROWS, Predictor
from gele_ray.report.formats.spreadsheet import inert
from gele_ray.task.inputs import checked_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")

Chunks = Iterator[list[list[Any]]]
Writer = Callable[[Path, str, Sheet, pa.Schema, Chunks], None]


def check_output(source: Path, out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES:
        raise unknown("ending", out.suffix, SUFFIXES, "--out")
    if out.resolve() == source.resolve():
        raise InputError(f"--out is the input file, {source}. Choose another.")
    check_replaceable(out)


def predict_file(predictor: Predictor, source: Path, out: Path, reading: Reading) -> int:
    """Writes the predictions to `out`, whole or not at all, and returns the number of rows."""
    reading = replace(reading, classes=predictor.classes)
    with open_texts(source, reading, predictor.text_columns) as (sheet, columns):
        total = sum(1 for _ in sheet.rows())
        used = " + ".join(repr(sheet.columns[place]) for place in columns.text)
        spilled = [at for at, row in sheet.rows() if columns.spills(row)] if columns.spill else []
        notes = [*sheet.notes, *columns.spill_warnings(sheet.name, spilled)]
        say("\n".join([f"{sheet.name}: {sheet.format}; the text is {used}.", *notes]))

        empty: list[int | str] = []
        added, unanswered = added_columns(predictor), 0

        def chunks(meter: ProgressBar) -> Chunks:
            nonlocal unanswered
            rows = sheet.rows()
            while chunk := list(islice(rows, CHUNK_ROWS)):
                texts = [checked_text(columns.text_of(row), sheet.name, at) for at, row in chunk]
                empty.extend(at for (at, _), text in zip(chunk, texts, strict=True) if not text)
                answers = [answer[: len(added)] for answer in predictor.answers(texts)]
                unanswered += sum(answer[0] is None for answer in answers)
                yield [[*row, *answer] for (_, row), answer in zip(chunk, answers, strict=True)]
                meter.update(len(chunk))

        write: dict[str, Writer] = {".jsonl": _write_json_lines, ".parquet": _write_parquet}
        with ProgressBar("Predicting", total) as meter, output_file(out) as scratch:
            form = out.suffix.lower()
            write.get(form, _write_delimited)(scratch, form, sheet, added, chunks(meter))
    if empty:
        say(f"No prediction for {plural(len(empty), 'row')} with no text ({place_names(empty)}).")
    if predictor.abstains:
        unsure = plural(unanswered - len(empty), "row")
        say(f"The model is unsure of {unsure}, where `predicted` is empty.")
    if not predictor.calibrated:
        say("This model is not calibrated, so `confidence` is empty. Its README.md says more.")
    return total


def added_columns(predictor: Predictor) -> pa.Schema:
    columns = {"predicted": pa.string(), "confidence": pa.float64()}
    if predictor.multi_label:
        columns = {name: pa.list_(kind) for name, kind in columns.items()}
    return pa.schema(columns | ({"unfamiliar": pa.float64()} if predictor.abstains else {}))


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


def _write_delimited(path: Path, form: str, sheet: Sheet, added: pa.Schema, chunks: Chunks) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if form == ".tsv" else ",")
        for chunk in chain([[_titles(sheet, added)]], chunks):
            spelt = (
                [*map(_spelt, row[: -len(added)]), *map(as_text, row[-len(added) :])]
                for row in chunk
            )
            writer.writerows(map(inert, row) for row in spelt)


def _write_json_lines(
    path: Path, form: str, sheet: Sheet, added: pa.Schema, chunks: Chunks
) -> None:
    titles = _titles(sheet, added)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in chain.from_iterable(chunks):
            values = (None if isinstance(v, float) and not math.isfinite(v) else v for v in row)
            record = dict(zip(titles, values, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _write_parquet(path: Path, form: str, sheet: Sheet, added: pa.Schema, chunks: Chunks) -> None:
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

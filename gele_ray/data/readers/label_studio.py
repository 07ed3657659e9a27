"""Reads the choices and taxonomies in Label Studio's exports.

Its JSON has a record for each task. JSON-MIN and CSV are tables with a row for each annotation.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import some
from gele_ray.data.readers.columns import Columns, repeats
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.data.readers.votes import Choice, Export, Skipped, Vote, objects
from gele_ray.task.inputs import as_text, is_blank

_TOOL = "Label Studio's export"
_IN_EVERY_TABLE = {"id", "annotator", "annotation_id", "lead_time"}
_BOOKKEEPING = {*_IN_EVERY_TABLE, "created_at", "updated_at", "agreement"}
_NOT_ANNOTATED = Skipped("with no annotation", "task")


def recognise_tasks(sheet: Sheet, reading: Reading) -> Export | None:
    place = sheet.places()
    annotations = place.get("annotations", place.get("completions"))  # its name before 1.0
    data = [column for title, column in place.items() if title.startswith("data.")]
    if annotations is None or not data:
        return None
    wanted = None if reading.label == "annotations" else reading.label
    if wanted and all(map(sheet.has_column, wanted.split(","))):
        return None
    done = (annotation for _, row in sheet.rows() for annotation in objects(row[annotations]))
    if "predictions" not in place and not any("result" in annotation for annotation in done):
        return None
    texts = [place["data.text"]] if "data.text" in place else data
    return Export(_TOOL, lambda _: _task_votes(sheet, annotations, wanted), texts)


def _task_votes(sheet: Sheet, place: int, wanted: str | None) -> tuple[str, Iterator[Vote]]:
    done = (annotation for _, row in sheet.rows() for annotation in objects(row[place]))
    questions = {
        name
        for annotation in done
        if not _cancelled(annotation)
        for name in _choices_by_question(annotation)
    }
    question = _one_question(sheet, questions, wanted)

    def votes() -> Iterator[Vote]:
        for where, row in sheet.rows():
            annotations = objects(row[place])
            has_truth = any(
                annotation.get("ground_truth") and not _cancelled(annotation)
                for annotation in annotations
            )
            if not annotations:
                yield Vote(where, _NOT_ANNOTATED)
            for annotation in annotations:
                if _cancelled(annotation):
                    yield Vote(where, Skipped("marked as cancelled"))
                elif has_truth and not annotation.get("ground_truth"):
                    yield Vote(where, Skipped("beside one marked as ground truth"))
                else:
                    yield Vote(where, _choices_by_question(annotation).get(question, frozenset()))

    return question, votes()


def _cancelled(annotation: dict[str, Any]) -> bool:
    marks = (annotation.get(key) for key in ("was_cancelled", "skipped"))
    return any(as_text(mark).lower() in ("true", "1") for mark in marks)


def _choices_by_question(annotation: dict[str, Any]) -> dict[str, Choice]:
    found: dict[str, Choice] = {}
    for result in objects(annotation.get("result")):
        if (chosen := _chosen(result.get("value"))) is not None:
            name = as_text(result.get("from_name")) or "choices"
            found[name] = found.get(name, frozenset()) | chosen
    return found


def _chosen(value: Any) -> Choice | None:
    """Returns the labels in a result's value. None if it is of another kind, or about a span."""
    if not isinstance(value, dict) or value.get("start") is not None:
        return None
    chosen = value.get("choices") or value.get("taxonomy")
    if chosen is None and "choices" not in value:
        return None
    paths = chosen if isinstance(chosen, list) else [chosen]
    names = (
        " > ".join(map(as_text, choice_path if isinstance(choice_path, list) else [choice_path]))
        for choice_path in paths
    )
    return frozenset(filter(None, names))


def _one_question(sheet: Sheet, questions: Collection[str], wanted: str | None) -> str:
    if not questions:
        raise InputError(
            f"{sheet.name} is {_TOOL}, but no annotation has choices or a taxonomy for a whole "
            "text. If a column of its data holds the labels, name it with --label."
        )
    if wanted and wanted not in questions:
        raise unknown("label", wanted, sorted(questions), sheet.name)
    if not wanted and len(questions) > 1:
        raise InputError(
            f"{sheet.name} is {_TOOL}, and the label could be any of {some(sorted(questions))}. "
            "Name one with --label."
        )
    return wanted or min(questions)


def recognise_table(sheet: Sheet, reading: Reading) -> Export | None:
    place = sheet.places()
    if not place.keys() >= _IN_EVERY_TABLE or reading.label_separator:
        return None
    # JSON-MIN has `topic` for one choice and an object, so `topic.choices`, for several.
    fields: dict[str, list[int]] = {}
    for title, column in place.items():
        if title not in _BOOKKEEPING:
            fields.setdefault(sheet.columns[column].removesuffix(".choices"), []).append(column)
    if reading.label and reading.label not in fields:
        return None
    texts = [column for both in fields.values() for column in both]
    return Export(_TOOL, partial(_table_votes, sheet, fields, reading.label), texts)


def _table_votes(
    sheet: Sheet, fields: dict[str, list[int]], wanted: str | None, columns: Columns
) -> tuple[str, Iterator[Vote]]:
    place, sample = sheet.places(), sheet.sample()
    # A table does not tell the annotations from the imported data, so any column that repeats
    # could be the label.
    labels = {
        name: [label for row in sample for label in _in_cells(row, field_columns) or ()]
        for name, field_columns in fields.items()
        if field_columns[0] not in columns.text
    }
    filled = [name for name, given_labels in labels.items() if given_labels]
    likely = [name for name in filled if repeats(labels[name])] or filled
    question = _one_question(sheet, labels if wanted else likely, wanted)

    def votes() -> Iterator[Vote]:
        for where, row in sheet.rows():
            if is_blank(row):
                continue
            said = _in_cells(row, fields[question])
            if said is None:
                raise sheet.error(where, f"{question!r} holds no choices for the whole text.")
            task = f"{as_text(row[place['id']])} {columns.text_of(row)}"
            made = said or as_text(row[place["annotation_id"]])
            yield Vote(where, said if made else _NOT_ANNOTATED, task)

    return question, votes()


def _in_cells(row: Sequence[Any], field: list[int]) -> Choice | None:
    """Returns the labels in a field of a table, or None if it holds a result of another kind."""
    value = next((row[place] for place in field if as_text(row[place])), "")
    if isinstance(value, str) and value.strip().startswith(('{"', "[{", "{'")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    results = value if isinstance(value, list) else [value]
    found = [
        _chosen(result if isinstance(result, dict) else {"choices": as_text(result)})
        for result in results
    ]
    return None if None in found else frozenset().union(*filter(None, found))

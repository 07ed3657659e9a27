"""Reads chatbots' files, which list examples under their class. Each example becomes a row.

Any other list in the column of the text is the words or sentences of one text. Of YAML, only Rasa's
training data is read.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_name
from gele_ray.data.notes import Note
from gele_ray.data.readers.columns import TEXT_NAMES, choose_columns, plain_name
from gele_ray.data.readers.decoding import numbered_lines
from gele_ray.data.readers.label_forms import list_in
from gele_ray.data.readers.nested import column_of, parsed, with_fields
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.task.inputs import as_text

_EXAMPLES = {"examples", "patterns", "samples", "trainingphrases", "sampleutterances"}
_EXAMPLES_OR_TURNS = {"utterances", "phrases", "questions", "queries", "texts"}
_PARTS = {"tokens", "words", "sentences", "paragraphs", "turns", "messages"}
_BESIDE_EXAMPLES = {"description", "title"}  # of the intent
YAML_SUFFIXES = {".yml", ".yaml"}
_NOT_INTENTS = {"synonym", "regex", "lookup"}
# An entity's words in brackets, and then its (name), its {attributes}, or a [{list}, {of them}].
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^\[\]]+\}\s*\])")
_KEY = re.compile(r"\s*(- +)?[\w.-]+:(\s|$)")
_OPENS_BLOCK = re.compile(r"- +[\w.-]+:\s|[\w.-]+:\s*(#|$)")
_NESTED = re.compile(r"\s*- |\s+\S|---")


def names_examples(title: str) -> bool:
    return _name(title) in _EXAMPLES | _EXAMPLES_OR_TURNS


def with_example_rows(sheet: Sheet, reading: Reading) -> Sheet:
    """Any sheet without lists of examples is returned as it is."""
    if (place := _column_of_examples(sheet, reading)) is None:
        return sheet

    def rows() -> Iterator[SheetRow]:
        for where, row in sheet.rows():
            if not (examples := _items(row[place])):
                own = row[place] if examples is None else None
                yield where, [*row[:place], own, *row[place + 1 :]]
            for number, example in enumerate(examples or (), start=1):
                at = f"{place_name(where)} example {number}"
                yield at, [*row[:place], example, *row[place + 1 :]]

    schema = sheet.schema
    if schema and (kind := getattr(schema.types[place], "value_type", None)):
        schema = schema.set(place, pa.field(sheet.columns[place], kind))
    form = f"{sheet.format}, a row for each example in {sheet.columns[place]!r}"
    return replace(
        sheet,
        format=form,
        rows=rows,
        schema=schema,
        batches=None,
        text_among=[place],
        of_examples=True,
    )


def _column_of_examples(sheet: Sheet, reading: Reading) -> int | None:
    """A column holds examples if its name says so, or if nearly each list has a label of its own:
    read as one text, it would be all that there is of its class."""
    first = [row for _, row in islice(sheet.rows(), 100)]
    lists = [p for p in range(len(sheet.columns)) if any(_items(row[p]) for row in first)]
    if not lists:
        return None
    titled = [place for place in lists if names_examples(sheet.columns[place])]
    rivals = {plain_name(title) for p, title in enumerate(sheet.columns) if p not in lists}
    if not reading.text and len(titled) == 1 and not rivals & TEXT_NAMES - _BESIDE_EXAMPLES:
        if _name(sheet.columns[titled[0]]) in _EXAMPLES:
            return titled[0]
        reading = replace(reading, text=[str(titled[0] + 1)])
    whole = with_fields(sheet, replace(reading, classes=None))
    try:
        text = choose_columns(whole, replace(reading, classes=reading.classes or ())).text
    except InputError:  # raised again when the sheet is read
        return None
    owners = {p if p < len(sheet.columns) else column_of(sheet, whole.columns[p]) for p in text}
    if len(listed := [place for place in lists if place in owners]) != 1:
        return None
    (place,) = listed
    if (name := _name(sheet.columns[place])) in _EXAMPLES:
        return place
    # Objects under any other name are the comments or messages of one row.
    may_be = name in _EXAMPLES_OR_TURNS or (name not in _PARTS and place in text)
    return place if may_be and _one_to_a_class(whole, reading) else None


def _one_to_a_class(sheet: Sheet, reading: Reading) -> bool:
    try:
        columns = choose_columns(sheet, replace(reading, classes=None))
    except InputError:
        return False
    assert columns.label is not None
    sample = [row for row in sheet.sample() if as_text(row[columns.label])]
    if reading.label_separator or any(_items(row[columns.label]) for row in sample):
        return False
    labels = {as_text(row[columns.label]) for row in sample}
    items = [as_text(item) for row in sample for item in _items(row[columns.text[0]]) or ()]
    return (
        len(labels) > max(1, 0.7 * len(sample))
        and labels >= set(map(str, reading.classes or ()))
        and 3 * sum(map(_is_phrase, items)) > len(items)
    )


def _name(title: str) -> str:
    return plain_name(title.rpartition(".")[2])


def _is_phrase(text: str) -> bool:
    return " " in text or sum(character > "\u0e00" for character in text[:20]) > 4


def _items(value: Any) -> Sequence[Any] | None:
    """Returns the items of a list, or of a cell that spells one."""
    if isinstance(value, str) and value.startswith("["):
        if value[1:].lstrip()[:1] in ("'", '"', "]"):
            return list_in(value)
        with suppress(InputError):
            value = parsed(value)
    return value if isinstance(value, list) else None


def looks_like_yaml(lines: list[str]) -> bool:
    """Whether the lines are keys with others nested under them, which lines of text never are."""
    lines = [line for line in lines if not line.lstrip().startswith(("#", "%YAML"))]
    return (
        any(map(_KEY.match, lines[:2]))
        and any(map(_OPENS_BLOCK.match, lines))
        and all(_KEY.match(line) or _NESTED.match(line) for line in lines)
        and any(map(_NESTED.match, lines))
    )


def is_rasa_markdown(lines: list[str]) -> bool:
    return any(line.startswith("## intent:") for line in lines)


def read_rasa(path: Path, name: str, encoding: str) -> Sheet:
    rows: list[SheetRow] = []
    skipped: list[int | str] = []
    for block in _nlu_blocks(path, name, encoding):
        fields = dict(_pairs(block))
        if "intent" not in fields and fields.keys() & _NOT_INTENTS:
            continue
        intent = fields.get("intent")
        if not isinstance(intent, yaml.ScalarNode) or "examples" not in fields:
            raise _error(name, block, "expected an `intent` with its name and its `examples`.")
        if len(fields) < len(block.value):
            raise _error(name, block, "each `intent` needs a dash before it, and one `examples`.")
        for line, text in _examples(fields["examples"], name, skipped):
            rows.append((line, [_ENTITY.sub(r"\1", text).strip(), intent.value]))
    if not rows:
        raise InputError(
            f"{name} is YAML, and the only YAML that is read is Rasa's, with intents and their "
            "examples under `nlu`. Save it as JSON or CSV. If it is lines of text, give --format."
        )
    notes = []
    if skipped:
        notes.append(
            Note.of("examples_without_dash", file=name, lines=len(skipped), places=skipped)
        )
    return Sheet(name, "Rasa's training data", ["text", "intent"], lambda: iter(rows), notes)


def _nlu_blocks(path: Path, name: str, encoding: str) -> Iterator[yaml.Node]:
    """Yields nodes and not values: they know their lines, and the intent `no` stays a text."""
    content = "".join(line for _, line in numbered_lines(path, encoding))
    try:
        documents = list(yaml.compose_all(content, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{where}: not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None
    for document in documents:
        for key, value in _pairs(document):
            if key == "nlu" and isinstance(value, yaml.SequenceNode):
                yield from value.value


def _examples(node: yaml.Node, name: str, skipped: list[int | str]) -> Iterator[tuple[int, str]]:
    """Yields the examples and their lines, from a block of lines or from a list."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            text = dict(_pairs(item)).get("text", item)
            if not isinstance(text, yaml.ScalarNode):
                raise _error(name, item, "this example has no `text`. Write `examples: |` above.")
            yield item.start_mark.line + 1, text.value
    elif isinstance(node, yaml.ScalarNode) and node.style != ">":
        for place, text in enumerate(node.value.split("\n")):
            line = node.start_mark.line + (place + 2 if node.style == "|" else 1)
            if text.lstrip().startswith("-"):
                yield line, text.lstrip()[1:]
            elif text.strip():
                skipped.append(line)
    else:
        raise _error(name, node, "write `examples: |`, and then each on a line after a dash.")


def _pairs(node: yaml.Node) -> list[tuple[str, yaml.Node]]:
    """Lists a mapping's keys and values. Any other node has none."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key.value, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


def _error(name: str, node: yaml.Node, problem: str) -> InputError:
    return InputError(f"{name}, line {node.start_mark.line + 1}: {problem}")

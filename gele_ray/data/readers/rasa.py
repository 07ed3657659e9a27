"""Reads the intents in Rasa's training data, `nlu.yml`, and refuses any other YAML."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_names, plural
from gele_ray.data.readers.sheet import Sheet, SheetRow
from gele_ray.data.readers.text import numbered_lines

YAML_SUFFIXES = {".yml", ".yaml"}
_NOT_INTENTS = {"synonym", "regex", "lookup"}
# An entity's words in brackets, and then its (name), its {attributes}, or a [{list}, {of them}].
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^\[\]]+\}\s*\])")
_KEY = re.compile(r"\s*(- +)?[\w.-]+:(\s|$)")
_OPENS_BLOCK = re.compile(r"- +[\w.-]+:\s|[\w.-]+:\s*(#|$)")
_NESTED = re.compile(r"\s*- |\s+\S|---")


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
            f"{name}: skipped {plural(len(skipped), 'line')} of examples with no dash in front, as "
            f"Rasa does ({place_names(skipped)})."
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

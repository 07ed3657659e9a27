"""Reads a row's several labels: from a list, a list in a cell, separated labels, or 0/1 columns."""

import re
from collections.abc import Sequence
from typing import Any

from gele_ray.data.readers.sheet import as_text

YES, NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n", ""}
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}\\u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|.)")


def list_in(value: Any) -> list[str] | None:
    """Returns the items of a list, or of a text that spells one as JSON, Python or numpy would."""
    if isinstance(value, list):
        if any(isinstance(item, list | dict) for item in value):
            raise ValueError(
                f"{as_text(value)[:40]} is not a list of labels. Labels on spans are not read"
            )
        return list(map(as_text, value))
    text = as_text(value)
    if text[:1] + text[-1:] not in ("[]", "{}", "()") or (text[0] != "[" and text[1] not in "'\""):
        return None
    if not re.sub(_QUOTED, "", inner := text[1:-1]).strip(", \n"):
        return [as_text(_unescaped(a or b)) for a, b in re.findall(_QUOTED, inner)]
    is_numpy = re.fullmatch(r"[\d.\s]+", inner)
    return [item.strip() for item in (inner.split() if is_numpy else inner.split(","))]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2:
            return escape[0][1]
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return _ESCAPE.sub(character, text)


def are_indicators(lists: Sequence[list[str]]) -> bool:
    """Whether these are vectors such as [0, 1, 1], and not lists of the labels "0" and "1"."""
    values = {item.lower().rstrip(".") for items in lists for item in items}
    same_length = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
    return same_length and values <= {"0", "1", "0.0", "1.0", "true", "false"}


def marked(values: Sequence[Any], names: Sequence[str]) -> list[str]:
    """Returns the names whose value says yes. Raises ValueError for one that says neither."""
    said = [as_text(value).lower().rstrip(".") for value in values]
    if len(said) != len(names):
        raise ValueError(f"it has {len(said)} marks where {len(names)} were expected")
    for name, word in zip(names, said, strict=True):
        if word not in YES | NO:
            raise ValueError(f"label {name!r} is marked {word[:30]!r}, which is neither 0 nor 1")
    return [name for name, word in zip(names, said, strict=True) if word in YES]

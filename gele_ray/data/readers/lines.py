"""Reads one example to a line: fastText's format, `label text`, or text alone."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from gele_ray.common.errors import InputError
from gele_ray.data.readers.columns import repeats
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.data.readers.text import numbered_lines
from gele_ray.data.spellings import class_finder

PREFIX = "__label__"
_BURIED_PREFIX = re.compile(rf"(?i:(?<=\S){PREFIX})|(?!{PREFIX})(?i:{PREFIX})")
# What no ordinary word has: 1, -1, class_a, DESC:manner, rec.autos, [spam], #ad, or a lone sign.
_LABEL_MARK = re.compile(r"[\d_]|\w[:./-]\w|^[\[<#]|^[+-]$")


def is_fasttext(lines: list[str]) -> bool:
    return sum(line.startswith(PREFIX) or f" {PREFIX}" in line for line in lines) > len(lines) / 2


def look_like_labels(words: list[str]) -> bool:
    """Whether the words are codes, as opposed to ordinary words that can open a sentence."""
    return sum(bool(_LABEL_MARK.search(word)) for word in words) >= 0.8 * len(words)


def are_classes(words: list[str], classes: Collection[str]) -> bool:
    """Whether the words are the classes, in any spelling but that of a sentence's first word."""
    find = class_finder(classes)
    fitting = [word for word in words if word in classes or (find(word) and not word.istitle())]
    return len(fitting) >= 0.8 * len(words)


def starts_with_labels(lines: list[str], reading: Reading) -> bool:
    """Whether the first word of each line is its label."""
    words = [line.split(None, 1)[0] for line in lines]
    if reading.classes is not None:  # or "What" and "How" would be cut off a list of questions
        return are_classes(words, reading.classes)
    if not repeats(words) or any(mark in word for word in words for mark in ',;"'):
        return False
    capitals = all(len(word) > 1 and word.isupper() for word in words)  # SPAM, HAM
    stand_out = capitals and not "".join(lines).isupper()
    return look_like_labels(words) or stand_out or reading.label in ("1", "label")


def _fasttext(line: str) -> Sequence[object]:
    words = line.split()
    labels = [word.removeprefix(PREFIX) for word in words if word.startswith(PREFIX)]
    if len(labels) == 1 and words[0].startswith(PREFIX):
        return [labels[0], "".join(line.split(None, 1)[1:]).strip()]
    return [labels, " ".join(word for word in words if not word.startswith(PREFIX))]


def _label_text(line: str) -> Sequence[object]:
    return [*line.strip().split(None, 1), ""][:2]


def read_lines(path: Path, name: str, encoding: str, form: str, reading: Reading) -> Sheet:
    splitters: dict[str, tuple[str, Callable[[str], Sequence[object]]]] = {
        "fasttext": ("fastText lines", _fasttext),
        "label-text": ("lines of a label, a space and a text", _label_text),
        "lines": ("one text to a line", lambda line: [line.rstrip("\r\n")]),
    }
    described, split = splitters[form]

    def rows() -> Iterator[SheetRow]:
        for number, line in numbered_lines(path, encoding):
            if form == "fasttext" and reading.classes is None and _BURIED_PREFIX.search(line):
                raise InputError(
                    f"{name}, line {number}: {PREFIX} must be in lower case and start a word, or "
                    "its label would be read as text. Put a space before it, and no quote."
                )
            if form == "lines" or line.strip():
                yield number, split(line)

    return Sheet(name, described, ["text"] if form == "lines" else ["label", "text"], rows)

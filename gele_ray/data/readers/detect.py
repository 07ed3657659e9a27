"""Works out what kind of file a user has given, from its content first and its name second.

What is in no other format is read by the line: as fastText's, as `label text`, or as text alone.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePath

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.data.notes import Note
from gele_ray.data.readers import folders, frames, intents
from gele_ray.data.readers.annotations import MEMBER_SUFFIXES, joined_members, read_annotations
from gele_ray.data.readers.columns import LABEL_NAMES, TEXT_NAMES, plain_name, repeats
from gele_ray.data.readers.decoding import (
    find_encoding,
    first_bytes,
    numbered_lines,
    unpacked,
    zip_members,
)
from gele_ray.data.readers.grids import find_separator, read_delimited, read_excel
from gele_ray.data.readers.json_records import looks_like_json, read_json
from gele_ray.data.readers.nested import with_fields
from gele_ray.data.readers.sheet import SAMPLE_ROWS, EmptyFileError, Reading, Sheet, SheetRow
from gele_ray.data.spellings import class_finder
from gele_ray.task.tasks import Task

REGULAR_SHARE = 0.8  # of rows with one number of fields, for a file whose name does not say CSV
PREFIX = "__label__"
_BURIED_PREFIX = re.compile(rf"(?i:(?<=\S){PREFIX})|(?!{PREFIX})(?i:{PREFIX})")
# What no ordinary word has: 1, -1, class_a, DESC:manner, rec.autos, [spam], #ad, or a lone sign.
_LABEL_MARK = re.compile(r"[\d_]|\w[:./-]\w|^[\[<#]|^[+-]$")


@contextmanager
def open_sheet(
    source: Path | pa.Table, reading: Reading, task: Task | None = None
) -> Iterator[Sheet]:
    """Opens a file, a folder or a table. `task` is that of the train file, if it goes with one."""
    with ExitStack() as stack:
        sheet = _of_members(source, reading, stack) or stack.enter_context(_open(source, reading))
        if reading.classes is None or isinstance(source, Path):  # else each row has one answer
            sheet = intents.with_example_rows(sheet, reading)
        yield read_annotations(with_fields(sheet, reading), reading, task)


def _of_members(source: Path | pa.Table, reading: Reading, stack: ExitStack) -> Sheet | None:
    """Opens doccano's download, as a zip or unpacked. Returns None for anything else."""
    if not isinstance(source, Path):
        return None
    if source.is_dir() and not frames.is_saved_dataset(source):
        names = [path.name for path in folders.entries(source) if path.is_file()]
        if len(names) < len(folders.entries(source)):
            return None
    elif source.is_file() and len(names := zip_members(source)) > 1:
        names = [name for name in names if folders.is_data(PurePath(name).name)]
    else:
        return None
    for name in map(PurePath, names):  # a dataset's splits are not votes
        if name.suffix.lower() not in MEMBER_SUFFIXES or name.stem.lower() == "train":
            return None

    def files() -> Iterator[Sheet]:
        for name in names:
            path = source / name if source.is_dir() else stack.enter_context(unpacked(source, name))
            if first_bytes(path).strip(b'[]" \r\n'):  # a member may have confirmed no text
                yield _read_text(path, PurePath(name).name, reading)

    return joined_members(source.name, files())


@contextmanager
def _open(source: Path | pa.Table, reading: Reading) -> Iterator[Sheet]:
    if not isinstance(source, Path):
        yield frames.read_arrow(source, "the table")
    elif source.is_dir() and frames.is_saved_dataset(source):
        yield frames.read_saved_dataset(source)
    elif source.is_dir() and reading.classes is not None and folders.holds_parts(source):
        yield folders.read_parts(source, partial(_open, reading=reading))
    elif source.is_dir():
        yield folders.read_folder(source, reading)
    elif not source.is_file():
        raise InputError(f"{source} does not exist, or is not a regular file.")
    else:
        with unpacked(source) as path:
            with path.open("rb") as file:
                magic = file.read(4)
            if magic == b"PAR1":
                yield frames.read_parquet(path, source.name)
            elif magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
                yield read_excel(path, source.name, reading)
            else:
                yield _read_text(path, source.name, reading)


def _read_text(path: Path, name: str, reading: Reading) -> Sheet:
    encoding = reading.encoding or find_encoding(first_bytes(path))
    with path.open(encoding=encoding, errors="replace") as file:
        opening = file.read(4096).lstrip("\N{BYTE ORDER MARK}").strip().partition("\n")[0]
    suffix = path.suffix.lower()
    named_json, named_csv = suffix in (".json", ".jsonl", ".ndjson"), suffix in (".csv", ".tsv")
    if not opening and not any(line.strip() for _, line in numbered_lines(path, encoding)):
        raise EmptyFileError(name)
    if suffix in intents.YAML_SUFFIXES and not reading.format:
        sheet = intents.read_rasa(path, name, encoding)
    elif reading.format == "json" or (
        not reading.format and (named_json or (looks_like_json(opening) and not named_csv))
    ):
        sheet = read_json(path, name, encoding, reading)
    elif opening.lower().startswith(("<!doctype", "<html", "<?xml")) and not reading.format:
        raise InputError(f"{name} is an HTML or XML page, not data. Did a download go wrong?")
    else:
        sheet = _read_table_or_lines(path, name, encoding, reading, named_csv)
    if encoding != "utf-8":
        sheet.format += f", {encoding}"
    if not reading.encoding and not encoding.startswith("utf"):  # any other is always a guess
        sheet.notes.append(Note.of("encoding_guessed", file=name, encoding=encoding))
    return sheet


def _read_table_or_lines(
    path: Path, name: str, encoding: str, reading: Reading, named_csv: bool
) -> Sheet:
    sample, size = [], 0
    filled = (line for _, line in numbered_lines(path, encoding) if line.strip())
    for line in islice(filled, SAMPLE_ROWS):
        sample.append(line)
        if (size := size + len(line)) > 4 << 20:
            break
    form, separator = reading.format, reading.separator
    if not form and re.match(r"(?i)(%.*\s+)*+@relation\s.*\s+(%.*\s+)*+@attr", "".join(sample)):
        raise InputError(f"{name} is in Weka's ARFF format, which is not read. Save it as CSV.")
    if not form and not separator and not named_csv:
        if intents.looks_like_yaml(sample):
            return intents.read_rasa(path, name, encoding)
        if intents.is_rasa_markdown(sample):
            raise InputError(
                f"{name} is in Rasa's old Markdown format, which is not read. Convert it to YAML."
            )
    if not form and not separator and _is_fasttext(sample):
        form = "fasttext"
    if not separator and form in (None, "delimited"):
        found, share = find_separator(sample)
        if plain_name(sample[0]) in TEXT_NAMES:  # the header of a single column
            separator = "," if named_csv and path.suffix.lower() != ".tsv" else "\t"
        elif form or (found and _is_table(sample, found, share, reading)):
            separator = found
        elif named_csv and found and reading.classes and _is_punctuation(sample, found, reading):
            raise InputError(
                f"{name} could be one text to a line, or columns with {found!r} between them. "
                f"Say which with --format lines or --separator {found!r}."
            )
        if named_csv or form:
            separator = separator or found or ","
    if separator and form in (None, "delimited"):
        return read_delimited(path, name, encoding, separator, sample, reading)
    form = form or ("label-text" if _starts_with_labels(sample, reading) else "lines")
    return _read_lines(path, name, encoding, form, reading)


def _is_table(sample: list[str], separator: str, share: float, reading: Reading) -> bool:
    """Whether the lines are rows: they have a header, or a column of single words at one end."""
    rows = [[field.strip(" \"'\r\n") for field in line.split(separator)] for line in sample]
    known = {*TEXT_NAMES, *LABEL_NAMES}
    if any(sum(plain_name(field) in known for field in row) > 1 for row in rows[:30]):
        return True
    ends = [[row[i] for row in rows if len(row) > 1 and " " not in row[i]] for i in (0, -1)]
    ends = [words for words in ends if len(words) >= REGULAR_SHARE * len(rows)]
    if _is_punctuation(sample, separator, reading):  # "Hello, where is it" has such a column too
        ends = [words for words in ends if _are_labels_or_ids(words, reading)]
    return (bool(ends) and share > 0.5) or (separator == "\t" and share >= REGULAR_SHARE)


def _is_punctuation(sample: list[str], separator: str, reading: Reading) -> bool:
    """Whether the separator is spaced as in a sentence, and the user has named no columns."""
    as_in_csv = re.compile(rf'^"|[{separator}]([!-~]| "|\s*$)')
    spaced = sum(not as_in_csv.search(line) for line in sample) > len(sample) / 2
    is_named = reading.text or reading.columns or reading.label or reading.header
    return separator in ",;" and spaced and not is_named


def _are_labels_or_ids(words: list[str], reading: Reading) -> bool:
    if _look_like_labels(words):
        return True
    return repeats(words) if reading.classes is None else are_classes(words, reading.classes)


def _is_fasttext(lines: list[str]) -> bool:
    return sum(line.startswith(PREFIX) or f" {PREFIX}" in line for line in lines) > len(lines) / 2


def _look_like_labels(words: list[str]) -> bool:
    """Whether the words are codes, as opposed to ordinary words that can open a sentence."""
    return sum(bool(_LABEL_MARK.search(word)) for word in words) >= 0.8 * len(words)


def are_classes(words: list[str], classes: Collection[str]) -> bool:
    """Whether the words are the classes, in any spelling but that of a sentence's first word."""
    find = class_finder(classes)
    fitting = [word for word in words if word in classes or (find(word) and not word.istitle())]
    return len(fitting) >= 0.8 * len(words)


def _starts_with_labels(lines: list[str], reading: Reading) -> bool:
    """Whether the first word of each line is its label."""
    words = [line.split(None, 1)[0] for line in lines]
    if reading.classes is not None:  # or "What" and "How" would be cut off a list of questions
        return are_classes(words, reading.classes)
    if not repeats(words) or any(mark in word for word in words for mark in ',;"'):
        return False
    capitals = all(len(word) > 1 and word.isupper() for word in words)  # SPAM, HAM
    stand_out = capitals and not "".join(lines).isupper()
    return _look_like_labels(words) or stand_out or reading.label in ("1", "label")


def _fasttext(line: str) -> Sequence[object]:
    words = line.split()
    labels = [word.removeprefix(PREFIX) for word in words if word.startswith(PREFIX)]
    if len(labels) == 1 and words[0].startswith(PREFIX):
        return [labels[0], "".join(line.split(None, 1)[1:]).strip()]
    return [labels, " ".join(word for word in words if not word.startswith(PREFIX))]


def _label_text(line: str) -> Sequence[object]:
    return [*line.strip().split(None, 1), ""][:2]


def _read_lines(path: Path, name: str, encoding: str, form: str, reading: Reading) -> Sheet:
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

"""Works out what kind of file a user has given, from its content first and its name second."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePath

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.data.readers import delimited, lines, rasa
from gele_ray.data.readers.annotations import doccano
from gele_ray.data.readers.annotations.detect import read_annotations
from gele_ray.data.readers.columns import LABEL_NAMES, TEXT_NAMES, plain_name, repeats
from gele_ray.data.readers.compressed import unpacked, zip_members
from gele_ray.data.readers.examples import with_example_rows
from gele_ray.data.readers.excel import read_excel
from gele_ray.data.readers.folders import entries, is_data, read_folder
from gele_ray.data.readers.frames import read_arrow, read_parquet
from gele_ray.data.readers.json_records import looks_like_json, read_json
from gele_ray.data.readers.nested import with_fields
from gele_ray.data.readers.parts import holds_parts, read_parts
from gele_ray.data.readers.saved_dataset import is_saved_dataset, read_saved_dataset
from gele_ray.data.readers.sheet import SAMPLE_ROWS, EmptyFileError, Reading, Sheet
from gele_ray.data.readers.text import encoding_warnings, find_encoding, first_bytes, numbered_lines

REGULAR_SHARE = 0.8  # of rows with one number of fields, for a file whose name does not say CSV


@contextmanager
def open_sheet(
    source: Path | pa.Table, reading: Reading, multi_label: bool = False
) -> Iterator[Sheet]:
    """Opens a file, a folder or a table. `multi_label` says that it goes with multi-label data."""
    with ExitStack() as stack:
        sheet = _of_members(source, reading, stack) or stack.enter_context(_open(source, reading))
        if reading.classes is None or isinstance(source, Path):  # else each row has one answer
            sheet = with_example_rows(sheet, reading)
        yield read_annotations(with_fields(sheet, reading), reading, multi_label)


def _of_members(source: Path | pa.Table, reading: Reading, stack: ExitStack) -> Sheet | None:
    """Opens doccano's download, as a zip or unpacked. Returns None for anything else."""
    if not isinstance(source, Path):
        return None
    if source.is_dir() and not is_saved_dataset(source):
        names = [path.name for path in entries(source) if path.is_file()]
        if len(names) < len(entries(source)):
            return None
    elif source.is_file() and len(names := zip_members(source)) > 1:
        names = [name for name in names if is_data(PurePath(name).name)]
    else:
        return None
    for name in map(PurePath, names):  # a dataset's splits are not votes
        if name.suffix.lower() not in doccano.MEMBER_SUFFIXES or name.stem.lower() == "train":
            return None

    def files() -> Iterator[Sheet]:
        for name in names:
            path = source / name if source.is_dir() else stack.enter_context(unpacked(source, name))
            if first_bytes(path).strip(b'[]" \r\n'):  # a member may have confirmed no text
                yield _read_text(path, PurePath(name).name, reading)

    return doccano.joined_members(source.name, files())


@contextmanager
def _open(source: Path | pa.Table, reading: Reading) -> Iterator[Sheet]:
    if not isinstance(source, Path):
        yield read_arrow(source, "the table")
    elif source.is_dir() and is_saved_dataset(source):
        yield read_saved_dataset(source)
    elif source.is_dir() and reading.classes is not None and holds_parts(source):
        yield read_parts(source, partial(_open, reading=reading))
    elif source.is_dir():
        yield read_folder(source, reading)
    elif not source.is_file():
        raise InputError(f"{source} does not exist, or is not a regular file.")
    else:
        with unpacked(source) as path:
            with path.open("rb") as file:
                magic = file.read(4)
            if magic == b"PAR1":
                yield read_parquet(path, source.name)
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
    if suffix in rasa.YAML_SUFFIXES and not reading.format:
        sheet = rasa.read_rasa(path, name, encoding)
    elif reading.format == "json" or (
        not reading.format and (named_json or (looks_like_json(opening) and not named_csv))
    ):
        sheet = read_json(path, name, encoding, reading)
    elif opening.lower().startswith(("<!doctype", "<html", "<?xml")) and not reading.format:
        raise InputError(f"{name} is an HTML or XML page, not data. Did a download go wrong?")
    else:
        sheet = _read_lines(path, name, encoding, reading, named_csv)
    if encoding != "utf-8":
        sheet.format += f", {encoding}"
    if not reading.encoding:
        sheet.notes += encoding_warnings(name, encoding)
    return sheet


def _read_lines(path: Path, name: str, encoding: str, reading: Reading, named_csv: bool) -> Sheet:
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
        if rasa.looks_like_yaml(sample):
            return rasa.read_rasa(path, name, encoding)
        if rasa.is_rasa_markdown(sample):
            raise InputError(
                f"{name} is in Rasa's old Markdown format, which is not read. Convert it to YAML."
            )
    if not form and not separator and lines.is_fasttext(sample):
        form = "fasttext"
    if not separator and form in (None, "delimited"):
        found, share = delimited.find_separator(sample)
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
        return delimited.read_delimited(path, name, encoding, separator, sample, reading)
    form = form or ("label-text" if lines.starts_with_labels(sample, reading) else "lines")
    return lines.read_lines(path, name, encoding, form, reading)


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
    return separator in ",;" and spaced and not (reading.text or reading.label or reading.header)


def _are_labels_or_ids(words: list[str], reading: Reading) -> bool:
    if lines.look_like_labels(words):
        return True
    return repeats(words) if reading.classes is None else lines.are_classes(words, reading.classes)

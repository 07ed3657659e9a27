"""Recognises an annotation tool's export, and makes it a sheet with one row for each text.

Prodigy's, spaCy's and doccano's are read here, and Label Studio's in a module of its own.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import place_name
from gele_ray.data.notes import Note
from gele_ray.data.readers.columns import LABEL_NAMES, Columns, choose_columns, plain_name
from gele_ray.data.readers.label_forms import expects_one_label, list_in
from gele_ray.data.readers.label_studio import recognise_table, recognise_tasks
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.data.readers.votes import Answers, Choice, Export, Skipped, Tally, Vote, objects
from gele_ray.data.spellings import label_key, respellings, wording
from gele_ray.task.inputs import as_text, is_blank
from gele_ray.task.tasks import Task

_PRODIGY_ANSWERS = ("accept", "reject", "ignore")
_SESSION_START = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d$")
_UNNAMED = "(unnamed)"
_CATS_PREFIX = "cats."  # of the columns that a JSON object's keys become
MEMBER_SUFFIXES = {".csv", ".json", ".jsonl"}
# doccano's columns: in newer releases, and in older ones.
_DOCCANO_LAYOUTS = ({"id", "text", "label", "comments"}, {"id", "data", "label"})
_WITHOUT_COMMENTS = {"id", "text", "label"}  # between those two, and also many a plain table


def read_annotations(sheet: Sheet, reading: Reading, task: Task | None) -> Sheet:
    """Adds a column of the labels that the votes give. Any other sheet is returned as it is."""
    recognisers = (recognise_tasks, recognise_table, _prodigy, _spacy_cats, _doccano)
    export = next(filter(None, (recognise(sheet, reading) for recognise in recognisers)), None)
    if export is None:
        return sheet
    sheet = replace(sheet, format=f"{export.tool} ({sheet.format})", text_among=export.text_among)
    if reading.classes is not None:  # every row gets a prediction, whatever was said of it
        return sheet
    columns = choose_columns(sheet, Reading(text=reading.text, columns=reading.columns, classes=()))
    question, votes = export.votes(columns)
    names = {}
    if not reading.exact_labels:  # before the count, or two spellings would be a disagreement
        given = (vote.said for vote in export.votes(columns)[1])
        names = respellings(
            Counter(label for said in given if not isinstance(said, Skipped) for label in said)
        )
    tally = Tally(sheet.name, reading.exact_labels)
    tally.add(votes, names)
    labels = tally.settle(expects_one_label(reading, task))
    notes = tally.notes()
    if names:
        notes.append(Note.of("respelt", file=sheet.name, spellings=names))
    if not any(labels.values()):
        problem = f"{sheet.name}: {sheet.format} with no labelled text."
        raise InputError(" ".join([problem, *map(str, notes)]))

    def rows() -> Iterator[SheetRow]:
        return ((at, [*values, labels[at]]) for at, values in sheet.rows() if at in labels)

    return Sheet(
        sheet.name,
        sheet.format,
        [*sheet.columns, question],
        rows,
        sheet.notes + notes,
        text_among=columns.text,
        label=len(sheet.columns),
    )


def _prodigy(sheet: Sheet, reading: Reading) -> Export | None:
    """Recognises Prodigy's answers to yes-or-no questions, and its choice interface."""
    place = sheet.places()
    if "answer" not in place or not {"label", "accept"} & place.keys():
        return None
    answers = list(filter(None, (as_text(row[place["answer"]]).lower() for row in sheet.sample())))
    if sum(answer in _PRODIGY_ANSWERS for answer in answers) <= len(answers) / 2:
        return None
    if reading.label and all(map(sheet.has_column, reading.label.split(","))):
        if reading.label.lower() in ("label", "accept"):
            sheet.notes.append(Note.of("answers_unread", file=sheet.name, label=reading.label))
        return None
    return Export("Prodigy's export", partial(_prodigy_votes, sheet, reading))


def _prodigy_votes(sheet: Sheet, reading: Reading, columns: Columns) -> tuple[str, Iterator[Vote]]:
    place, wanted, spellings = sheet.places(), reading.label, set[str]()
    if wanted:
        asked = {as_text(row[place["label"]]) for _, row in sheet.rows() if "label" in place}
        spellings = asked & {wanted}
        if not reading.exact_labels:
            spellings = {label for label in asked if label_key(label) == label_key(wanted)}
        if not spellings:
            raise unknown("label", wanted, [*sorted(asked - {""}), *sheet.columns], sheet.name)

    def votes() -> Iterator[Vote]:
        kinds = set()
        for where, row in sheet.rows():
            task = {title: row[column] for title, column in place.items()}
            if is_blank(row) or (wanted and as_text(task["label"]) not in spellings):
                continue
            try:
                said = _said(task)
            except ValueError as error:
                raise sheet.error(where, str(error)) from None
            kinds.add(type(said))
            if {dict, frozenset} <= kinds:
                raise sheet.error(
                    where, "it mixes choices with yes-or-no questions. Export each apart."
                )
            # By text, because `_input_hash` has 32 bits and so collides in a large file.
            yield Vote(where, said, columns.text_of(row) or None, _labeller(task), _time(task))

    return wanted or ("accept" if "accept" in place else "label"), votes()


def _labeller(task: dict[str, Any]) -> str:
    """Names who answered. Without a named session, which is how one person uses Prodigy, the ids
    are missing or hold the time at which it was started."""
    ids = (as_text(task.get(field)) for field in ("_annotator_id", "_session_id"))
    return next((name for name in ids if name and not _SESSION_START.search(name)), _UNNAMED)


def _time(task: dict[str, Any]) -> float:
    try:
        return float(as_text(task.get("_timestamp")))
    except ValueError:  # older releases wrote none
        return 0


def _said(task: dict[str, Any]) -> Choice | Answers | Skipped:
    answer, chosen = as_text(task["answer"]).lower(), list_in(task.get("accept"))
    if answer and answer not in _PRODIGY_ANSWERS:
        raise ValueError(f"the answer {answer[:30]!r} is not accept, reject or ignore.")
    if answer in ("", "ignore"):
        return Skipped("marked 'ignore'" if answer else "with no answer")
    if chosen is None and (single := as_text(task.get("accept"))):
        chosen = [single]
    if chosen is not None:
        if answer == "reject":
            return Skipped("of rejected choices")
        return _option_names(chosen, objects(task.get("options")))
    if isinstance(task.get("label"), list):
        raise ValueError("'label' holds a list, where a yes-or-no question has one label.")
    label = as_text(task.get("label"))
    return {label: answer == "accept"} if label else Skipped("with no label")


def _option_names(chosen: Sequence[str], options: list[dict[str, Any]]) -> Choice:
    """Names the chosen options by their ids, or by their texts where the ids are only numbers."""
    texts = {as_text(option.get("id")): as_text(option.get("text")) for option in options}
    return frozenset((option.isdecimal() and texts.get(option)) or option for option in chosen)


def _spacy_cats(sheet: Sheet, reading: Reading) -> Export | None:
    """Recognises spaCy's `cats`: an object that gives each label a 0 or a 1."""
    titles = dict(enumerate(sheet.columns))
    spread = {
        p: title[len(_CATS_PREFIX) :]
        for p, title in titles.items()
        if title.startswith(_CATS_PREFIX)
    }
    # Parquet keeps the object whole, as does a list of pairs: [text, {"cats": {...}}].
    whole = [p for p, title in titles.items() if title.rpartition(".")[2] == "cats"]
    if not spread and not whole:
        return None
    if reading.label:
        if reading.label != "cats" or (sheet.has_column("cats") and not spread):
            return None
    elif any(plain_name(title) in LABEL_NAMES for title in sheet.columns):
        return None

    def cats_of(row: Sequence[Any]) -> dict[str, str]:
        found = {label: row[place] for place, label in spread.items()}
        for place in whole:
            found |= row[place] if isinstance(row[place], dict) else {}
        return {
            as_text(label): mark for label, weight in found.items() if (mark := as_text(weight))
        }

    scores = [_score(mark) for row in sheet.sample() for mark in cats_of(row).values()]
    if sum(score is not None for score in scores) <= 0.8 * len(scores):
        return None

    def votes(columns: Columns) -> Iterator[Vote]:
        for where, row in sheet.rows():
            cats = cats_of(row)
            for label, mark in cats.items():
                if _score(mark) not in (0, 1):
                    raise sheet.error(
                        where,
                        f"{label!r} has {mark[:30]!r} in 'cats', which is neither 0 nor 1. If "
                        "these are a model's scores, round them first.",
                    )
            if cats:
                yield Vote(where, {label: _score(mark) == 1 for label, mark in cats.items()})
            elif columns.text_of(row):
                yield Vote(where, Skipped("with no labels in 'cats'", "row"))

    others = [place for place in titles if place not in spread and place not in whole]
    return Export("spaCy's cats", lambda columns: ("cats", votes(columns)), others)


def _score(mark: str) -> float | None:
    """Reads a number from 0 to 1, or returns None."""
    try:
        score = float({"true": "1", "false": "0"}.get(mark.lower(), mark))
    except ValueError:
        return None
    return score if 0 <= score <= 1 else None


def _doccano(sheet: Sheet, reading: Reading) -> Export | None:
    """Recognises doccano's exports: a list of labels in JSON, or labels joined by `#` in CSV."""
    place = sheet.places()
    if not (sheet.of_members or _has_doccano_layout(sheet)):
        return None
    label, separator = place["label"], reading.label_separator
    if reading.label and reading.label.strip().lower() not in ("label", str(label + 1)):
        return None
    cells = {as_text(row[label]) for _, row in sheet.rows() if not isinstance(row[label], list)}
    joined = {cell for cell in cells if "#" in cell[1:-1]}
    is_joined = bool(joined) and all(map(_is_joined, joined))
    is_plain = reading.label or separator or not (is_joined or _has_lists(sheet))
    if is_plain and not (sheet.of_members or _repeats_examples(sheet)):
        return None

    def votes(columns: Columns) -> Iterator[Vote]:
        for where, row in sheet.rows():
            try:
                labels = _doccano_labels(row[label], separator, is_joined)
            except ValueError as error:
                raise sheet.error(where, f"{error}.") from None
            if labels or columns.text_of(row):
                # An export holds the texts that nobody has seen yet, and they look the same.
                said = frozenset(labels) or Skipped("with an empty 'label'", "row")
                yield Vote(where, said, _example(row[place["id"]], columns.text_of(row)))

    return Export(
        "doccano's export", lambda columns: ("label", votes(columns)), [_text_column(sheet)]
    )


def joined_members(name: str, files: Iterable[Sheet]) -> Sheet | None:
    """Returns one sheet with the rows of doccano's download, or None for any other files.

    It has a file for each member of the project. Their rows are votes on the same texts.
    """
    members = []
    for file in files:
        if not _has_doccano_layout(file) and not file.places().keys() >= _WITHOUT_COMMENTS:
            return None
        members.append(file)
    if not members:
        return None
    if not all(map(_has_doccano_layout, members)):
        first, *others = (set(_examples(member)) for member in members)
        if not others or any(examples != first for examples in others):
            return None
    titles: dict[str, str] = {}
    for member in members:
        for key, place in member.places().items():
            titles.setdefault(key, member.columns[place])

    def rows() -> Iterator[SheetRow]:
        for member in members:
            order = list(map(member.places().get, titles))
            for where, values in member.rows():
                row = [None if place is None else values[place] for place in order]
                yield f"{member.name} {place_name(where)}", row

    form = f"a file for each member: {members[0].format}"
    notes = [note for member in members for note in member.notes]
    return Sheet(name, form, list(titles.values()), rows, notes, of_members=True)


def _has_doccano_layout(sheet: Sheet) -> bool:
    return any(layout <= sheet.places().keys() for layout in _DOCCANO_LAYOUTS)


def _text_column(sheet: Sheet) -> int:
    place = sheet.places()
    return place["text" if "text" in place else "data"]


def _example(number: Any, text: str) -> str:
    """Returns a text that is equal in all members' rows on one example. Two projects share ids."""
    return f"{as_text(number).removesuffix('.0')} {wording(text)}"


def _examples(sheet: Sheet) -> list[int]:
    """Returns a hash of each row's id and text."""
    number, text = sheet.places()["id"], _text_column(sheet)
    pairs = ((as_text(row[number]), as_text(row[text])) for _, row in sheet.rows())
    return [hash(_example(*pair)) for pair in pairs if all(pair)]


def _repeats_examples(sheet: Sheet) -> bool:
    """Whether this is several members' files, which somebody has joined into one."""
    examples = _examples(sheet) if "Comments" in sheet.columns else []
    return len(set(examples)) < len(examples)


def _has_lists(sheet: Sheet) -> bool:
    """A list of comments under this very name is all that tells it from any other JSON."""
    place, sample = sheet.places(), sheet.sample()
    has_labels = any(isinstance(row[place["label"]], list) for row in sample)
    return (
        has_labels
        and "Comments" in sheet.columns
        and isinstance(sample[0][place["comments"]], list)
    )


def _is_joined(cell: str) -> bool:
    """Whether a cell is as doccano joins labels: sorted, and with no space beside a `#`."""
    parts = list(filter(None, cell.split("#")))
    return parts == sorted(map(str.strip, parts))


def _doccano_labels(value: Any, separator: str | None, is_joined: bool) -> list[str]:
    if isinstance(value, list):
        return list_in(value) or []
    cell = as_text(value)
    if separator in (None, "#") and is_joined and "#" in cell[1:-1]:  # "C#" is one label
        if "" in cell.split("#"):
            raise ValueError(f"a # in {cell[:40]!r} may be part of a label. Export JSONL instead")
        return cell.split("#")
    parts = [cell] if separator in (None, "none") else cell.split(separator)
    return list(filter(None, map(str.strip, parts)))

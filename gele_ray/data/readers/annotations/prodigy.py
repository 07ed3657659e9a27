"""Reads Prodigy's exports: answers to yes-or-no questions, and the choice interface."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gele_ray.common.errors import unknown
from gele_ray.data.readers.annotations.export import (
    Answers,
    Choice,
    Export,
    Skipped,
    Vote,
    objects,
    places,
    row_error,
)
from gele_ray.data.readers.columns import Columns, has_column
from gele_ray.data.readers.label_lists import list_in
from gele_ray.data.readers.sheet import Reading, Sheet, as_text
from gele_ray.data.spellings import label_key

_ANSWERS = ("accept", "reject", "ignore")
_SESSION_START = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d$")
_UNNAMED = "(unnamed)"


def recognise(sheet: Sheet, reading: Reading) -> Export | None:
    place = places(sheet)
    if "answer" not in place or not {"label", "accept"} & place.keys():
        return None
    answers = list(filter(None, (as_text(row[place["answer"]]).lower() for row in sheet.sample())))
    if sum(answer in _ANSWERS for answer in answers) <= len(answers) / 2:
        return None
    if reading.label and all(
        has_column(sheet, given_name) for given_name in reading.label.split(",")
    ):
        if reading.label.lower() in ("label", "accept"):
            sheet.notes.append(
                f"{sheet.name} looks like Prodigy's export. With --label {reading.label} its "
                "answers are not read, so a rejected label counts as true. Leave out --label to "
                "read them."
            )
        return None
    return Export("Prodigy's export", partial(_votes, sheet, reading))


def _votes(sheet: Sheet, reading: Reading, columns: Columns) -> tuple[str, Iterator[Vote]]:
    place, wanted, spellings = places(sheet), reading.label, set[str]()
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
            if not any(map(as_text, row)) or (wanted and as_text(task["label"]) not in spellings):
                continue
            try:
                said = _said(task)
            except ValueError as error:
                raise row_error(sheet, where, str(error)) from None
            kinds.add(type(said))
            if {dict, frozenset} <= kinds:
                raise row_error(
                    sheet, where, "it mixes choices with yes-or-no questions. Export each apart."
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
    if answer and answer not in _ANSWERS:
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

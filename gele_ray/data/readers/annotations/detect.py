"""Recognises an annotation tool's export, and makes it a sheet with one row for each text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gele_ray.common.errors import InputError
from gele_ray.data.readers.annotations import doccano, label_studio, prodigy, spacy_cats
from gele_ray.data.readers.annotations.export import Skipped
from gele_ray.data.readers.annotations.majority import Tally
from gele_ray.data.readers.columns import choose_columns
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.data.spellings import respelling_note, respellings

_RECOGNISERS = (
    label_studio.recognise_tasks,
    label_studio.recognise_table,
    prodigy.recognise,
    spacy_cats.recognise,
    doccano.recognise,
)


def read_annotations(sheet: Sheet, reading: Reading, multi_label: bool) -> Sheet:
    """Adds a column of the labels that the votes give. Any other sheet is returned as it is."""
    export = next(filter(None, (recognise(sheet, reading) for recognise in _RECOGNISERS)), None)
    if export is None:
        return sheet
    sheet = replace(sheet, format=f"{export.tool} ({sheet.format})", text_among=export.text_among)
    if reading.classes is not None:  # every row gets a prediction, whatever was said of it
        return sheet
    columns = choose_columns(sheet, Reading(text=reading.text, classes=()))
    question, votes = export.votes(columns)
    names = {}
    if not reading.exact_labels:  # before the count, or two spellings would be a disagreement
        given = (vote.said for vote in export.votes(columns)[1])
        names = respellings(
            Counter(label for said in given if not isinstance(said, Skipped) for label in said)
        )
    tally = Tally(sheet.name, reading.exact_labels)
    tally.add(votes, names)
    labels = tally.settle(multi_label or reading.label_separator not in (None, "none"))
    notes = tally.notes()
    if names:
        notes.append(f"{sheet.name}: {respelling_note(names)}")
    if not any(labels.values()):
        raise InputError(" ".join([f"{sheet.name}: {sheet.format} with no labelled text.", *notes]))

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

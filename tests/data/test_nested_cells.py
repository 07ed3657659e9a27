"""Objects in a cell are never a text, and a list of examples under a class is a row for each."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gele_ray import InputError
from gele_ray.data.readers.frames import to_arrow
from gele_ray.data.readers.sheet import SAMPLE_ROWS, Reading
from gele_ray.data.readers.text_columns import open_texts, texts_of
from gele_ray.data.source import read_source

LABELS = ["rail", "road"] * 6
ASKED = [f"when does number {n} leave" for n in range(12)]
CHATS = [
    {
        "chat": [
            {"role": "user", "content": text, "desk": label},
            {"role": "agent", "content": f"ask the {label} desk", "desk": label},
            {"role": "user", "content": "thanks", "desk": label},
        ],
        "label": label,
    }
    for text, label in zip(ASKED, LABELS, strict=True)
]
USERS_WORDS = [f"{text} thanks" for text in ASKED]
INTENTS = {
    "greet": ["good morning", "hello there", "hi"],
    "leave": ["see you", "bye for now", "good night"],
    "thank": ["many thanks", "much obliged", "cheers mate"],
}
EXAMPLES = [(text, intent) for intent, texts in INTENTS.items() for text in texts]
FORMS = ["json", "jsonl", "parquet", "json.csv", "python.csv", "numpy.csv", "pandas", "polars"]


def saved(folder, form, records):
    path = folder / f"f.{form}"
    if form in ("pandas", "polars"):
        return to_arrow({"pandas": pd, "polars": pl}[form].DataFrame(records))
    if form == "parquet":
        pl.DataFrame(records).write_parquet(path)
    elif form == "json.csv":
        cells = pd.DataFrame(records).map(lambda v: v if isinstance(v, str) else json.dumps(v))
        cells.to_csv(path, index=False)
    elif form.endswith("csv"):
        frame = pl.DataFrame(records).to_pandas() if "numpy" in form else pd.DataFrame(records)
        frame.to_csv(path, index=False)
    else:
        path.write_text(
            json.dumps(records) if form == "json" else "\n".join(map(json.dumps, records))
        )
    return path


def read(source, **reading):
    rows = read_source(source, Reading(**reading)).rows
    return list(zip(rows["text"].to_pylist(), rows["label"].to_pylist(), strict=True))


def predicted(source, remembered, classes=("rail", "road")):
    with open_texts(source, Reading(classes=classes), remembered) as (sheet, columns):
        rows = [row for _, row in sheet.rows()]
        if sheet.schema:  # as `predict` writes them
            pa.table(list(map(list, zip(*rows, strict=True))), schema=sheet.schema)
        return list(map(columns.text_of, rows))


@pytest.mark.parametrize("form", FORMS)
def test_a_list_of_objects_gets_a_question_and_a_named_field_is_read_alone(tmp_path, form):
    source = saved(tmp_path, form, CHATS)
    for text in ([], ["chat"], ["chat.contents"]):
        with pytest.raises(InputError, match=r"'chat\.user\.content' \(such as 'when does.*--text"):
            read(source, text=text)
    assert read(source, text=["chat.user.content"]) == list(zip(USERS_WORDS, LABELS, strict=True))
    assert read(source, text=["chat.content"])[0][0] == f"{ASKED[0]} ask the rail desk thanks"
    assert predicted(source, ["chat.user.content"]) == USERS_WORDS
    with pytest.raises(InputError, match="--text"):
        predicted(source, ["text"])


@pytest.mark.parametrize("form", FORMS)
def test_fields_at_any_depth_are_the_text_the_label_and_the_date(tmp_path, form):
    records = [
        {"mail": {"part": {"body": text, "desk": {"name": label}, "sent": "2024-05-06"}}, "n": 1}
        for text, label in zip(ASKED, LABELS, strict=True)
    ]
    source, names = saved(tmp_path, form, records), {"text": ["mail.part.body"]}
    with pytest.raises(InputError, match=r"'mail\.part\.body'"):
        read(source)
    names |= {"label": "mail.part.desk.name", "date": "mail.part.sent"}
    assert read(source, **names) == list(zip(ASKED, LABELS, strict=True))
    assert predicted(source, ["mail.part.body"]) == ASKED


@pytest.mark.parametrize("form", ["parquet", "json.csv"])
def test_an_object_is_no_label(tmp_path, form):
    records = [
        {"text": text, "label": {"name": label, "score": 0.5}}
        for text, label in zip(ASKED, LABELS, strict=True)
    ]
    with pytest.raises(InputError, match=r"no labels.*'label\.name'.*--label FIELD"):
        read(saved(tmp_path, form, records))


def test_pairs_and_maps_are_objects_and_lists_of_words_are_not(tmp_path):
    def table(cell, kind=None):
        return pa.table({"text": pa.array(map(cell, ASKED), kind), "label": LABELS})

    rows = list(zip(ASKED, LABELS, strict=True))
    maps = table(lambda text: {"body": text, "stars": "5"}, pa.map_(pa.string(), pa.string()))
    pairs = saved(tmp_path, "json", [{"text": [[text, 5]], "label": y} for text, y in rows])
    spelt = table(lambda text: str([(text, 5)]))
    for source, field in ((maps, "text.body"), (pairs, "text.1"), (spelt, "text.1")):
        with pytest.raises(InputError, match=f"has objects in 'text'.*'{field}'"):
            read(source)
        assert read(source, text=[field]) == rows
    assert read(table(lambda text: [text.split()[:2], [None, *text.split()[2:]]])) == rows


def test_objects_beyond_the_sample_and_a_cell_cut_short_are_refused(tmp_path):
    records = [{"text": f"trip {n}", "label": LABELS[n % 2]} for n in range(SAMPLE_ROWS)]
    with pytest.raises(InputError, match="holds objects, and is no text"):
        read(saved(tmp_path, "jsonl", [*records, {"text": [{"stars": 5}], "label": "rail"}]))
    cut = [*CHATS, {"chat": '[{"role": "user", "cont', "label": "rail"}]
    with pytest.raises(InputError, match=r"line 14: .* is not whole JSON"):
        read(saved(tmp_path, "json.csv", cut), text=["chat.content"])


def test_a_text_that_happens_to_spell_an_object_stays_a_text(tmp_path):
    rows = [*zip(ASKED, LABELS, strict=True), ('{"error": 500}', "rail")]
    assert read(saved(tmp_path, "json.csv", [{"text": t, "label": y} for t, y in rows])) == rows
    for given in ([rows[-1][0]], [{"text": rows[-1][0]}]):
        assert list(texts_of(given, ["text"], LABELS)) == [rows[-1][0]]


def test_new_rows_are_read_by_their_field_and_never_whole(tmp_path):
    field = ["chat.user.content"]
    assert list(texts_of([*CHATS, {"chat": []}], field, LABELS)) == [*USERS_WORDS, ""]
    assert list(texts_of([{"chat": []}], field, LABELS)) == [""]
    assert predicted(saved(tmp_path, "jsonl", CHATS[:1]), field) == USERS_WORDS[:1]
    for given in ([row["chat"] for row in CHATS], [{"text": row["chat"]} for row in CHATS]):
        with pytest.raises(InputError, match="objects"):
            list(texts_of(given, ["text"], LABELS))


def intents(label, examples, **others):
    return [{label: name, examples: texts, **others} for name, texts in INTENTS.items()]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "records",
    [
        intents("tag", "patterns", responses=["one moment please", "right away"]),
        intents("intent", "utterances", answers=["one moment please"]),
        intents("name", "training_phrases"),
        intents("label", "said"),
    ],
)
def test_each_example_under_an_intent_is_a_row(tmp_path, form, records):
    source = saved(tmp_path, form, records)
    assert read(source) == EXAMPLES
    found = read_source(source, Reading())
    assert "a row for each example" in str(found.described) and not found.notes
    assert found.shortcuts == []
    if form not in ("pandas", "polars"):
        assert predicted(source, found.inputs.names, INTENTS) == [text for text, _ in EXAMPLES]


@pytest.mark.parametrize(
    "document",
    [
        INTENTS,
        {"intents": INTENTS, "language": "en"},
        {name: {"examples": texts, "reply": None} for name, texts in INTENTS.items()},
        {"intents": intents("intent", "examples"), "entities": [{"entity": "city"}]},
        {"intents": [{"tag": intent, "patterns": [text]} for text, intent in EXAMPLES]},
    ],
)
def test_other_layouts_of_intents(tmp_path, document):
    assert read(saved(tmp_path, "json", document)) == EXAMPLES


def test_lists_of_any_length_and_examples_that_are_objects(tmp_path):
    uneven = {**INTENTS, "question": ["is it far"], "other": []}
    source = read_source(saved(tmp_path, "json", uneven), Reading())
    assert source.rows["text"].to_pylist() == [*(text for text, _ in EXAMPLES), "is it far"]
    assert list(map(str, source.notes)) == ["f.json: left out 1 row with no text (record 5)."]
    records = [
        {"intent": name, "examples": [{"text": text, "of": name.upper()} for text in texts]}
        for name, texts in INTENTS.items()
    ]
    with pytest.raises(InputError, match=r"'examples\.text'"):
        read(path := saved(tmp_path, "json", records))
    assert read(path, text=["examples.text"], label="intent") == EXAMPLES
    found = read(path, text=["examples.text"], label="examples.of")
    assert found == [(text, intent.upper()) for text, intent in EXAMPLES]


@pytest.mark.parametrize("title", ["text", "utterances", "sentences"])
def test_the_sentences_or_words_of_one_text_stay_one_row(tmp_path, title):
    records = [{title: [t, "thanks"], "label": y} for t, y in zip(ASKED, LABELS, strict=True)]
    assert read(saved(tmp_path, "json", records)) == list(zip(USERS_WORDS, LABELS, strict=True))
    words = [{title: t.split(), "label": y} for t, y in zip(ASKED, LABELS[:2], strict=False)]
    assert read(saved(tmp_path, "json", words)) == list(zip(ASKED, LABELS[:2], strict=False))


def test_columns_as_lists_and_examples_beside_a_text_are_no_intents(tmp_path):
    rows = list(zip(ASKED, LABELS, strict=True))
    assert read(saved(tmp_path, "json", {"satz": ASKED, "art": LABELS})) == rows
    records = [{"text": t, "label": y, "examples": ["one such", "another"]} for t, y in rows]
    assert read(saved(tmp_path, "json", records)) == rows
    given = intents("tag", "patterns")
    assert len(list(texts_of(given, ["patterns"], list(INTENTS)))) == len(given)

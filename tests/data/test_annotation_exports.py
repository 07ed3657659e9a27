"""The exports of Label Studio, Prodigy, spaCy and doccano."""

import csv
import json
import zipfile

import pytest

from gele_ray import InputError
from gele_ray.data import labelled_texts
from gele_ray.data.readers.columns import choose_columns
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.sheet import Reading


@pytest.fixture
def write(tmp_path):
    def write(records, name="f.jsonl"):
        with (tmp_path / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                writer = csv.DictWriter(file, sorted({key for own in records for key in own}))
                writer.writeheader()
                for own in records:
                    nested = {
                        k: json.dumps(v) for k, v in own.items() if isinstance(v, list | dict)
                    }
                    writer.writerow(own | nested)
            elif name.endswith(".json"):
                json.dump(records, file, indent=1)
            else:
                file.writelines(json.dumps(own) + "\n" for own in records)
        return tmp_path / name

    return write


def read(path, **options):
    """Returns each text's label, and the notes."""
    source = labelled_texts(path, **options).read_sources()["train"]
    pairs = list(
        zip(source.rows["text"].to_pylist(), source.rows["label"].to_pylist(), strict=True)
    )
    assert len(pairs) == len(dict(pairs))
    return dict(pairs), " ".join(map(str, source.notes))


def annotation(*chosen, question="mood", kind="choices", **more):
    result = {"from_name": question, "type": kind, "value": {kind: list(chosen)}}
    return {"result": [result] if chosen else [], "was_cancelled": False, **more}


def task(text, *annotations):
    return {"id": 1, "data": {"text": text, "label": "old"}, "annotations": annotations}


def table_row(number, mood, **more):
    own = {"id": number, "annotator": 1, "annotation_id": 7, "lead_time": 2.5, "created_at": "May"}
    return {"text": f"t{number}", **own, **({"mood": mood} if mood else {}), **more}


def question(text, label, answer, **more):
    return {"text": text, "label": label, "answer": answer, **more}


GLAD, SAD = annotation("glad"), annotation("sad")
TASKS = [
    task("agreed", GLAD, GLAD),
    task("outvoted", GLAD, SAD, SAD),
    task("tied", GLAD, SAD),
    task("cancelled", annotation("sad", was_cancelled=True), GLAD),
    task("unseen"),
    task("truth", SAD, SAD, annotation("glad", ground_truth=True)),
]


def test_label_studio_takes_the_majority_and_names_what_it_skips(write):
    labels, notes = read(write(TASKS, "f.json"))
    assert labels == {"agreed": "glad", "outvoted": "sad", "cancelled": "glad", "truth": "glad"}
    for note in (
        "1 text on which labellers disagree got the majority's answer (record 2)",
        "no majority, and so no label (record 3)",
        "cancelled did not count (record 4)",
        "left out 2 rows with no label (record 3, record 5)",
    ):
        assert note in notes
    plain = read(write(TASKS), label="data.label")[0]
    assert set(plain.values()) == {"old"} and "agreed" in plain


def test_several_choices_are_settled_label_by_label(write):
    a, b, c, both = annotation("a"), annotation("b"), annotation("c"), annotation("a", "b")
    tasks = [task("1", both, a, b), task("2", both, a), task("3", a, b, c), task("4", annotation())]
    assert read(write(tasks))[0] == {"1": ["a", "b"], "4": []}


def test_a_taxonomy_and_a_second_question(write):
    paths = annotation(["home", "garden"], question="shelf", kind="taxonomy")
    path = write([task("t", {"result": paths["result"] + GLAD["result"]})], "f.json")
    assert read(path, label="shelf")[0] == {"t": "home > garden"}
    with pytest.raises(InputError, match=r"'mood', 'shelf'\. Name one with --label"):
        read(path)
    spans = {"result": [{"value": {"start": 0, "end": 1, "choices": ["a"]}}]}
    with pytest.raises(InputError, match="no annotation has choices"):
        read(write([task("t", spans)], "f.json"))


@pytest.mark.parametrize("name", ["f.json", "f.csv"])
def test_label_studio_tables_have_a_row_for_each_annotation(write, name):
    rows = [table_row(1, "glad"), table_row(2, "sad"), table_row(1, "sad"), table_row(1, "sad")]
    rows += [table_row(3, None, annotation_id=None), table_row(4, "glad")]
    assert read(write(rows, name))[0] == {"t1": "sad", "t2": "sad", "t4": "glad"}
    rows += [table_row(5, {"choices": ["sad", "glad"]}), table_row(6, [{"taxonomy": [["a", "b"]]}])]
    labels, _ = read(write(rows, name))
    assert labels["t5"] == ["glad", "sad"] and labels["t6"] == ["a > b"] and "t3" not in labels
    imported = write([{**row, "label": "old"} for row in rows], name)
    with pytest.raises(InputError, match="'label', 'mood'"):
        read(imported)
    assert read(imported, label="mood")[0] == labels


@pytest.mark.parametrize("name", ["f.jsonl", "f.csv"])
def test_a_rejected_label_is_not_a_true_one(write, name):
    answers = {"a": "accept", "b": "reject", "c": "ignore"}
    rows = [question(text, "SPAM", answer) for text, answer in answers.items()]
    labels, notes = read(path := write(rows, name))
    assert labels == {"a": "SPAM", "b": "not SPAM"} and "1 annotation marked 'ignore'" in notes
    assert "a rejected label counts as true" in read(path, label="label")[1]
    with pytest.raises(InputError, match=r"line \d: the answer 'maybe'"):
        read(write([*rows, question("d", "SPAM", "maybe")], name))


def test_prodigy_labellers_have_one_vote_each(write):
    votes = [("a", "x", "accept"), ("a", "y", "reject"), ("b", "x", "accept"), ("b", "x", "reject")]
    votes += [("c", "x", "accept"), ("c", "y", "reject"), ("c", "z", "accept")]
    rows = [question(text, "S", answer, _annotator_id=who) for text, who, answer in votes]
    assert read(write(rows))[0] == {"b": "not S", "c": "S"}


def test_several_questions_about_one_text(write):
    rows = [question("1", "A", "accept"), question("1", "B", "reject")]
    rows += [question("2", "B", "accept"), question("3", "A", "reject")]
    labels, notes = read(write(rows))
    assert labels == {"1": "A", "2": "B"} and "counted as not labelled (line 4)" in notes
    rows += [question("4", "A", "accept"), question("4", "B", "accept")]
    assert read(write(rows))[0] == {"1": ["A"], "4": ["A", "B"]}
    assert read(write(rows), label="A")[0] == {"1": "A", "3": "not A", "4": "A"}


def test_a_misspelt_label_is_not_a_second_question(write):
    path = write([question("a", "SPAM", "reject"), question("b", "Spam", "accept")])
    assert read(path)[0] == read(path, label="spam")[0] == {"a": "not SPAM", "b": "SPAM"}
    assert read(path, exact_labels=True)[0] == {"b": "Spam"}
    with pytest.raises(InputError, match="'01' for some texts and '1' for others"):
        read(write([question("a", "1", "reject"), question("b", "01", "accept")]))


def test_two_spellings_are_no_disagreement(write):
    shouted = annotation("GLAD")
    path = write([task("1", GLAD, shouted), task("2", GLAD, shouted, SAD), task("3", GLAD)])
    assert read(path)[0] == dict.fromkeys("123", "glad")
    assert read(path, exact_labels=True)[0] == {"3": "glad"}
    cats = [{"a": 1, "b": 0}, {"A": 0, "b": 1}, {"a": 1, "B": 0}]
    path = write([{"text": f"t{i}", "cats": marks} for i, marks in enumerate(cats)])
    assert read(path)[0] == {"t0": "a", "t1": "b", "t2": "a"}


@pytest.mark.parametrize("name", ["f.jsonl", "f.csv"])
@pytest.mark.parametrize("session", ["2026-03-0{}_09-30-00", "spam-2026-03-0{}_09-30-00", ""])
def test_an_unnamed_labellers_corrections_count(write, name, session):
    def answer(text, said, day):
        who = session.format(day) or None
        return question(text, "S", said, _annotator_id=who, _session_id=who, _timestamp=day)

    rows = [answer("a", "accept", 1), answer("a", "reject", 2)]
    rows += [answer("b", "accept", 3), answer("b", "reject", 1), answer("b", "reject", 2)]
    labels, notes = read(write(rows, name))
    assert labels == {"a": "not S", "b": "S"} and "disagree" not in notes


def test_prodigy_choices(write):
    options = [{"id": 0, "text": "cold"}, {"id": "HOT", "text": "Hot!"}]
    answers = [([0], "accept"), (["HOT"], "accept"), ([0], "reject"), ([], "accept")]
    rows = [
        {"text": f"t{i}", "options": options, "accept": chosen, "answer": answer}
        for i, (chosen, answer) in enumerate(answers)
    ]
    assert read(write(rows))[0] == {"t0": "cold", "t1": "HOT"}
    rows[0]["accept"] = [0, "HOT"]
    assert read(write(rows))[0] == {"t0": ["HOT", "cold"], "t1": ["HOT"], "t3": []}
    with pytest.raises(InputError, match="line 5: it mixes"):
        read(write([*rows, question("t", "A", "accept")]))


@pytest.mark.parametrize(
    ("cats", "expected"),
    [
        ([{"a": 1, "b": 0}, {"b": 1}, {}, {"a": 0, "b": 0}], {"t0": "a", "t1": "b"}),
        ([{"a": 1.0, "b": 1.0}, {"b": 1.0}, {"a": 0, "b": 0}], {"t0": ["a", "b"], "t2": []}),
        ([{"a": 1, "b": 1}, {"b": 1}], {"t0": ["a", "b"], "t1": ["b"]}),
        ([{"a": True}, {"a": False}], {"t0": "a", "t1": "not a"}),
    ],
)
def test_spacy_cats(write, cats, expected):
    records = [{"text": f"t{i}", "cats": own} for i, own in enumerate(cats)]
    pairs = [[own["text"], {"cats": own["cats"]}] for own in records]
    for source in (write(records), write(pairs, "f.json"), records):
        assert read(source)[0] == expected


def test_scores_are_refused_and_a_test_file_follows_train(write):
    with pytest.raises(InputError, match=r"record 1: 'a' has '0\.7'"):
        read(write([{"text": "t", "cats": {"a": 0.7, "b": 0.3}}]))
    train = write([{"text": "t", "cats": {"a": 1, "b": 1}}])
    cats = [{"a": 1, "b": 0}, {"a": 1}, {"a": 0, "b": 0}]
    test = write([{"text": "u", "cats": own} for own in cats], "test.jsonl")
    found = labelled_texts(train, test=test).read_sources()["test"]
    assert found.rows["label"].to_pylist() == [["a"], []]


def test_doccano(write):
    sets = [["a"], ["a", "b"], [], ["C#"]]
    rows = [{"id": i, "text": f"t{i}", "label": own, "Comments": []} for i, own in enumerate(sets)]
    joined = [{**row, "label": "#".join(row["label"]), "Comments": ""} for row in rows]
    for path in (write(rows), write(joined, "f.csv")):
        labels, notes = read(path)
        assert labels == {"t0": ["a"], "t1": ["a", "b"], "t3": ["C#"]} and "no label" in notes
    with pytest.raises(InputError, match="may be part of a label"):
        read(write([{**joined[0], "label": "C##Go"}], "f.csv"))
    with pytest.raises(InputError, match=r"line 1: .* spans"):
        read(write([{**rows[0], "label": [[0, 1, "PLACE"]]}, rows[1]]))


MEMBERS = {
    "first": [["a"], ["a"], ["a"], [], []],
    "second": [["a"], ["b"], ["b"], ["b"], []],
    "third": [[], ["B"], [], [], []],
}


def member_files(write, suffix, text="text", comments=True, members=MEMBERS):
    spell = "#".join if suffix == ".csv" else list
    more = {"Comments": []} if comments else {}
    return [
        write(
            [
                {"id": i, text: f"t{i}", "label": spell(said), **more}
                for i, said in enumerate(votes)
            ],
            name + suffix,
        )
        for name, votes in members.items()
    ]


def zipped(files):
    with zipfile.ZipFile(path := files[0].with_name("download.zip"), "w") as archive:
        for file in files:
            archive.write(file, file.name)
    return path


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".json"])
@pytest.mark.parametrize("layout", [("text", True), ("text", False), ("data", False)])
def test_doccanos_file_for_each_member_holds_votes(write, tmp_path, suffix, layout):
    files = [*member_files(write, suffix, *layout), write([], f"idle{suffix}")]
    expected = {"t0": "a", "t1": "b", "t3": "b"}
    assert read(tmp_path)[0] == expected
    labels, notes = read(path := zipped(files))
    assert labels == read(path, label="label")[0] == expected
    assert f"no majority, and so no label (first{suffix} " in notes


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_members_files_that_were_joined_or_have_several_labels(write, tmp_path, suffix):
    joined = b"".join(file.read_bytes() for file in member_files(write, suffix))
    (path := tmp_path / f"joined{suffix}").write_bytes(joined)
    assert read(path)[0] == {"t0": "a", "t1": "b", "t3": "b"}
    members = {"x": [["a", "b"], ["a"]], "y": [["a", "b"], ["a", "c"]], "z": [["a"], ["a"]]}
    path = zipped(member_files(write, suffix, members=members))
    assert read(path)[0] == {"t0": ["a", "b"], "t1": ["a"]}


def test_a_members_file_that_went_through_a_spreadsheet(write):
    first, *others = member_files(write, ".csv")
    first.write_text("ID;Text;Label;COMMENTS\n1.0;t1!;a;\n2.0;t2!;a;\n")
    assert read(zipped([first, *others]))[0] == {"t1!": "b", "t0": "a", "t3": "b"}


def test_members_are_not_splits_and_splits_are_not_members(write):
    first, second, _ = member_files(write, ".csv")
    with pytest.raises(InputError, match="for doccano, its zip"):
        labelled_texts(first, test=second).read(None, [])
    parts = [write([{"id": 1, "text": name, "label": "a"}], f"{name}.csv") for name in "xy"]
    for files in (parts, member_files(write, ".csv", members={"train": [["a"]], "test": [["b"]]})):
        with pytest.raises(InputError, match="several files"):
            read(zipped(files))


@pytest.mark.parametrize(
    "other",
    [
        {"answer": "by post"},
        {"cats": 3},
        {"cats": {"tabby": 1}},
        {"annotations": [{"note": "x"}], "data": {"size": 1}},
        {"id": 1, "Comments": ""},
    ],
)
def test_plain_files_with_a_tools_column_names_stay_plain(write, other):
    labels = {"a": "room #2", "b": "hall"}
    rows = [{"text": text, "label": label, **other} for text, label in labels.items()]
    assert read(write(rows)) == (labels, "")


def test_predicting_keeps_every_row_of_an_export(write):
    reading, texts = Reading(classes=["a"]), [own["data"]["text"] for own in TASKS]
    unseen = [{**task(text), "predictions": []} for text in texts]
    asked = [question(text, "A", "ignore") for text in texts * 2]
    for records, expected in ((TASKS, texts), (unseen, texts), (asked, texts * 2)):
        with open_sheet(write(records), reading) as sheet:
            columns = choose_columns(sheet, reading)
            assert [columns.text_of(row) for _, row in sheet.rows()] == expected

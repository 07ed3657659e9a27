"""Rasa's training data, and other YAML."""

import gzip

import pytest
import yaml

from gele_ray import InputError
from gele_ray.data import labelled_texts

NLU = """\
version: "3.1"
# Shop assistant
nlu:
- intent: buy
  examples: |
    - get me [two](count:2) [pears]{"entity": "fruit", "role": "item"}
    # - not yet
    - note: a [plum][{"entity": "fruit"}, {"entity": "colour"}] #1 [sic] (ripe)

- regex: count
  examples: |
    - \\d+
- lookup: fruit
  examples: |
    - pear
- intent: no
  metadata:
    mood: firm
  examples:
  - text: |
      not [today](day)
    metadata:
      mood: kind
- intent: faq/price
  examples: |
    - how much
stories:
- story: one
  steps:
  - intent: buy
"""
EXPECTED = [
    ("get me two pears", "buy"),
    ("note: a plum #1 [sic] (ripe)", "buy"),
    ("not today", "no"),
    ("how much", "faq/price"),
]


def read(path, **options):
    source = labelled_texts(path, **options).read_sources()["train"]
    rows = [(row["text"], row["label"]) for row in source.rows.to_pylist()]
    return rows, list(map(str, source.notes))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("nlu.yml", NLU.encode()),
        ("NLU.YAML", NLU.replace("\n", "\r\n").encode("utf-8-sig")),
        (
            "nlu.txt",
            NLU.replace("# Shop assistant\n", "")
            .replace("version", "---\nversion")
            .encode("utf-16"),
        ),
        ("nlu.yml.gz", gzip.compress(NLU.encode())),
    ],
    ids=["plain", "windows", "unnamed", "packed"],
)
def test_intents_are_read_without_entity_marks(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    rows, (note,) = read(tmp_path / name)
    assert rows == EXPECTED and "skipped 1 line" in note and "(line 7)" in note


def test_files_that_were_joined_or_written_by_a_program(tmp_path):
    (path := tmp_path / "nlu.yml").write_text(NLU + NLU + "---\n" + NLU)
    assert read(path)[0] == EXPECTED * 3
    path.write_text(yaml.dump(yaml.load(NLU, yaml.BaseLoader)))
    assert read(path)[0] == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.yml", "- text: a b\n  label: x\n" * 9, "only YAML that is read is Rasa's"),
        ("f.txt", "glad:\n" + "  - a b\n" * 9, "only YAML that is read is Rasa's"),
        ("domain.yml", "intents:\n" + "- buy\n" * 9, "only YAML that is read is Rasa's"),
        ("f.yml", NLU.replace("- regex", "\t- regex"), "line 10: not valid YAML"),
        ("f.yml", NLU.replace("intent: no", "intnet: no"), "line 16: expected an `intent`"),
        ("f.yml", NLU.replace("- intent: faq", "  intent: faq"), "line 16: .* needs a dash"),
        ("f.yml", NLU.replace("examples: |", "examples: >"), r"line 5: write `examples: \|`"),
        ("nlu.md", "## intent:buy\n" + "- a b\n" * 9, "Rasa's old Markdown"),
    ],
    ids=range(8),
)
def test_anything_else_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_projects_folder_is_not_a_file_for_each_class(tmp_path):
    for name in ("nlu.yml", "rules.yml"):
        (tmp_path / name).write_text(NLU)
    with pytest.raises(InputError, match=r"such as nlu\.yml\. Name one"):
        read(tmp_path)


def test_lines_whose_labels_end_in_a_colon_are_not_yaml(tmp_path):
    (path := tmp_path / "f.txt").write_text("SPAM: a b\n HAM: c d\n" * 5)
    assert read(path)[0][:2] == [("a b", "SPAM:"), ("c d", "HAM:")]

"""`gele-ray suspects`."""

import csv
import random
from pathlib import Path

import pytest

from gele_ray import Study
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import LinearSvm, NgramSvm
from tests.support import TINY, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

FLIPPED = {7, 60, 111, 130}
ROWS = [
    [f"00{n}", f"{text}\n." if n == 3 else text, ["no", "yes"][int(label) ^ (n in FLIPPED)], "=1+1"]
    for n, (text, label) in enumerate(labelled(150, 0))
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows, header=("id", "message", "verdict", "line")):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return name


def suspects(data=None, model=None):
    if data:
        sweep_here(Study(datasets=[data], models={"m": model or LinearSvm()}, seeds=1), "results")
    assert main(["suspects", "--to", "out.csv"]) == 0
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_every_row_is_there_with_its_line_and_columns_and_the_flipped_ones_first(capsys):
    write("train.csv", [*ROWS[:5], [], ["x", "no label", "", ""], *ROWS[5:120]])
    files = {"test": write("test.csv", ROWS[120:]), "text": "message", "label": "verdict"}
    found = suspects(labelled_texts("train.csv", **files))
    assert len(found) == 150 and {int(row["id"]) for row in found[:4]} == FLIPPED
    assert all(row["label"] != row["suggested"] for row in found[:4])
    assert list(found[0]) == [
        "file",
        "line",
        "text",
        "label",
        "suggested",
        "doubt",
        "id",
        "line_input",
    ]
    for row in found:
        line = Path(row["file"]).read_text().splitlines()[int(row["line"]) - 1]
        assert line.startswith(f"{row['id']},") and row["line_input"] == "'=1+1"
    assert "do not delete test rows" in capsys.readouterr().out

    corrected = [*ROWS[120:130], [*ROWS[130][:2], "no", ""], *ROWS[131:]]
    write("test.csv", corrected)
    assert "00130" not in [row["id"] for row in suspects()[:10]]
    Path("train.csv").rename("moved.csv")
    assert main(["suspects", "--to", "out.csv"]) == 2
    assert "train.csv is not there" in capsys.readouterr().err


def test_a_frame_and_a_study_of_networks_alone():
    found = suspects(labelled_texts([{"text": row[1], "label": row[2]} for row in ROWS]), TINY)
    assert {int(row["example"]) for row in found[:4]} == FLIPPED


def test_several_labels():
    rows = [[row[1], f"{row[2]}|{'film' if 'film' in row[1] else 'other'}"] for row in ROWS]
    found = suspects(labelled_texts(write("t.csv", rows, ["text", "labels"]), label_separator="|"))
    assert len({row["text"] for row in found[:8]} & {ROWS[n][1] for n in FLIPPED}) == 4


def test_it_replaces_no_file_of_the_users(capsys):
    before = Path(write("out.csv", ROWS)).read_bytes()
    assert main(["suspects", "--to", "out.csv"]) == 2 and Path("out.csv").read_bytes() == before
    assert "is there already" in capsys.readouterr().err


def test_three_quarters_of_planted_flips_are_among_twice_as_many_rows(real_data):
    lines = (real_data / "wild/trec/TREC.train").read_text("latin-1").splitlines()[:2000]
    rows = [[n, line.split(" ", 1)[1], line.split(":")[0]] for n, line in enumerate(lines)]
    rng, classes = random.Random(0), {row[2] for row in rows}
    for n in (flipped := rng.sample(range(2000), 80)):
        rows[n][2] = rng.choice(sorted(classes - {rows[n][2]}))
    found = suspects(labelled_texts(write("t.csv", rows, ["id", "text", "label"])), NgramSvm())
    assert len({int(row["id"]) for row in found[:160]} & set(flipped)) >= 60

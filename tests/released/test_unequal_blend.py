"""Studies from before blends were tested on equal rows and metrics were chosen from the data.

Never regenerate `format-2-blend/`: commit 25765b1 wrote it.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from gele_ray import read_results
from gele_ray.schedule.changes import changes
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from tests.released.unequal_blend import STUDIES
from tests.support import sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-2-blend/results", tmp_path / "results")


def reasons(study, name, folder):
    return changes(Schedule(study, name, Options(out=str(folder))))


def test_a_blend_that_had_more_rows_keeps_its_score_and_wins_nothing(results):
    found = read_results(results, "twins")
    assert found.scores.filter(split="test")["mean"].to_list() == pytest.approx([0.7, 0.7, 0.9])
    assert found.verdicts["model", "verdict", "reason"].rows() == [
        ("twin", "no evidence", None),
        ("Blend", "no verdict", "Blend trained on more rows"),
    ]
    assert found.recommendation["ruled_out_by"].is_null().all()
    assert "Within Blend, MNB and twin also trained on the validation rows" in str(found)


def test_a_rerun_says_why_and_blends_the_stored_runs_on_equal_rows(results):
    first, why = reasons(STUDIES["twins"], "twins", results)
    assert first == "Computing Blend again: its members' training rows changed."
    assert "MNB and twin also trained on the validation rows, and its rivals did not" in why
    assert not sweep_here(STUDIES["twins"], results, "twins").trained
    found = read_results(results, "twins").recommendation
    assert found["test"].to_list() == pytest.approx([0.7] * 3)
    assert found["test_refitted"].to_list() == [pytest.approx(0.9), None, None]


def test_the_plan_names_a_new_metric_and_a_new_order_of_classes(results):
    study = STUDIES["ratings"]
    first, metric, order = reasons(study, "ratings", results)
    assert first == "Training MNB again: the metric and the order of the classes of stars changed."
    assert "macro-F1" in metric and "metric='accuracy'" in metric and "1, 2, 10" in order
    assert reasons(replace(study, metric="accuracy"), "ratings", results) == [
        "Training MNB again: the order of the classes of stars changed.",
        order,
    ]


def test_the_plan_does_not_blame_the_files_for_splits_that_a_release_changed(results):
    (data,) = STUDIES["twins"].datasets
    train, validation, test = data.splits.values()
    moved = {"train": train[2:], "validation": validation + train[:2], "test": test}
    said = reasons(
        replace(STUDIES["twins"], datasets=[replace(data, splits=moved)]), "twins", results
    )
    assert said[0] == "Training MNB again: the splits of cued changed."
    assert any("the splits can change even where the files did not" in line for line in said)

"""The plan's reasons for training again, where the data or its splits have changed."""

from dataclasses import replace

import pytest

from gele_ray import Study
from gele_ray.data import corpus, labelled_texts
from gele_ray.data.labelled import LabelledTexts
from gele_ray.schedule import study_index
from gele_ray.schedule.changes import changes
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from tests.support import Scripted, sweep_here

ROWS = [{"text": f"t {n} {'ab'[n % 2]}", "label": "ab"[n % 2]} for n in range(60)]
STUDY = Study(datasets=[labelled_texts(ROWS)], models={"m": Scripted()}, seeds=1)


@pytest.fixture
def reasons(tmp_path, no_timing):
    sweep_here(STUDY, tmp_path)
    return lambda **new: changes(
        Schedule(replace(STUDY, **new), "study", Options(out=str(tmp_path)))
    )


def test_each_change_by_the_user_is_named_and_more_seeds_are_none(reasons):
    for new, cause in [
        ({"datasets": [labelled_texts(ROWS[2:])]}, "the data of texts"),
        ({"folds": 3}, "the number of folds"),
        ({"metric": "mcc"}, "the metric"),
    ]:
        assert reasons(**new) == [f"Training m again: {cause} changed."]
    assert reasons(seeds=2) == []


def test_other_splits_of_the_same_data_are_put_down_to_the_release(reasons, monkeypatch):
    split = LabelledTexts.split

    def without_a_row(*arguments):
        return [splits | {"train": splits["train"].slice(1)} for splits in split(*arguments)]

    monkeypatch.setattr(LabelledTexts, "split", without_a_row)
    monkeypatch.setattr(corpus, "REVISION", -1)
    monkeypatch.setattr(study_index, "SPLIT_REVISION", -1)
    first, why = reasons()
    assert first == "Training m again: the splits of texts changed." and "earlier release" in why


def test_a_models_new_revision_is_named(reasons, monkeypatch):
    monkeypatch.setattr(Scripted, "revision", 2)
    assert reasons() == ["Training m again: the way in which it is fitted changed."]

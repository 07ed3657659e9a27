"""The metric of a study that names none."""

import pytest

from gele_ray import Study
from gele_ray.data import labelled_texts
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study, shipped_studies
from tests.released.unequal_blend import cued
from tests.support import Scripted

TAGS = [{"text": f"text {n}", "labels": ["a", "b"][: n % 3]} for n in range(30)]
DATA = {
    "even": cued((30, 6, 6), "aab", name="even"),
    "skewed": cued((32, 8, 8), "aaab", name="skewed"),
    "tags": labelled_texts(TAGS, name="tags"),
}


@pytest.mark.parametrize(
    ("datasets", "swept", "metric"),
    [
        ("even", None, "accuracy"),
        ("skewed", None, "macro_f1"),
        ("tags", None, "micro_f1"),
        ("even tags", None, "micro_f1"),
        ("tags skewed", None, "macro_f1"),
        ("even skewed", ["even"], "macro_f1"),
    ],
)
def test_it_suits_all_of_the_studys_data(tmp_path, datasets, swept, metric):
    study = Study(datasets=[DATA[name] for name in datasets.split()], models={"m": Scripted()})
    plan = Schedule(study, "study", Options(out=str(tmp_path), datasets=swept))
    assert {job.metric for cell in plan.cells for job in cell.waiting.values()} == {metric}


def test_every_shipped_study_names_its_own():
    assert all(load_study(path).metric for path in shipped_studies().values())

import pytest
from sklearn.metrics import cohen_kappa_score

from gele_ray import Search, Study, run_study
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes
from tests.sweep.test_own_metric import ratings

pytestmark = pytest.mark.cluster


def test_a_lambda_guides_the_same_search_on_ray_as_in_this_process(tmp_path):
    study = Study(
        datasets=[labelled_texts(ratings().drop("author"))],
        models={"MNB": NaiveBayes()},
        metric=lambda labels, predicted: cohen_kappa_score(labels + 1, predicted + 1) - 2,
        search=Search(trials=3),
    )
    here, on_ray = (run_study(study, out=tmp_path / e, executor=e) for e in ("serial", "ray"))
    columns = ["run_id", "status", "validation_score", "test_score"]
    assert on_ray.runs[columns].equals(here.runs[columns])
    assert on_ray.recommendation["low", "high"].equals(here.recommendation["low", "high"])

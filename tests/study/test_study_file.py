import pytest

from gele_ray.study.study_file import load_study, shipped_studies
from tests.support import ROOT


@pytest.mark.parametrize("name", shipped_studies())
def test_every_shipped_study_loads_and_is_in_the_manual(name):
    assert len(load_study(shipped_studies()[name]).models) > 1
    assert f"`{name}`" in (ROOT / "docs/reference/shipped.md").read_text()


def test_todays_sentiment_study_shares_runs_with_the_papers():
    names = ("sentiment_today", "sentiment_transfer")
    today, paper = (load_study(shipped_studies()[name]) for name in names)
    assert all(today.models[row] == paper.models[row] for row in ("MNB", "LSVM", "DBERT"))
    spaces = (
        {name: own.categories for name, own in study.search.space.items()}
        for study in (today, paper)
    )
    assert next(spaces) == next(spaces) and today.search.trials == paper.search.trials


@pytest.mark.parametrize(
    ("name", "models", "datasets"),
    [
        ("table4", 14, 8),
        ("table5", 14, 3),
        ("concat_ablation", 5, 2),
        ("window_size", 24, 1),
        ("table7", 18, 3),
    ],
)
def test_shipped_studies(name, models, datasets):
    study = load_study(shipped_studies()[name])
    assert (len(study.models), len(study.datasets)) == (models, datasets)
    assert (study.search.trials, study.seeds) == (12, 5)

"""The report claims only what happened."""

import pytest
from ray import tune

from gele_ray import Search, Study, read_results
from gele_ray.report.methods import methods_paragraph
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.recommendation import Recommendation, recommend
from gele_ray.store.index import SpeedEntry
from tests.support import Scripted, numbered, sweep_here


def test_the_choice_is_on_validation_even_where_test_disagrees(tmp_path):
    models = {"A": Scripted(curve=(0.9,), on_test=0.7), "B": Scripted(curve=(0.8,), on_test=0.95)}
    sweep_here(Study(datasets=[numbered()], models=models, seeds=3), tmp_path)
    printed = str(read_results(tmp_path))
    assert "Use A, which leads on validation. Its accuracy is 70.0 on test (95%" in printed
    assert "Validation and test disagree, as test favours B (+25.0)." in printed


@pytest.mark.parametrize(
    ("trials", "batch", "said"),
    [
        (4, 2, "ran 4 trials of a random search,"),
        (6, 6, "ran 6 trials of a random search,"),
        (7, 3, "ran 6 trials of a random search and then 1 of Optuna's TPE ("),
    ],
)
def test_tpe_is_credited_with_the_trials_that_it_chose(tmp_path, monkeypatch, trials, batch, said):
    from optuna.samplers import TPESampler

    modelled, sample = [], TPESampler._sample
    monkeypatch.setattr(TPESampler, "_sample", lambda *a: modelled.append(1) or sample(*a))
    search = Search({"x": tune.uniform(0, 1)}, trials=trials, batch=batch)
    study = Study(datasets=[numbered()], models={"m": Scripted()}, search=search, seeds=1)
    methods = methods_paragraph(Comparisons(sweep_here(study, tmp_path).results))
    assert said in methods and ("TPE" in methods) == bool(modelled)


@pytest.mark.parametrize(
    ("rates", "passes", "fastest"),
    [((100, 150), 5, ["B", "A"]), ((100, 250), 5, ["B"]), ((100, 500), 1, [])],
)
def test_a_row_is_the_fastest_only_by_a_clear_margin(tmp_path, no_timing, rates, passes, fastest):
    study = Study(datasets=[numbered()], models={"A": Scripted(), "B": Scripted(x=0.69)}, seeds=3)
    found = recommend(Comparisons(sweep_here(study, tmp_path).results), "numbered")
    speeds = {name: SpeedEntry("", rate, 1, passes) for name, rate in zip("AB", rates, strict=True)}
    assert Recommendation(**{**vars(found), "speeds": speeds}).fastest == fastest

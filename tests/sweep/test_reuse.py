"""Running a command again is the one way to resume, extend and share."""

import json
import shutil

import pytest
from ray import tune

from gele_ray import Search, Study
from gele_ray.report.scores import score_table
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.lookup import scales_of
from gele_ray.results.stored import StudyResults
from gele_ray.search.suggestions import Suggestions
from gele_ray.store.folder import Folder
from tests.support import Scripted, numbered, sweep_here

A, B = Scripted(x=0.2), Scripted(x=0.2, curve=[0.8])


def study(models, **others):
    search = Search({"x": tune.uniform(0, 1)}, trials=6)
    return Study(
        **{"datasets": [numbered()], "search": search, "seeds": 2, **others}, models=models
    )


def trained(outcome):
    return sorted((job.stage, job.seed) for job in outcome.trained)


def test_the_same_command_trains_nothing(tmp_path):
    assert len(sweep_here(study({"a": A}), tmp_path).trained) == 8
    again = sweep_here(study({"a": A}), tmp_path)
    assert not again.trained and len(again.results.runs) == 8


def test_more_seeds_and_trials_train_only_the_new_ones(tmp_path):
    sweep_here(study({"a": A}), tmp_path, trials=5)
    assert trained(sweep_here(study({"a": A}), tmp_path, trials=5, seeds=3)) == [("final", 3)]
    assert trained(sweep_here(study({"a": A}), tmp_path, trials=8)).count(("search", 0)) == 3


def test_names_and_order_do_not_matter(tmp_path):
    sweep_here(study({"a": A, "b": B}), tmp_path)
    renamed = study({"second": B, "first": A}, datasets=[numbered(name="moved")])
    assert not sweep_here(renamed, tmp_path, name="another").trained


def test_a_model_and_its_copy_share_their_runs(tmp_path):
    outcome = sweep_here(study({"a": A, "copy": A}), tmp_path)
    assert len(outcome.trained) == 8 and len(outcome.results.runs) == 16


def test_a_new_test_set_repeats_the_finals_but_not_the_search(tmp_path):
    sweep_here(study({"a": A}), tmp_path)
    wider = study({"a": A}, datasets=[numbered(extra=["cross"])])
    assert trained(sweep_here(wider, tmp_path)) == [("final", 1), ("final", 2)]


def test_recorded_trials_outlive_a_change_of_sampler(tmp_path, monkeypatch):
    sweep_here(study({"a": A}), tmp_path)
    monkeypatch.setattr(Suggestions, "_draw", lambda *_: {"x": 0.4321})
    assert not sweep_here(study({"a": A}), tmp_path).trained


def test_the_study_keeps_the_cells_of_earlier_filters(tmp_path):
    both = study({"a": A, "b": B}, datasets=[numbered(), numbered(50, "other")])
    sweep_here(both, tmp_path, models=["a"], datasets=["other"])
    results = sweep_here(both, tmp_path, models=["b"], datasets=["numbered"]).results
    assert {key[:2] for key in results.cells} == {("other", "a"), ("numbered", "b")}
    assert results.score("other", "a").seeds == 2


@pytest.mark.parametrize(
    "changed",
    [
        study({"a": A.but(patience=3), "b": B}),
        study({"b": B}),
        study({"a": A, "b": B}, metric="macro_f1"),
        study({"a": A, "b": B}, datasets=[numbered(60)]),
    ],
    ids=["settings", "removed", "metric", "data"],
)
def test_a_cell_that_no_longer_matches_the_study_leaves_its_folder(tmp_path, changed):
    sweep_here(study({"a": A, "b": B}), tmp_path)
    assert set(sweep_here(changed, tmp_path, models=["b"]).results.runs["model"]) == {"b"}


def test_finals_are_those_of_the_latest_completed_budget(tmp_path):
    marker = tmp_path / "fault"
    shaky = study({"a": A.but(fails_if_exists=str(marker))})
    sweep_here(shaky, tmp_path, trials=0)
    marker.touch()
    results = sweep_here(shaky, tmp_path, trials=4).results
    assert vars(results.cell("numbered", "a").budget) == {"trials": 0, "seeds": 2}
    assert results.score("numbered", "a").mean == pytest.approx(40)
    assert len(results.runs.filter(status="failed")) == 2
    marker.unlink()
    results = sweep_here(shaky, tmp_path, trials=4).results
    assert vars(results.cell("numbered", "a").budget) == {"trials": 4, "seeds": 2}
    assert set(results.runs["status"]) == {"done"}


def test_a_fault_holds_up_its_own_cell_and_divergence_is_a_result(tmp_path):
    models = {"raises": A.but(fate="raise"), "diverges": A.but(fate="diverge"), "sound": A}
    runs = sweep_here(study(models), tmp_path).results.runs
    assert runs.filter(model="raises")["cause"].to_list() == ["RuntimeError: scripted fault"] * 2
    assert runs.filter(model="diverges")["status"].to_list() == ["diverged"] * 8
    assert "nan by step 1" in runs.filter(model="diverges")["cause"][0]
    assert runs.filter(model="sound")["status"].to_list() == ["done"] * 8
    assert [job.model.fate for job in sweep_here(study(models), tmp_path).trained] == ["raise"] * 2


def test_a_diverged_trial_is_never_chosen(tmp_path):
    search = Search({"fate": tune.choice(["diverge", "learn"])})
    hopeless = study({"a": Scripted(curve=[0.0], fate="diverge")}, search=search)
    finals = sweep_here(hopeless, tmp_path).results.runs.filter(stage="final")
    assert [json.loads(params) for params in finals["params"]] == [{"fate": "learn"}] * 2


def test_scales_lie_apart_and_the_largest_comes_first(tmp_path):
    for scale in ({"max_train": 10}, {}, {"max_train": 50, "max_epochs": 1}):
        sweep_here(study({"a": A}), tmp_path, trials=0, **scale)
    names = [results.name for results in scales_of(Folder(tmp_path), "study")]
    assert names == ["study", "study@train50-epochs1", "study@train10"]


@pytest.mark.parametrize(("keep", "seeds"), [("none", []), ("first", [1]), ("all", [1, 2])])
def test_which_runs_keep_their_weights(tmp_path, keep, seeds):
    runs = sweep_here(study({"a": A}), tmp_path, keep_weights=keep).results.runs
    kept = [
        s
        for s, path in runs.select("seed", "path").rows()
        if (tmp_path / path / "weights.safetensors").exists()
    ]
    assert kept == seeds


def test_a_moved_folder_is_whole(tmp_path, private_cache):
    expected = score_table(Comparisons(sweep_here(study({"a": A}), tmp_path / "here").results))
    shutil.move(tmp_path / "here", tmp_path / "there")
    shutil.rmtree(private_cache)
    assert (
        score_table(Comparisons(StudyResults.read(Folder(tmp_path / "there"), "study"))) == expected
    )


def test_a_damaged_study_file_is_rebuilt_without_training(tmp_path):
    sweep_here(study({"a": A}), tmp_path)
    (tmp_path / "studies/study/study.json").write_text('{"cel')
    again = sweep_here(study({"a": A}), tmp_path)
    assert not again.trained and len(again.results.runs) == 8

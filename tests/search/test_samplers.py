"""A study's own Optuna sampler."""

import json
import pickle
import random
from dataclasses import replace

import optuna
import pytest
from optuna import samplers
from ray import tune

from gele_ray import InputError, Search, Study
from gele_ray.models.spaces import read_space
from gele_ray.report.methods import methods_paragraph
from gele_ray.results.comparisons import Comparisons
from gele_ray.schedule.scope import Plugin
from gele_ray.search.samplers import seeded
from gele_ray.search.suggestions import Suggestions
from tests.support import Scripted, numbered, out_of_order, sweep_here

SPACE = read_space({"kind": tune.choice(["a", "b", [1, 2]]), "x": tune.uniform(0, 1)})
MAKERS = {
    "random": samplers.RandomSampler,
    "qmc": lambda: samplers.QMCSampler(scramble=True),
    "tpe": lambda: samplers.TPESampler(n_startup_trials=3),
    "genetic": lambda: samplers.NSGAIISampler(population_size=4),
    "fixed": lambda: samplers.PartialFixedSampler({"kind": "b"}, samplers.RandomSampler()),
}


def score(params):
    return -abs(params["x"] - 0.3) + (params["kind"] == "b")


def searched(sampler, budget=12, recorded=(), search=0, batch=2, written=0.5):
    plugin = Plugin.of(sampler, seeded)
    own, start = seeded(plugin.value, search, plugin.key), {"kind": "a", "x": written}
    suggestions = Suggestions(SPACE, start, budget, batch, json.dumps, list(recorded), sampler=own)
    while asked := suggestions.ask():
        for params in asked:
            suggestions.tell(params, score(params))
    return list(suggestions.asked.values())


@pytest.mark.filterwarnings("ignore")
def test_a_seeded_sampler_suggests_what_it_does_in_plain_optuna():
    def objective(trial):
        trial.suggest_categorical("kind", SPACE["kind"].values)
        trial.suggest_float("x", 0, 1)
        return score(trial.params)

    def make():
        return samplers.TPESampler(seed=5, n_startup_trials=3)

    plain = optuna.create_study(direction="maximize", sampler=make())
    plain.enqueue_trial({"kind": "a", "x": 0.5})
    plain.optimize(objective, n_trials=10)
    ours = searched(make(), 10, batch=1)
    assert [p["kind"] for p in ours] == [trial.params["kind"] for trial in plain.trials]
    assert [p["x"] for p in ours] == pytest.approx([t.params["x"] for t in plain.trials], rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_without_a_seed_a_search_repeats_and_resumes_and_the_next_one_differs(make):
    whole = searched(make())
    assert len(whole) == 12 and searched(make()) == whole
    assert searched(make(), recorded=whole[:7]) == whole
    second = searched(make(), search=1)
    assert searched(make(), search=1) == second and second[1:3] != whole[1:3]


def test_a_samplers_seed_counts_in_every_search_and_in_the_key():
    one, two = samplers.RandomSampler(1), samplers.RandomSampler(2)
    assert len({str(searched(s, search=n)) for s in (one, two) for n in (0, 1)}) == 4
    assert Plugin.of(one, seeded).key == Plugin.of(samplers.RandomSampler(1), seeded).key
    assert Plugin.of(one, seeded).key != Plugin.of(two, seeded).key


def test_recorded_trials_stand_where_the_sampler_would_now_draw_others():
    earlier = searched(samplers.RandomSampler(1), 5)
    resumed = searched(samplers.RandomSampler(2), recorded=earlier)
    assert resumed[:5] == earlier and len(resumed) == 12


@pytest.mark.parametrize("written", [0.5, 7])
def test_a_grid_is_tried_whole_and_then_ends_the_search(written):
    found = searched(samplers.GridSampler({"kind": ["a", "b"], "x": [0.1, 0.5]}), written=written)
    assert sorted(tuple(params.values()) for params in found) == [
        (kind, x) for kind in "ab" for x in (0.1, 0.5)
    ]


@pytest.mark.parametrize(
    ("grid", "said"), [({"x": [0.1]}, "kind, is not found"), ({"kind": "a", "x": [3]}, "outside")]
)
def test_a_grid_that_does_not_fit_the_space_is_refused(grid, said):
    with pytest.raises(InputError, match=f"GridSampler cannot search the space.*{said}"):
        searched(samplers.GridSampler(grid))


def test_a_study_with_a_sampler_is_the_same_after_any_stop_and_is_described(tmp_path):
    def tried(outcome):
        return outcome.results.runs.filter(stage="search")["params"].to_list()

    search = Search({"x": tune.uniform(0.3, 1.1)}, trials=6, sampler=samplers.RandomSampler())
    study = Study(datasets=[numbered()], models={"m": Scripted()}, search=search, seeds=1)
    whole = out_of_order(study, tmp_path / "a", random.Random(0))
    sweep_here(study, tmp_path / "b", stop_after=3)
    resumed = sweep_here(study, tmp_path / "b")
    assert tried(resumed) == tried(whole) and len(resumed.trained) == 4
    assert "6 trials with RandomSampler" in methods_paragraph(Comparisons(whole.results))
    by_tpe = sweep_here(replace(study, search=replace(search, sampler=None)), tmp_path / "b")
    assert tried(by_tpe)[1:] != tried(whole)[1:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_search_keeps_its_key_on_the_way_to_the_drivers_process(make):
    sent = pickle.loads(pickle.dumps(Search({"x": tune.uniform(0, 1)}, sampler=make())))
    assert Plugin.of(sent.sampler, seeded).key == Plugin.of(make(), seeded).key

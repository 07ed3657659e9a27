"""A difference is confirmed, with more searches or seeds, before it is claimed."""

from dataclasses import dataclass, replace

import pytest
from ray import tune

from gele_ray import Search, Study, grid, read_results
from gele_ray.models import Blend, FineTuned, Transformer
from tests.support import Scripted, numbered, sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")

SEARCH = Search({"x": tune.uniform(0.69, 0.71)}, trials=2)


@dataclass(frozen=True, kw_only=True)
class LuckyOnce(Scripted):
    """Ten points better in its first search than in any other."""

    family = "lucky once"

    def start(self, train, seed, hardware):
        return Scripted.start(self.but(curve=[0.8 if seed < 100 else 0.7]), train, seed, hardware)


@dataclass(frozen=True, kw_only=True)
class Fragile(Scripted):
    family, may_fail = "fragile", True

    failing_seeds: tuple[int, ...] = (0,)

    def start(self, train, seed, hardware):
        model = self.but(fate="diverge") if seed in self.failing_seeds else self
        return Scripted.start(model, train, seed, hardware)


def study(**rows):
    rows = {"base": Scripted(curve=[0.7]), **(rows or {"good": Scripted(curve=[0.9])})}
    return Study(datasets=[numbered(400)], models=rows, search=SEARCH, seeds=3)


def verdicts(folder):
    return dict(read_results(folder).verdicts["model", "verdict"].rows())


def searches(folder):
    runs = read_results(folder).runs
    return {model: rows["search"].n_unique() for (model,), rows in runs.group_by("model")}


def test_only_the_rows_that_differ_are_searched_again_and_luck_is_found_out(tmp_path):
    three = study(
        good=Scripted(curve=[0.9]), same=Scripted(curve=[0.7], patience=9), lucky=LuckyOnce()
    )
    sweep_here(three, tmp_path, no_confirm=True)
    assert verdicts(tmp_path)["good"] == verdicts(tmp_path)["lucky"] == "ahead as tuned here"
    assert "Ahead of base as tuned here: good" in (printed := str(read_results(tmp_path)))
    assert "↑" not in printed.partition("(commonest")[0]
    assert sweep_here(three, tmp_path, dry_run=True).schedule.unfinished
    assert len(sweep_here(three, tmp_path).trained) == 3 * 2 * (2 + 3)
    assert verdicts(tmp_path) == {"good": "better", "same": "no evidence", "lucky": "no evidence"}
    assert searches(tmp_path) == {"base": 3, "good": 3, "lucky": 3, "same": 1}
    for flags in ({}, {"no_confirm": True}):
        assert not sweep_here(three, tmp_path, **flags).schedule.has_work
        assert verdicts(tmp_path)["good"] == "better"


@pytest.mark.parametrize("forbidden", ["by the study", "by a number of searches"])
def test_the_user_can_forbid_it(tmp_path, forbidden):
    if forbidden == "by the study":
        sweep_here(replace(study(), confirm=False), tmp_path, margin=5)
    else:
        sweep_here(study(), tmp_path, searches=1, margin=5)
    found = read_results(tmp_path).verdicts["verdict", "within_margin"].row(0)
    assert found == ("ahead as tuned here", "no worse as tuned here")
    assert searches(tmp_path) == {"base": 1, "good": 1}


def test_stopped_midway_it_claims_nothing_and_ends_where_one_sweep_does(tmp_path):
    once = sweep_here(study(), tmp_path / "once").trained
    parts = sweep_here(study(), tmp_path / "stopped", stop_after=16).trained
    assert verdicts(tmp_path / "stopped") == {"good": "ahead as tuned here"}
    parts += sweep_here(study(), tmp_path / "stopped").trained
    assert sorted(job.run_id for job in parts) == sorted(job.run_id for job in once)
    assert len(sweep_here(study(), tmp_path / "once", searches=3).trained) == 0


def test_an_effect_is_confirmed_too(tmp_path):
    rows = grid(Scripted(), on_test=[0.7, 0.9])
    factorial = Study(datasets=[numbered(400)], models=rows, search=SEARCH, seeds=3, comparisons=[])
    sweep_here(factorial, tmp_path, no_confirm=True)
    assert read_results(tmp_path).effects["verdict"].item() == "ahead as tuned here"
    sweep_here(factorial, tmp_path)
    assert read_results(tmp_path).effects["verdict"].item() == "better"


def test_a_blend_is_confirmed_through_its_members(tmp_path):
    blended = study(good=Scripted(curve=[0.9]), Blend=Blend())
    sweep_here(replace(blended, comparisons=[("Blend", "base")]), tmp_path)
    assert verdicts(tmp_path) == {"Blend": "better"} and set(searches(tmp_path).values()) == {3}


@pytest.mark.parametrize(
    ("failing", "verdict"), [((0,), "better"), ((4, 6, 7, 9, 10), "no evidence")]
)
def test_a_family_that_may_fail_gets_no_verdict_until_it_has_the_seeds(tmp_path, failing, verdict):
    unstable = replace(study(tuned=Fragile(failing_seeds=failing), Blend=Blend()), search=None)
    sweep_here(unstable, tmp_path, no_confirm=True)
    found = read_results(tmp_path).verdicts.row(0, named=True)
    assert found["verdict"] == "no verdict" and "how often training fails" in found["reason"]
    sweep_here(unstable, tmp_path)
    counts = dict(read_results(tmp_path).scores.filter(split="test")["model", "seeds"].rows())
    assert counts == {"base": 3, "tuned": 10, "Blend": 3}
    assert verdicts(tmp_path)["tuned"] == verdict and not sweep_here(unstable, tmp_path).trained


def test_the_families_that_are_known_for_it():
    assert FineTuned().may_fail and Transformer(fine_tune=True).may_fail
    assert FineTuned(lora=8).may_fail and FineTuned(top_layers=2).may_fail
    assert not Transformer().may_fail

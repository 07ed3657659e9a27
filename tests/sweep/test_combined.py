"""A combined row, through a combination that exists only here."""

from dataclasses import dataclass

import numpy as np
import pytest

from gele_ray import InputError, Study, read_results
from gele_ray.cli.main import main
from gele_ray.models.derived import Combination
from tests.support import Scripted, numbered, read_table, sweep_here


@dataclass(frozen=True)
class Majority(Combination):
    family, revision = "majority", 1

    def scores(self, members, fitted, task):
        votes = [np.eye(task.classes)[scores.argmax(axis=1)] for scores in members]
        return np.mean(votes, axis=0, dtype=np.float32)


def study(**models):
    # Each gets the first so many texts right, so the majority scores as the middle one does.
    members = {
        f"{share:.0%}": Scripted(curve=[share], seed_effect=0.01) for share in (0.6, 0.7, 0.9)
    }
    return Study(datasets=[numbered()], models={**members, **models}, seeds=3)


def test_it_waits_for_its_members_and_is_a_row_like_any_other(tmp_path):
    whole = study(vote=Majority())
    assert "vote" not in sweep_here(whole, tmp_path, stop_after=4).results.scored("numbered")
    assert len(sweep_here(whole, tmp_path, models=["vote"]).trained) == 5
    results = read_results(tmp_path)
    test = dict(results.scores.filter(split="test")["model", "mean"].rows())
    assert test["vote"] == test["70%"] == pytest.approx(0.72)
    assert results.verdicts.filter(model="vote")["verdict"].item() == "better"
    assert not sweep_here(whole, tmp_path).schedule.has_work
    assert main(["report", str(tmp_path)]) == main(["status", str(tmp_path)]) == 0
    notes = read_table(tmp_path / "studies/study/scores.csv")["60%"]["notes"]
    assert "vote combines 60%, 70% and 90%." in notes


def test_a_changed_member_gives_it_new_runs(tmp_path):
    sweep_here(study(vote=Majority()), tmp_path)
    sweep_here(study(vote=Majority(), **{"70%": Scripted(curve=[0.8])}), tmp_path)
    scores = read_results(tmp_path).scores
    assert scores.filter(model="vote", split="test")["mean"].item() == pytest.approx(0.8)


def test_an_unknown_member_is_named():
    with pytest.raises(InputError, match="'80%'"):
        study(vote=Majority(["60%", "80%"]))

"""Successive halving of trials and of rows."""

import random
from collections import Counter

import pytest
from ray import tune

from gele_ray import Row, Search, Study, read_results
from gele_ray.models import Embeddings, FineTuned
from tests.support import Listed, Scripted, numbered, out_of_order, sweep_here
from tests.tiny import labelled, write_bert

pytestmark = pytest.mark.usefixtures("no_timing")

DATA = numbered(100, train=[(f"train {i} {'ab'[i % 2]}", "ab"[i % 2]) for i in range(1800)])


def network(share):
    return Row(Scripted(curve=[0.5, share], seed_effect=0.01), {"x": tune.uniform(0.5, 0.9)})


def study(halving=True, repeats=1):
    rows = {"fair": network(0.8), "poor": network(0.6), "good": network(0.9), "weak": network(0.7)}
    search = Search(trials=6, halving=halving, repeats=repeats)
    return Study(datasets=[DATA], models=rows, search=search, seeds=3)


def sizes(trained, row):
    return Counter(job.rows.count(job.splits) for job in trained if job.title.startswith(row))


def test_a_third_of_the_trials_climb_each_rung_and_the_best_is_trained_on_all(tmp_path):
    trained = sweep_here(study("trials"), tmp_path).trained
    assert sizes(trained, "poor") == sizes(trained, "good") == {200: 6, 600: 2, 1800: 3}
    runs = read_results(tmp_path).runs.filter(model="good")
    best_trials = runs.filter(stage="search").sort("validation_score", descending=True)[:2]
    assert set(runs.filter(stage="rung")["params"]) == set(best_trials["params"])
    assert set(runs.filter(stage="final")["params"]) == {best_trials["params"][0]}


def test_a_dropped_row_is_shown_with_its_rung_and_score_and_gets_no_verdict(tmp_path):
    trained = sweep_here(study(repeats=None), tmp_path).trained
    assert sizes(trained, "poor") == sizes(trained, "weak") == {200: 6}
    results = read_results(tmp_path)
    assert set(results.scores["model"]) == {"fair", "good"}
    verdicts = dict(results.verdicts["model", "verdict"].rows())
    assert verdicts["poor"] == verdicts["weak"] == "no verdict" and verdicts["good"] == "better"
    printed = " ".join(str(results).split())
    assert (
        "poor was dropped early, with 60.0 on validation after a try on 200 training rows"
        in printed
    )
    assert not sweep_here(study(repeats=None), tmp_path).schedule.has_work


def test_a_study_file_keeps_equal_budgets_unless_it_asks(tmp_path):
    assert sizes(sweep_here(study(False), tmp_path).trained, "poor") == {1800: 9}


def test_neither_the_order_of_finishing_nor_a_stop_changes_what_is_trained(tmp_path):
    def ids(*outcomes):
        return sorted(job.run_id for outcome in outcomes for job in outcome.trained)

    expected = ids(sweep_here(study(), tmp_path / "plain"))
    for seed in range(2):
        assert ids(out_of_order(study(), tmp_path / str(seed), random.Random(seed))) == expected
    parts = [sweep_here(study(), tmp_path / "stopped", stop_after=n) for n in (7, 9, None)]
    assert ids(*parts) == expected


def test_only_the_encoder_that_leads_when_frozen_is_tuned(tmp_path, tiny_bert):
    narrow = write_bert(tmp_path / "narrow", dim=2, n_heads=1)  # layer norm leaves it one bit
    encoders = {"narrow": narrow, "wide": tiny_bert}
    rows = {name: Embeddings(folder) for name, folder in encoders.items()}
    rows |= {f"{name}:ft": FineTuned(folder, max_epochs=2) for name, folder in encoders.items()}
    data = Listed({split: labelled(60, split) for split in ("train", "validation", "test")})
    both = Study(datasets=[data], models=rows, search=Search(trials=0, halving=True), seeds=1)
    tuned = {job.title.split()[0] for job in sweep_here(both, tmp_path / "out").trained}
    assert tuned == {"narrow", "wide", "wide:ft"}
    assert "narrow:ft was dropped: only the best frozen" in " ".join(
        str(read_results(tmp_path / "out")).split()
    )

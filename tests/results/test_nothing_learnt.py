"""A study says when nothing was learnt, and gives no win over a row that failed to learn."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, f1_score

from gele_ray import Study, grid, read_results
from gele_ray.models import LinearSvm, NaiveBayes, from_sklearn
from gele_ray.stats import chance
from gele_ray.stats.evidence import Predictions
from tests.support import Listed, Scripted, numbered, read_table, sweep_here

ORACLES = {"accuracy": accuracy_score, "macro_f1": lambda y, p: f1_score(y, p, average="macro")}


def coin_flips(rows=300, share=0.75):
    rng = np.random.default_rng(1)
    return Listed(
        {
            split: [
                (" ".join(f"w{n}" for n in rng.integers(900, size=9)), "ab"[rng.random() > share])
                for _ in range(rows)
            ]
            for split in ("train", "validation", "test")
        }
    )


@pytest.mark.parametrize("metric", ORACLES)
def test_on_random_labels_nothing_is_recommended(tmp_path, metric):
    data = coin_flips()
    models = {"LSVM": LinearSvm(class_weight="balanced"), "MNB": NaiveBayes(alpha=0.01)}
    sweep_here(Study(datasets=[data], models=models, metric=metric), tmp_path)
    results = read_results(tmp_path)
    assert "No model beats " in str(results) and "Use " not in str(results)
    assert not results.recommendation["recommended"].any()
    labels = [label for _, label in data.splits["test"]]
    expected = 100 * ORACLES[metric](labels, ["a"] * len(labels))
    row = next(line for line in str(results).splitlines() if line.startswith("(commonest class)"))
    assert row.split()[-1] == f"{expected:.1f}"


def test_every_table_has_the_commonest_class_and_a_real_leader_is_recommended(tmp_path):
    from gele_ray.cli.main import main

    study = Study(datasets=[numbered()], models=grid(Scripted(), x=[0.7, 0.6]), seeds=3)
    sweep_here(study, tmp_path)
    assert read_results(tmp_path).recommendation["recommended"].to_list() == [True, False]
    assert main(["report", str(tmp_path)]) == 0
    home = tmp_path / "studies/study"
    assert read_table(home / "scores.csv")["(commonest class)"]["numbered test"] == "50.0"
    for table in ("recommendation", "verdicts", "effects", "methods"):
        assert "commonest class, 'a', scores 50.0 on test" in (home / f"{table}.md").read_text()


@pytest.mark.parametrize("folds", [None, 2])
def test_a_seed_that_diverged_counts_as_the_commonest_class(tmp_path, folds):
    from gele_ray.data import labelled_texts

    rows = [{"text": f"t {n} {'ab'[n % 4 == 0]}", "label": "ab"[n % 4 == 0]} for n in range(200)]
    models = {"steady": Scripted(curve=(99,)), "wild": Scripted(curve=(99,), fate=SECOND_DIVERGES)}
    study = Study(
        datasets=[labelled_texts(rows)], models=models, metric="accuracy", seeds=3, folds=folds
    )
    sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    predictions = results.predictions("wild").filter(split="test")
    assert set(predictions.filter(seed=2)["predicted"]) == {"a"}
    commonest = (predictions.filter(seed=2)["label"] == "a").mean()
    (score,) = results.scores.filter(model="wild", split="test").to_dicts()
    assert score["seeds"] == 3 and score["mean"] == pytest.approx((2 + commonest) / 3)
    assert results.verdicts["difference"][0] == pytest.approx((commonest - 1) / 3)
    assert "Seed 2 of wild diverged" in str(results)
    assert set(results.epochs("wild")["seed"]) == {1, 3}


SECOND_DIVERGES = "diverge on seed 2"


def test_a_row_that_answers_one_class_is_a_failure_and_no_rival_wins_over_it(tmp_path):
    models = {
        "broken": from_sklearn(DummyClassifier()),
        "diverging": Scripted(fate="diverge"),
        "sound": Scripted(),
    }
    sweep_here(Study(datasets=[numbered()], models=models, seeds=3), tmp_path)
    results = read_results(tmp_path)
    assert set(results.verdicts["verdict"]) == {"no verdict"}
    assert "broken and diverging failed to learn" in str(results) and "↑" not in str(results)
    assert "worse" not in results.recommendation["verdict"].to_list()


@dataclass(frozen=True)
class Guesser:
    examples: int
    share: float  # of the second class, in the labels
    answered: float  # and in the answers

    def predictions(self, rng):
        labels, answers = (rng.random(self.examples) < p for p in (self.share, self.answered))
        return Predictions(labels.astype(int), answers.astype(int)[None], ["a", "b"])


@settings(max_examples=6)
@given(
    st.builds(Guesser, st.integers(20, 400), st.floats(0.05, 0.5), st.floats(0, 1)),
    st.sampled_from(["accuracy", "macro_f1", "f1:b", "mcc"]),
)
def test_answers_that_ignore_the_text_seldom_pass_for_learning(guesser, metric):
    rng, passed = np.random.default_rng(0), 0
    for _ in range(100):
        model = guesser.predictions(rng)
        guesses = chance.always("a", model), chance.shuffled(model)
        passed += all(chance.beats(metric, model, guess, 0.05) for guess in guesses)
    assert passed <= 7


def test_several_labels_and_rankings_are_judged_by_their_own_kind_of_answer():
    labels = np.eye(3, dtype=bool)[np.arange(90) % 3]
    everything = Predictions(labels, np.ones((1, 90, 3), bool), ["a", "b", "c"])
    assert chance.one_answer_runs("micro_f1", everything) == 1
    assert chance.mean_score("micro_f1", chance.always("a", everything)) == pytest.approx(1 / 3)
    assert not chance.beats("micro_f1", everything, chance.shuffled(everything), 0.05)
    rare = (np.arange(90) < 9).astype(int)
    scores = np.c_[1 - 0.1 * rare, 0.1 * rare][None]
    ranking = Predictions(rare, np.zeros((1, 90), int), ["a", "b"], scores=scores)
    assert chance.one_answer_runs("roc_auc", ranking) == 0
    assert chance.beats("roc_auc", ranking, chance.always("a", ranking), 0.05)


def test_a_few_groups_of_one_class_each_do_not_hide_a_good_model_or_pass_a_lucky_one():
    groups = np.arange(80) // 10
    labels = groups % 2
    good = Predictions(labels, (labels ^ (np.arange(80) % 20 == 0))[None], "ab", groups=groups)
    lucky = replace(good, predicted=np.isin(groups, [0, 1, 3, 5])[None].astype(int))
    for model, passes in (good, True), (lucky, False), (replace(lucky, groups=None), True):
        assert chance.beats("accuracy", model, chance.always("a", model), 0.05) == passes

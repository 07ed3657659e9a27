"""`Blend`: its weights, what it may see, and its export."""

import json
import random

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.models import Blend, LinearSvm, NaiveBayes, NgramSvm
from gele_ray.task.decision import cross_fitted
from gele_ray.task.tasks import MultiLabel, SingleLabel
from tests.support import TINY, Listed, sweep_here
from tests.tiny import FILLER, labelled

pytestmark = [pytest.mark.xdist_group("blend"), pytest.mark.usefixtures("no_timing")]


def test_its_weights_are_those_of_logistic_regression_on_the_members_logits():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(3, 5000))
    labels = (rng.random(5000) < 1 / (1 + np.exp([2, 0.5, 1] @ -logits))).astype(int)
    members = [softmax(np.c_[0 * row, row], axis=1) for row in logits]
    expected = LogisticRegression(C=np.inf, fit_intercept=False).fit(logits.T, labels)
    fitted = Blend().fit(members, labels, task := SingleLabel(2), "accuracy")
    np.testing.assert_allclose(fitted["weights"], expected.coef_[0], atol=0.01)
    found = Blend().scores(members, fitted, task)
    np.testing.assert_allclose(found, expected.predict_proba(logits.T), atol=0.01)


def test_by_macro_f1_it_does_not_pass_over_a_rare_class():
    rng, task = np.random.default_rng(0), SingleLabel(2)
    labels = (rng.random(4000) < 0.05).astype(int)
    logits = labels + rng.normal(size=(2, 4000)) - 2
    members = [softmax(np.c_[0 * row, row], axis=1) for row in logits]

    def macro_f1(metric):
        scores = Blend().scores(members, Blend().fit(members, labels, task, metric), task)
        return f1_score(labels, scores.argmax(axis=1), average="macro")

    assert macro_f1("macro_f1") > macro_f1("accuracy") + 0.04


def test_a_member_that_points_the_wrong_way_gets_no_share():
    rng = np.random.default_rng(0)
    marks = rng.random((500, 3)) < 0.3
    right = np.where(marks, 0.7, 0.3) + rng.uniform(-0.25, 0.25, marks.shape)
    wrong = np.where(marks, 0.4, 0.6) + rng.uniform(-0.25, 0.25, marks.shape)
    assert Blend().shares(Blend().fit([right, wrong], marks, MultiLabel(3), "micro_f1")) == [1, 0]


def test_cross_fitting_takes_back_what_the_weights_gain_on_noise():
    rng, task, as_fitted, held_out = np.random.default_rng(0), SingleLabel(2), [], []
    for _ in range(60):
        labels, members = rng.integers(2, size=100), softmax(rng.normal(size=(12, 100, 2)), axis=2)

        def scores(fit_on, score_on, labels=labels, members=members):
            fitted = Blend().fit(members[:, fit_on], labels[fit_on], task, "accuracy")
            return Blend().scores(members[:, score_on], fitted, task)

        as_fitted.append(scores(slice(None), slice(None)).argmax(axis=1) == labels)
        held_out.append(cross_fitted(100, lambda out: scores(~out, out)).argmax(axis=1) == labels)
    assert np.mean(as_fitted) > 0.56 and np.mean(held_out) < 0.52


def noise(seed):
    rng, words = random.Random(seed), [f"w{number}" for number in range(40)]
    return Listed(
        {
            split: [(" ".join(rng.choices(words, k=8)), rng.choice("ab")) for _ in range(60)]
            for split in ("train", "validation", "test")
        },
        f"noise{seed}",
    )


def test_on_noise_its_stored_validation_score_is_not_above_chance(tmp_path):
    rows = {"a": LinearSvm(), "b": NaiveBayes(), "c": NgramSvm(), "Blend": Blend()}
    sweep_here(Study(datasets=list(map(noise, range(10))), models=rows, seeds=1), tmp_path)
    scores = read_results(tmp_path).scores.filter(model="Blend", split="validation")["mean"]
    assert len(scores) == 10 and scores.mean() < 0.54


def flawed(count, seed):
    rng = random.Random(seed)
    return [
        (f"{text} {rng.choice(FILLER)}", label if rng.random() < 0.85 else rng.choice("01"))
        for text, label in labelled(count, seed)
    ]


SPLITS = {"train": flawed(150, 0), "validation": flawed(120, 1), "test": flawed(80, 2)}
TEXTS = [text for text, _ in SPLITS["test"]]


def blended(splits=SPLITS, **rows):
    rows = rows or {"LSVM": LinearSvm(), "MNB": NaiveBayes(), "CNN": TINY}
    return Study(datasets=[Listed(splits)], models={**rows, "Blend": Blend()}, seeds=2)


def scores_on_test(folder, seed=1):
    found = read_results(folder).predictions("Blend").filter(split="test", seed=seed)
    return np.array(found["scores"].to_list())


def test_test_labels_have_no_say(tmp_path):
    flipped = [(text, "10"[int(label)]) for text, label in SPLITS["test"]]
    sweep_here(blended(), tmp_path / "a")
    sweep_here(blended({**SPLITS, "test": flipped}), tmp_path / "b")
    np.testing.assert_array_equal(scores_on_test(tmp_path / "a"), scores_on_test(tmp_path / "b"))


def test_its_members_are_the_runs_that_its_rivals_are_scored_by(tmp_path):
    finals = sweep_here(blended(), tmp_path).results.runs.filter(stage="final")
    for seed, details in finals.filter(model="Blend")["seed", "details"].rows():
        members = json.loads(details)["members"]
        assert members and set(members) <= set(finals.filter(seed=seed)["run_id"])


def test_its_export_gives_the_stored_scores_and_notices_a_changed_member(tmp_path):
    sweep_here(blended(), tmp_path)
    read_results(tmp_path).export(home := tmp_path / "model", "Blend")
    seed = json.loads((home / "model.json").read_text())["origin"]["seed"]
    found = load_model(home).probabilities(TEXTS)
    np.testing.assert_array_equal(found.argmax(1), scores_on_test(tmp_path, seed).argmax(1))
    assert "It combines" in (home / "README.md").read_text()
    with (home / "members/1/weights.safetensors").open("ab") as file:
        file.write(b"x")
    with pytest.raises(InputError, match="members/1/weights"):
        load_model(home)


def test_a_member_with_code_needs_trust(tmp_path):
    rows = [Row(model(), preprocess=lambda text: text.upper()) for model in (LinearSvm, NaiveBayes)]
    sweep_here(blended(a=rows[0], b=rows[1]), tmp_path)
    read_results(tmp_path).export(home := tmp_path / "model", "Blend")
    with pytest.raises(InputError, match="trust"):
        load_model(home)
    found = load_model(home, trust_code=True).probabilities(TEXTS)
    np.testing.assert_allclose(found, scores_on_test(tmp_path), atol=1e-4)

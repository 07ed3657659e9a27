"""`--adapt`: twins that see unlabelled texts, and never their labels."""

import random

import numpy as np
import polars as pl
import pytest

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import Blend, LinearSvm, NaiveBayes
from gele_ray.task.class_shares import share_ratios
from tests.support import TINY, sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")


def reviews(count, seed, domain, share=0.5, shared=0.6, noise=0.0):
    """Each text has a cue of its domain, and some also have one that all domains share."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        label = "ab"[rng.random() < share]
        cue = "ab"[label == "a"] if rng.random() < noise else label
        words = [f"{domain}{cue}{rng.randrange(3)}", *(f"w{rng.randrange(200)}" for _ in range(4))]
        words += [f"any{cue}"] if rng.random() < shared else []
        rows.append({"text": " ".join(words), "label": label})
    return pl.DataFrame(rows)


def swept(folder, method, train, cross, **options):
    rows = {"plain": NaiveBayes(), "twin": Row(NaiveBayes(), adapt=method), "LSVM": LinearSvm()}
    study = Study(
        datasets=[labelled_texts(train, cross=cross)], models=rows | {"Blend": Blend()}, seeds=1
    )
    sweep_here(study, folder, **options)
    results = read_results(folder)
    return results, dict(results.scores.filter(split="cross")["model", "mean"].rows())


CASES = {
    "self-training": (reviews(600, 1, "phone"), reviews(600, 2, "food")),
    "class-shares": (
        reviews(2000, 1, "phone", noise=0.25),
        reviews(600, 2, "phone", 0.9, noise=0.25),
    ),
}


@pytest.mark.parametrize("method", CASES)
def test_a_twin_gains_where_it_should_and_no_label_of_the_target_counts(tmp_path, method):
    train, cross = CASES[method]
    results, scores = swept(tmp_path / "true", method, train, cross)
    assert scores["twin"] > scores["plain"] + 0.08
    shuffled = cross.with_columns(pl.col("label").shuffle(0))
    other, _ = swept(tmp_path / "shuffled", method, train, shuffled)
    assert other.predictions().drop("label").equals(results.predictions().drop("label"))
    assert (
        "600 are in cross" in str(results)
        and "twin (" not in str(results).partition("Blend combines")[2][:60]
    )

    results.export(tmp_path / "model", "twin")
    stored = results.predictions("twin").filter(split="cross")["predicted"].to_list()
    assert load_model(tmp_path / "model").predict(cross["text"].to_list()) == stored
    with pytest.raises(InputError, match="refit would undo"):
        results.export(tmp_path / "refit", "twin", refit=True)


def test_a_reduced_scale_samples_the_unlabelled_texts_without_their_labels(tmp_path):
    train, cross = CASES["self-training"]
    found = [
        swept(tmp_path / name, "self-training", train, target, max_test=50, max_train=300)[0]
        for name, target in {
            "a": cross,
            "b": cross.with_columns(pl.col("label").shuffle(0)),
        }.items()
    ]
    assert (
        found[0]
        .predictions("twin")
        .filter(split="test")
        .equals(found[1].predictions("twin").filter(split="test"))
    )


def test_the_estimated_shares_are_the_true_ones():
    from scipy.special import softmax

    rng = np.random.default_rng(0)

    def probabilities(shares):
        return softmax(np.eye(3)[rng.choice(3, 20_000, p=shares)] + rng.normal(size=(20_000, 3)), 1)

    ratios = share_ratios(probabilities([1 / 3] * 3), probabilities([0.7, 0.2, 0.1]))
    assert ratios / 3 == pytest.approx([0.7, 0.2, 0.1], abs=0.03)


def test_compare_gives_each_quick_row_a_twin_with_a_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(("phones.csv", "food.csv"), CASES["self-training"], strict=True):
        frame.write_csv(name)
    (tmp_path / "new.txt").write_text("\n".join(reviews(500, 3, "food")["text"]))
    flags = ["compare", "phones.csv", "--models=MNB", "--no-folds", "--executor=serial", "--adapt"]
    assert main(flags) == 2 and "no texts to adapt to" in capsys.readouterr().err
    assert main([*flags, "--cross=food.csv", "--unlabelled=new.txt"]) == 0
    printed = capsys.readouterr().out
    assert "saw 500 unlabelled texts" in printed and "stand in cross" not in printed
    verdict = read_results().verdicts.filter(split="cross").row(0, named=True)
    assert (verdict["model"], verdict["baseline"], verdict["verdict"]) == (
        "MNB+adapted",
        "MNB",
        "better",
    )


def test_a_network_cannot_self_train():
    with pytest.raises(InputError, match="one step"):
        Row(TINY, adapt="self-training")

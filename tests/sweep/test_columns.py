"""Studies with columns: the text alone, the columns alone, and both."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.api.compare_rows import input_comparisons, offered_rows
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.features.languages import Languages
from gele_ray.models import Blend, LinearSvm, NaiveBayes, Stack, Trees
from gele_ray.report.summary import summary_text
from gele_ray.results.comparisons import Comparisons
from gele_ray.store.arrays import from_safetensors
from gele_ray.training.out_of_fold import OUT_OF_FOLD, inner_folds
from tests.support import TINY, numbered, sweep_here

pytestmark = [pytest.mark.xdist_group("columns"), pytest.mark.usefixtures("no_timing")]

WORDS = [f"w{number}" for number in range(300)]
COLUMNS = ["amount", "country", "day"]


def claims(label_of, count=1000, seed=0):
    """The text shows `angry` in five rows of six."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        angry, amount = rng.random() < 0.5, round(rng.uniform(0, 1000), 2)
        cue = "awful" if angry == (rng.random() < 5 / 6) else "fine"
        row = {"text": " ".join([cue, *rng.sample(WORDS, 5)]), "amount": amount}
        row |= {"country": f"c{rng.randrange(40)}", "day": f"2024-03-{rng.randint(1, 28):02}"}
        rows.append(row | {"label": label_of(angry, amount)})
    return rows


def swept(rows, out, models=None, **reading):
    text = {"LSVM": LinearSvm(), "MNB": NaiveBayes()}
    models = models or {**text, "Blend": Blend(tuple(text)), "Columns": Trees(), "Both": Stack()}
    pairs = [("Both", name) for name in ("Blend", "Columns") if name in models]
    data = labelled_texts(rows, text="text", label="label", columns=COLUMNS, **reading)
    study = Study(
        datasets=[data], models=models, metric="accuracy", seeds=1, comparisons=pairs or None
    )
    outcome = sweep_here(study, out)
    assert not outcome.schedule.failures
    return outcome


def on_test(out):
    return dict(read_results(out).scores.filter(split="test")["model", "mean"].rows())


def test_a_label_that_is_a_threshold_on_a_number_scores_over_98(tmp_path):
    outcome = swept(claims(lambda angry, amount: str(amount > 500)), tmp_path)
    scores = on_test(tmp_path)
    assert min(scores["Columns"], scores["Both"]) > 0.98 and scores["Blend"] < 0.62
    said = summary_text(Comparisons(outcome.results))
    assert "The columns matter: Both scores" in said and "The text matters" not in said


def test_columns_of_noise_cost_under_a_point(tmp_path):
    outcome = swept(claims(lambda angry, amount: str(angry)), tmp_path)
    scores = on_test(tmp_path)
    assert scores["Both"] > scores["Blend"] - 0.01 > 0.7
    said = summary_text(Comparisons(outcome.results))
    assert "The text matters" in said and "no evidence that the columns matter" in said


def test_both_together_are_exported_refitted_and_explained(tmp_path):
    rows = claims(lambda angry, amount: "large" if amount > 700 else "angry" if angry else "calm")
    models = {"MNB": NaiveBayes(), "Columns": Trees(rounds=30), "Both": Stack(rounds=30)}
    outcome = swept(rows, out := tmp_path / "results", models)
    scores, results = on_test(out), read_results(out)
    assert scores["Both"] > max(scores["MNB"], scores["Columns"]) + 0.1
    assert results.recommendation["test_refitted"].drop_nulls().item() > scores["Both"] - 0.03

    results.export(tmp_path / "tested", refit=False)
    tested, stored = (
        load_model(tmp_path / "tested"),
        results.predictions("Both").filter(split="test"),
    )
    found = tested.probabilities([rows[number] for number in stored["example"]])
    np.testing.assert_allclose(found, stored["scores"].to_list(), atol=1e-5)

    results.export(tmp_path / "all", refit=True)
    trees = [
        from_safetensors((tmp_path / name / "weights.safetensors").read_bytes())
        for name in ("tested", "all")
    ]
    assert not np.array_equal(trees[0]["trees.logits0"], trees[1]["trees.logits0"])
    new = {"text": "awful w1", "amount": 950, "country": "nowhere", "day": None}
    assert load_model(tmp_path / "all").predict([new, new | {"amount": 5}]) == ["large", "angry"]
    assert tested.explain(new).columns[0][0] == "amount: 950"
    assert json.loads(outcome.results.finals("texts", "Both")["details"][0])["trees"] > 0


def test_no_label_reaches_the_text_score_of_its_own_row_or_group(tmp_path):
    rng, rows = random.Random(0), claims(lambda angry, amount: "", 400)
    labels = [rng.choice("ab") for _ in range(100)]
    for number, row in enumerate(rows):  # an author's name gives away the label of all their rows
        author = number % 100
        row |= {"text": f"author{author} {row['text']}", "by": author, "label": labels[author]}
    outcome = swept(rows, tmp_path, {"MNB": NaiveBayes(), "Both": Stack()}, group="by")
    (cell,) = outcome.schedule.cells
    stored = from_safetensors(outcome.schedule.runs.file(cell.final_results()[0], OUT_OF_FOLD))
    train = cell.spec.corpus.splits["train"].examples()["label"].to_numpy()[stored["rows"]]
    assert len(train) > 250 and np.mean(stored["scores"].argmax(axis=1) == (train == "b")) < 0.62


def test_a_network_takes_part_in_the_blend_on_each_seed(tmp_path):
    rows = claims(lambda angry, amount: str(amount > 500), 200)
    data = labelled_texts(rows, text="text", label="label", columns=COLUMNS)
    models = {"MNB": NaiveBayes(), "CNN": TINY, "Both": Stack(rounds=10)}
    outcome = sweep_here(Study(datasets=[data], models=models, seeds=2), tmp_path)
    assert [job.model.family for job in outcome.trained if job.out_of_fold] == ["naive_bayes"]
    assert outcome.results.cell("texts", "Both").members.keys() == {"MNB", "CNN"}
    assert len(outcome.results.finals("texts", "Both")) == 2 and on_test(tmp_path)["Both"] > 0.9


def test_copies_share_a_fold():
    rows = claims(lambda angry, amount: str(angry), 60) * 3
    train = load_corpus(
        labelled_texts(rows, text="text", label="label", columns=COLUMNS), None, None, None
    ).splits["train"]
    folds = inner_folds(train)
    assert len(set(folds)) == 4
    assert len(set(zip(train.text_keys(), folds, strict=True))) == len(set(train.text_keys()))


def test_a_class_of_one_row_and_several_labels_can_be_stacked(tmp_path):
    models = {"LSVM": LinearSvm(), "Both": Stack(rounds=20)}
    rows = claims(lambda angry, amount: str(amount > 500), 300)
    swept([*rows, rows[0] | {"text": "odd", "label": "A"}], tmp_path / "rare", models)
    rows = claims(lambda angry, amount: ["angry"] * angry + ["large"] * (amount > 500), 400)
    swept(rows, tmp_path / "several", models)
    assert on_test(tmp_path / "rare")["Both"] > 0.95
    assert (several := on_test(tmp_path / "several"))["Both"] > several["LSVM"] + 0.2


@pytest.mark.parametrize("row", [Trees(), Stack()])
def test_data_without_columns_is_refused(tmp_path, row):
    with pytest.raises(InputError, match="--columns"):
        sweep_here(Study(datasets=[numbered()], models={"a": LinearSvm(), "b": row}), tmp_path)


def test_a_stack_needs_a_quick_member():
    with pytest.raises(InputError, match="one step"):
        Study(datasets=[numbered()], models={"CNN": TINY, "Columns": Trees(), "Both": Stack()})


@pytest.mark.parametrize(
    ("named", "text"),
    [(["MNB"], ["MNB"]), (["CNN"], ["CNN", "NGRAM", "Blend"]), (["Columns"], ["NGRAM"])],
)
def test_compare_has_the_text_the_columns_and_both_whichever_models_are_named(named, text):
    rows = offered_rows(named, [50, 50], Languages({"train": Counter(en=100)}), has_columns=True)
    assert list(rows) == [*text, "Columns", "Text+columns"]
    assert input_comparisons(rows, []) == [("Text+columns", text[-1]), ("Text+columns", "Columns")]

"""Sweeps with folds, repeated searches, groups, margins and other metrics."""

import json
import random
from dataclasses import replace
from statistics import fmean
from string import ascii_lowercase

import numpy as np
import polars as pl
import pytest
from ray import tune
from sklearn import metrics

from gele_ray import InputError, Row, Search, Study, grid, load_model, read_results, significance
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import LinearSvm, NaiveBayes
from tests.support import Scripted, numbered, read_table, sweep_here, untimed
from tests.tiny import labelled


def noisy(count, seed=0):
    first = 1000 * seed  # so that no author writes in two files
    rng = random.Random(seed)  # for words of each text's own, so that none is a near-copy
    return [
        {
            "text": " ".join([text, *("".join(rng.choices(ascii_lowercase, k=6)) for _ in "abc")]),
            "label": label if i % 5 else "1",
            "author": f"writer {first + i // 4}",
        }
        for i, (text, label) in enumerate(labelled(count, seed))
    ]


LINEAR = {"MNB": NaiveBayes(), "LSVM": LinearSvm()}
SEARCHED = Study(
    datasets=[numbered(400)],
    models={"low": Scripted(curve=(0.7,), x=0.3), "high": Scripted(curve=(0.74,), x=0.3)},
    search=Search({"x": tune.uniform(0.3, 1)}, trials=3),
    seeds=3,
)


def test_folds_test_every_row_once_and_give_one_score_verdict_and_export(tmp_path, capsys):
    data = labelled_texts(noisy(150), cross=noisy(40, 1))
    study = Study(
        datasets=[data], models=LINEAR, metric="macro_f1", search=Search(trials=2), folds=3
    )
    sweep_here(study, tmp_path / "out")
    results = read_results(tmp_path / "out")
    assert results.runs.filter(stage="search")["fold"].sort().to_list() == sorted([0, 1, 2] * 4)
    own = results.predictions("MNB").filter(seed=1)
    tested, crossed = own.filter(split="test"), own.filter(split="cross").partition_by("fold")
    assert tested["example"].sort().to_list() == list(range(150)) and len(crossed) == 3

    def f1(rows):
        return metrics.f1_score(rows["label"], rows["predicted"], average="macro")

    means = {(m, split): mean for _, m, split, mean, *_ in results.scores.rows()}
    assert means["MNB", "test"] == pytest.approx(f1(tested))
    assert means["MNB", "cross"] == pytest.approx(np.mean(list(map(f1, crossed))))
    ours = results.verdicts.filter(split="test").row(0, named=True)
    assert ours["difference"] == pytest.approx(means["LSVM", "test"] - means["MNB", "test"])
    as_one_set = significance(results.predictions().filter(split="test"), "MNB", "macro_f1")
    width = (as_one_set["high"] - as_one_set["low"]).item()
    assert ours["high"] - ours["low"] == pytest.approx(1.5**0.5 * width)

    to = tmp_path / "model"
    assert main(["export", str(tmp_path / "out"), "--model=MNB", "--no-refit", f"--to={to}"]) == 0
    assert "the model of fold 0" in capsys.readouterr().out
    first = tested.filter(fold=0)
    texts = [noisy(150)[number]["text"] for number in first["example"]]
    assert load_model(to).predict(texts) == first["predicted"].to_list()
    assert main(["report", str(tmp_path / "out")]) == main(["status", str(tmp_path / "out")]) == 0


def test_more_searches_train_only_what_is_new_and_change_what_a_verdict_covers(tmp_path):
    first = sweep_here(SEARCHED, tmp_path, no_confirm=True)
    assert "as tuned here" in str(read_results(tmp_path))
    more = sweep_here(SEARCHED, tmp_path, searches=3, seeds=1)
    assert len(more.trained) == 2 * 2 * (3 + 1)
    assert not {job.seed for job in more.trained} & {job.seed for job in first.trained}
    results = read_results(tmp_path)
    finals = results.runs.filter(stage="final", model="low")
    assert finals["search"].to_list() == [0, 1, 2] and finals["params"].n_unique() == 3
    assert "as tuned here" not in str(results) and "allows for luck in the search" in str(results)
    assert results.verdicts["p"].item() is not None
    assert main(["report", str(tmp_path)]) == 0
    spread = read_table(tmp_path / "studies/study/searches.csv")["low"]["s.d."]
    assert float(spread) == pytest.approx(100 * finals["test_score"].std(), abs=0.051)
    assert len(sweep_here(SEARCHED, tmp_path, searches=3, seeds=2).trained) == 2 * 2
    assert not sweep_here(SEARCHED, tmp_path, no_confirm=True).trained
    assert set(read_results(tmp_path).runs["search"]) == {0}


def test_a_deterministic_row_repeats_its_search_only_if_that_can_end_elsewhere(tmp_path):
    models = {"whole": NaiveBayes(), "sampled": Row(LinearSvm(), {"C": tune.loguniform(1e-3, 9)})}
    search = Search(trials=10, repeats=3)
    study = Study(datasets=[labelled_texts(noisy(100))], models=models, search=search, seeds=1)
    runs = sweep_here(study, tmp_path).results.runs
    assert dict(runs.group_by("model").agg(pl.n_unique("search")).rows()) == {
        "whole": 1,
        "sampled": 3,
    }


def test_an_effect_from_one_search_says_what_would_settle_it(tmp_path):
    models = grid(Scripted(), curve=[(0.6,), (0.9,)], on_test=[None, 0.7])
    sweep_here(replace(SEARCHED, models=models), tmp_path, no_confirm=True)
    results = read_results(tmp_path)
    assert "with two more searches" in str(results) and "As tuned here, a smaller" in str(results)
    assert results.interactions["difference"].item() == pytest.approx(-0.3, abs=0.02)


def test_groups_widen_the_interval_and_come_with_the_predictions(tmp_path):
    test = [
        {**row, "label": "0" if i < 40 else row["label"]} for i, row in enumerate(noisy(200, 1))
    ]
    models = {"MNB": NaiveBayes(), "first word": NaiveBayes(max_length=1)}
    widths = []
    for group in (None, "author"):
        data = labelled_texts(
            noisy(200), validation=noisy(40, 2), test=test, group=group, label="label"
        )
        trained = sweep_here(Study(datasets=[data], models=models), tmp_path).trained
        widths.append(read_results(tmp_path).verdicts.select(pl.col("high") - pl.col("low")).item())
    assert not trained and widths[0] != widths[1]
    rows = read_results(tmp_path).predictions().filter(split="test")
    assert rows["group"].to_list() == [f"writer {1000 + number // 4}" for number in rows["example"]]
    outside = significance(rows, "MNB")
    assert (outside["high"] - outside["low"]).item() == pytest.approx(widths[1])
    assert significance(rows.with_columns(group=pl.col("example") % 3), "MNB")["reason"].item() == (
        "under 6 groups"
    )
    assert json.loads((tmp_path / "studies/study/study.json").read_text())["requires"] == ["groups"]
    next(tmp_path.glob("studies/study/examples/*")).unlink()
    with pytest.raises(InputError, match="groups of texts are missing"):
        str(read_results(tmp_path))


def test_roc_auc_steers_a_search_and_report_scores_by_any_other_metric(tmp_path, capsys):
    data = labelled_texts(noisy(200), cross=noisy(60, 1))
    study = Study(
        datasets=[data], models=LINEAR, metric="roc_auc", search=Search(trials=2), margin=45
    )
    sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    runs = results.predictions("LSVM").filter(split="test").partition_by("seed")
    area = fmean(metrics.roc_auc_score(run["label"], run["scores"].list.get(1)) for run in runs)
    assert results.scores.filter(model="LSVM", split="test")["mean"].item() == pytest.approx(area)
    assert results.verdicts["metric"].to_list() == ["roc_auc", "roc_auc", "drop:roc_auc"]
    assert results.verdicts["within_margin"][0] == "equivalent"
    assert main(["report", str(tmp_path), "--metric", "mcc"]) == 0
    assert "by MCC; settings were chosen by ROC AUC" in capsys.readouterr().out
    shown = read_table(tmp_path / "studies/study/scores.csv")["LSVM"]["texts test"]
    mcc = fmean(metrics.matthews_corrcoef(run["label"], run["predicted"]) for run in runs)
    assert float(shown) == pytest.approx(100 * mcc, abs=0.051)


def test_a_small_test_set_of_ours_suggests_folds(tmp_path):
    sweep_here(Study(datasets=[labelled_texts(noisy(100))], models=LINEAR), tmp_path)
    assert "--folds 5" in str(read_results(tmp_path))


def test_a_study_with_folds_and_searches_that_is_stopped_again_and_again_ends_the_same(tmp_path):
    models = {"m": Row(LinearSvm(), {"C": tune.loguniform(1e-3, 9)}), "MNB": NaiveBayes()}
    search = Search(trials=3, repeats=3)
    study = Study(datasets=[labelled_texts(noisy(90))], models=models, search=search, folds=2)
    whole, trained = sweep_here(study, tmp_path / "whole"), []
    while part := sweep_here(study, tmp_path / "broken", stop_after=7).trained:
        trained += part
    assert sorted(job.run_id for job in trained) == sorted(job.run_id for job in whole.trained)
    whole, broken = (read_results(tmp_path / name) for name in ("whole", "broken"))
    assert whole.verdicts.equals(broken.verdicts) and untimed(whole) == untimed(broken)

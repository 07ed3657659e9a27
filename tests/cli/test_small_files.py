"""`compare` on a small file: folds by default, and an interval wherever the score is stated."""

import csv

import pytest
from statsmodels.stats.proportion import proportion_confint

from gele_ray import read_results
from gele_ray.cli.main import main
from tests.tiny import labelled

ROWS = [
    (f"{text} n{n}", int(label) ^ (n % 7 == 0), n % 3)
    for n, (text, label) in enumerate(labelled(200, 0))
]


@pytest.fixture(autouse=True)
def in_a_folder_with_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label", "author"), *ROWS])


@pytest.mark.parametrize(
    ("flags", "folds"),
    [
        ("LSVM,MNB", 5),
        ("LSVM,MNB --folds 3", 3),
        ("LSVM,MNB --no-folds", None),
        ("LSVM,CNN", None),
        ("LSVM,MNB --group author", None),
        ("LSVM,MNB --max-train 50", None),
    ],
)
def test_it_is_cross_validated_where_its_rows_are_quick(monkeypatch, flags, folds):
    studies = []
    monkeypatch.setattr("gele_ray.cli.sweep.sweep_and_show", lambda s, *_: studies.append(s) or 0)
    assert main(["compare", "t.csv", "--label", "label", "--models", *flags.split()]) == 0
    assert studies[0].folds == folds


@pytest.mark.parametrize("flags", [[], ["--no-folds"]])
def test_the_terminal_the_page_and_the_card_give_one_interval(tmp_path, capsys, flags):
    assert (
        main(["compare", "t.csv", "--label", "label", "--models", "MNB", "--trials", "0", *flags])
        == 0
    )
    assert main(["export", "--to", "model"]) == 0
    results = read_results("results")
    mean, low, high = results.recommendation["test", "low", "high"].row(0)
    rows = len(results.predictions().filter(split="test", seed=1))
    wilson = proportion_confint(mean * rows, rows, method="wilson")
    assert (rows == 200) == (not flags) and (low, high) == pytest.approx(wilson, abs=0.015)
    stated = f"{100 * mean:.1f} on test (95% interval {100 * low:.1f} to {100 * high:.1f})"
    assert capsys.readouterr().out.count(stated) == 2
    for name in ("results/studies/t/report.html", "model/README.md"):
        assert stated in (tmp_path / name).read_text().replace("\\", "")

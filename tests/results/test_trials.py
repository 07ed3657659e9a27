"""What can be seen of a search, and of a study on many datasets."""

import numpy as np
import pytest
from ray import tune
from scipy import stats

from benchmarks.importance import named
from gele_ray import Row, Search, Study, read_results
from gele_ray.cli.main import main
from tests.support import Scripted, numbered, sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")


def test_twenty_trials_name_the_setting_that_matters():
    right, wrong = named(20, 0.3, 20)
    assert right >= 0.8 and wrong <= 0.05


def test_the_trials_the_setting_that_mattered_and_the_limits_are_shown(tmp_path, capsys):
    wide = {"x": tune.uniform(0.4, 1), "patience": tune.randint(5, 50)}
    rows = {
        "wide": Row(Scripted(curve=[0.8, 0.9, 0.85], max_epochs=3), wide),
        "<narrow>": Row(
            Scripted(curve=[0.7, 0.8], max_epochs=2), {"x": tune.choice([0.4, 0.5, 0.6])}
        ),
    }
    study = Study(datasets=[numbered()], models=rows, search=Search(trials=16), seeds=1)
    sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    trials = results.trials("wide")
    np.testing.assert_allclose(trials["validation_score"], 0.9 - abs(trials["x"] - 0.7), atol=0.006)
    assert len(trials) == 16 and len(results.trials()) == 19
    assert results.importance["model", "setting", "stands_out"].rows() == [
        ("wide", "x", True),
        ("wide", "patience", False),
    ]
    assert "For wide, x mattered most." in (printed := str(results))
    assert "at an edge of the range for <narrow> (x 0.6):" in printed
    assert "The best epoch is the last for <narrow>:" in printed

    for command in ("status", "logs", "report"):
        assert main([command, str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    assert "trial 2 (x 0.6): 70.0 on validation" in shown and "  x 0.6\n" in shown
    page = (tmp_path / "studies/study/report.html").read_text()
    assert page.count('<svg class="plot"') == 5 and "<narrow>" not in page
    assert page.count('class="dot') == 2 * 16 + 3 and page.count('class="line') == 19


def on_datasets(count, folder):
    rows = {name: Scripted(curve=[share]) for name, share in {"a": 0.6, "b": 0.7, "c": 0.9}.items()}
    datasets = [numbered(21 + 2 * n, f"set{n}") for n in range(count)]
    sweep_here(Study(datasets=datasets, models=rows, seeds=1), folder)
    return read_results(folder)


def test_over_five_datasets_rows_are_ranked(tmp_path):
    results = on_datasets(5, tmp_path)
    assert results.ranks["model", "mean_rank"].rows() == [("c", 1), ("b", 2), ("a", 3)]
    test = results.scores.filter(split="test")
    expected = stats.ttest_rel(*(test.filter(model=name)["mean"] for name in "ca"))
    assert results.ranks["low", "high"].row(0) == pytest.approx(expected.confidence_interval())
    assert "c has the best mean rank, 1.00. a fell behind it" in str(results)
    assert main(["report", str(tmp_path)]) == 0
    assert all(
        (tmp_path / "studies/study" / f).exists() for f in ("ranks.tex", "figures/ranks.pdf")
    )


def test_with_four_no_claim_is_made(tmp_path):
    results = on_datasets(4, tmp_path)
    assert results.ranks.is_empty() and "With 4 datasets, no claim can be made" in str(results)

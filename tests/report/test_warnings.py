"""Scores that rest on little, and ablations that change more than they say."""

import json

import numpy as np
import polars as pl
import pytest
from ray import tune

from gele_ray import Row, Search, Study, grid, leave_one_out, read_results, significance
from gele_ray.cli.main import main
from gele_ray.data import distant_cue, labelled_texts
from gele_ray.models import NaiveBayes, from_torch, gele_grid
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.schedule import Schedule
from gele_ray.stats.contrast import Contrast
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.study.options import Options
from gele_ray.sweep.plan_text import describe_plan
from tests.custom_models import Mean
from tests.support import TINY, Scripted, numbered, read_table, sweep_here


def plan_of(study, out):
    schedule = Schedule(study, "study", Options(out=str(out)))
    return describe_plan(schedule, Forecast(schedule, None))


def answers(labels, **models):
    return pl.concat(
        pl.DataFrame(
            {"example": range(len(labels)), "label": labels, "predicted": own}
        ).with_columns(model=pl.lit(name), seed=1)
        for name, own in models.items()
    )


def test_one_stray_answer_is_one_error_and_is_named():
    labels = list("xy" * 100)
    a, b = (["yx"[i % 2] if i < wrong else labels[i] for i in range(200)] for wrong in (20, 10))
    b[-1] = "unsure"
    with pytest.warns(UserWarning, match="'b' has 1 answer that .* 'unsure'"):
        found = significance(answers(labels, a=a, b=b), "a", "macro_f1", deterministic=["a", "b"])
    assert found["difference"][0] == pytest.approx((0.95 + 188 / 199) / 2 - 0.9)
    assert found["verdict"][0] == "better"


def test_a_test_split_of_one_class_has_a_warning_wherever_its_score_stands(tmp_path, capsys):
    rows = [{"text": f"order {i}", "label": "fraud" if i < 2 else "ok"} for i in range(200)]
    study = Study(datasets=[labelled_texts(rows)], models={"m": NaiveBayes()}, metric="macro_f1")
    warning = "The test split has no row of 'fraud'. It holds one class"
    assert warning in plan_of(study, tmp_path)
    sweep_here(study, tmp_path)
    assert str(read_results(tmp_path)).count(warning) == 1
    for command in (["report"], ["export", "--to", str(tmp_path / "model")], ["status"]):
        assert main([*command, str(tmp_path)]) == 0 and warning in capsys.readouterr().out
    for name in ("report.html", "scores.md", "scores.tex", "scores.csv"):
        assert "It holds one class" in (tmp_path / "studies/study" / name).read_text()


def test_a_sound_study_has_no_warning(tmp_path):
    study = Study(datasets=[numbered()], models=grid(Scripted(), x=[0.7, 0.6]), seeds=3)
    assert "Warning" not in plan_of(study, tmp_path)
    sweep_here(study, tmp_path)
    assert "arning" not in str(read_results(tmp_path))


def test_five_positives_can_show_only_a_huge_difference():
    labels = ["yes"] * 5 + ["no"] * 495
    table = answers(labels, a=["no"] * 500, b=["no"] * 499 + ["yes"])
    with pytest.warns(UserWarning, match="only 5 rows of 'yes'"):
        found = significance(table, "a", "macro_f1", deterministic=["a", "b"])
    assert found["detectable"][0] == 0.5  # all of that class's half of the metric


def test_a_test_set_that_can_show_nothing_says_so(tmp_path):
    models = {"a": Scripted(), "b": Scripted(curve=[0.6])}
    sweep_here(Study(datasets=[numbered(4)], models=models, seeds=3), tmp_path)
    results = read_results(tmp_path)
    assert results.verdicts["detectable"][0] is None and results.verdicts["p"][0] is not None
    assert "too small to have shown any difference" in str(results)


@pytest.mark.parametrize("positives", [3, 5, 10, 15])
def test_equal_models_are_seldom_called_different_on_a_rare_class(positives):
    rng, labels = np.random.default_rng(0), (np.arange(500) < positives).astype(int)

    def model():
        predicted = (rng.random((1, 500)) < np.where(labels, 0.5, 0.01)).astype(int)
        return of_metric("macro_f1", Predictions(labels, predicted, "ab", deterministic=True))

    found = [Contrast.of([(1, model()), (-1, model())]).p() < 0.05 for _ in range(1000)]
    assert np.mean(found) <= 0.06


def test_an_ablation_that_changes_weight_decay_too_says_so(tmp_path):
    models = leave_one_out(TINY.but(encoder1="rnn", max_epochs=1), encoder1=None, dropout=0)
    study = Study(datasets=[distant_cue(48)], models=models, seeds=1)
    named = "encoder1: none against rnn also differ in weight_decay (0.0 against 0.001)"
    plan = plan_of(study, tmp_path)
    assert named in plan and plan.count("also differ") == 1
    sweep_here(study, tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    caption = (
        (tmp_path / "studies/study/effects.md").read_text().partition("\n")[0].replace("\\", "")
    )
    assert named in caption and "differ in it alone" not in caption


@pytest.mark.parametrize(
    ("models", "others", "expected"),
    [
        (
            gele_grid(TINY.but(weight_decay=0)),
            {"factors": {"1": "encoder1", "2": "encoder2", "M": "mode"}},
            None,
        ),
        (gele_grid(TINY), {"factors": ["encoder1", "encoder2", "mode"]}, "weight_decay"),
        (
            grid(TINY, encoder1=[None, "rnn"]),
            {"search": Search({"weight_decay": tune.uniform(0, 0.1)})},
            None,
        ),
        (
            {"a": TINY, "b": Row(TINY.but(filters=3), {"lr": tune.uniform(0.1, 1)})},
            {"factors": ["filters"], "search": Search()},
            "the search space of lr",
        ),
        (
            {"a": TINY, "b": TINY.but(filters=3, precision="bf16")},
            {"factors": ["filters"]},
            "precision",
        ),
        (
            {"a": from_torch(Mean), "b": from_torch(Mean, width=4, masked=False)},
            {"factors": ["width"]},
            "masked (no against yes)",
        ),
    ],
)
def test_the_plan_names_whatever_else_differs(tmp_path, models, others, expected):
    plan = plan_of(Study(datasets=[distant_cue(16)], models=models, **others), tmp_path)
    assert f"also differ in {expected}" in plan if expected else "also differ" not in plan


def test_a_row_that_leaves_nothing_out_is_shown_as_what_it_is(tmp_path, capsys):
    models = leave_one_out(TINY.but(max_epochs=1), max_length=4, dropout=0)
    study = Study(datasets=[distant_cue(48)], models=models, seeds=1)
    (job,) = sweep_here(study, tmp_path, models=["without max_length"]).trained
    assert (
        job.model.max_length == 4
        and not sweep_here(study, tmp_path, models=["max_length=4"]).trained
    )
    sweep_here(study, tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    home = tmp_path / "studies/study"
    assert list(read_table(home / "scores.csv"))[:3] == ["full", "max_length=4", "without dropout"]
    assert "without max_length" not in (home / "report.html").read_text() + capsys.readouterr().out
    results = read_results(tmp_path)
    assert results.predictions("without max_length").equals(results.predictions("max_length=4"))
    results.export(tmp_path / "model", "without max_length")
    assert json.loads((tmp_path / "model/model.json").read_text())["settings"]["max_length"] == 4

"""The report claims only what happened."""

import shlex
from dataclasses import replace
from unittest.mock import Mock

import pytest
from ray import tune

from gele_ray import Row, Search, Study, leave_one_out, read_results
from gele_ray.cli.main import main
from gele_ray.models import Blend, NaiveBayes
from gele_ray.report.files import partial_page, report_tables
from gele_ray.report.formats import to_latex
from gele_ray.report.methods import methods_paragraph
from gele_ray.report.scores import ablation_table, score_table
from gele_ray.report.selection import Selection
from gele_ray.report.summary import summary_text
from gele_ray.results import comparisons
from gele_ray.results.comparisons import Comparisons
from gele_ray.store.index import SpeedEntry
from tests.released.unequal_blend import cued
from tests.support import Scripted, numbered, sweep_here


def test_the_choice_is_on_validation_even_where_test_disagrees(tmp_path):
    models = {"A": Scripted(curve=(0.9,), on_test=0.7), "B": Scripted(curve=(0.8,), on_test=0.95)}
    sweep_here(Study(datasets=[numbered()], models=models, seeds=3), tmp_path)
    printed = str(read_results(tmp_path))
    assert "Use A, which leads on validation. Its accuracy is 70.0 on test (95%" in printed
    assert "Validation and test disagree, as test favours B (+25.0)." in printed


@pytest.mark.parametrize(
    ("trials", "batch", "said"),
    [
        (4, 2, "ran 4 trials of a random search,"),
        (6, 6, "ran 6 trials of a random search,"),
        (7, 3, "ran 6 trials of a random search and then 1 of Optuna's TPE ("),
    ],
)
def test_tpe_is_credited_with_the_trials_that_it_chose(tmp_path, monkeypatch, trials, batch, said):
    from optuna.samplers import TPESampler

    modelled, sample = [], TPESampler._sample
    monkeypatch.setattr(TPESampler, "_sample", lambda *a: modelled.append(1) or sample(*a))
    search = Search({"x": tune.uniform(0, 1)}, trials=trials, batch=batch)
    study = Study(datasets=[numbered()], models={"m": Scripted()}, search=search, seeds=1)
    methods = methods_paragraph(Comparisons(sweep_here(study, tmp_path).results))
    assert said in methods and ("TPE" in methods) == bool(modelled)


@pytest.mark.parametrize(
    ("rates", "passes", "fastest"),
    [((100, 150), 5, ["B", "A"]), ((100, 250), 5, ["B"]), ((100, 500), 1, [])],
)
def test_a_row_is_the_fastest_only_by_a_clear_margin(tmp_path, no_timing, rates, passes, fastest):
    study = Study(datasets=[numbered()], models={"A": Scripted(), "B": Scripted(x=0.69)}, seeds=3)
    found = Comparisons(sweep_here(study, tmp_path).results).recommendation("numbered")
    speeds = {name: SpeedEntry("", rate, 1, passes) for name, rate in zip("AB", rates, strict=True)}
    assert replace(found, speeds=speeds).fastest == fastest


@pytest.mark.parametrize("table", [ablation_table, score_table])
def test_bold_is_the_highest_of_its_column(tmp_path, no_timing, table):
    full = Scripted(curve=[0.9], on_test=0.6)
    models = leave_one_out(full, curve=[0.7]) | {"other": Scripted(curve=[0.8], on_test=0.95)}
    study = Comparisons(
        sweep_here(Study(datasets=[numbered()], models=models, seeds=1), tmp_path).results
    )
    whole = to_latex(table(study), "")
    assert whole.count("textbf") == 1 and r"\textbf{90.0} & 60.0" in whole and "Bold is" in whole
    for hidden in Selection(columns=("test",)), Selection(models=("without curve", "other")):
        shown = table(study, hidden)
        assert not shown or ("textbf" not in to_latex(shown, "") and "Bold" not in str(shown.notes))


@pytest.mark.parametrize(
    ("model", "trials", "chosen"),
    [
        (Scripted(), 0, None),
        (Scripted(), 2, "the settings of m"),
        (Scripted(curve=[0.7, 0.8]), 0, "the epochs of m"),
        (Scripted(curve=[0.7, 0.8], max_epochs=1), 0, None),
        (Scripted(curve=[0.7, 0.8]), 2, "the settings of m and the epochs of m"),
    ],
)
def test_the_methods_name_only_what_validation_chose(tmp_path, no_timing, model, trials, chosen):
    search = Search({"x": tune.uniform(0, 1)}, trials=trials)
    study = Study(datasets=[numbered()], models={"m": model}, search=search, seeds=1)
    methods = methods_paragraph(Comparisons(sweep_here(study, tmp_path).results))
    assert f"We chose {chosen} by accuracy on" in methods if chosen else " chose" not in methods
    assert "without a gain" not in methods or model.max_epochs > 1


def test_the_methods_give_a_rows_own_training_rows(tmp_path, no_timing):
    study = Study(datasets=[numbered()], models={"m": Row(Scripted(), train_rows=20)}, seeds=1)
    methods = methods_paragraph(Comparisons(sweep_here(study, tmp_path).results))
    assert "trained on a stratified sample of 20 texts" in methods and "verdict" not in methods


@pytest.mark.parametrize("fault", ["not kept", "not saved"])
@pytest.mark.parametrize("blended", [False, True])
def test_no_export_command_is_given_without_weights(tmp_path, monkeypatch, fault, blended):
    if fault == "not saved":
        monkeypatch.setattr("gele_ray.models.saved.export_obstacle", lambda model: "It is odd.")
    models = {"Blend": Blend()} if blended else {}
    study = Study(
        datasets=[numbered()], models=models | {"a": Scripted(), "b": Scripted(x=0.6)}, seeds=1
    )
    outcome = sweep_here(study, tmp_path, keep_weights="none" if fault == "not kept" else "first")
    why = (
        "No run kept its weights" if fault == "not kept" else "The weights of a could not be saved"
    )
    for shown in str(read_results(tmp_path)), partial_page(Comparisons(outcome.results)):
        assert f"{next(iter(study.models))} cannot be exported. {why}" in shown
        assert "--model=" not in shown


def test_the_export_command_works_beside_an_earlier_export(tmp_path, monkeypatch, no_timing):
    monkeypatch.chdir(tmp_path)
    sweep_here(Study(datasets=[cued((40, 20, 40), cues=2)], models={"m": NaiveBayes()}), "results")
    for _ in range(2):
        command = str(read_results("results")).partition("to export it: gele-ray ")[2]
        assert main(shlex.split(command)) == 0


def test_tables_keep_classes_that_are_numbers_in_order(tmp_path, no_timing):
    data = cued((90, 30, 90), ["10", "2", "1"], cues=40)
    study = Comparisons(
        sweep_here(Study(datasets=[data], models={"m": NaiveBayes()}), tmp_path).results
    )
    assert [row[0] for row in report_tables(study)["classes"].rows] == ["1", "2", "10"]
    assert '<th title="1">1</th><th title="2">2</th><th title="10">10</th>' in partial_page(study)


def test_the_page_and_the_summary_share_their_analyses(tmp_path, monkeypatch, no_timing):
    study = Study(datasets=[numbered()], models={"A": Scripted(), "B": Scripted(x=0.6)}, seeds=1)
    compared, built = Comparisons(sweep_here(study, tmp_path).results), []
    for name in ("ErrorAnalysis", "recommend"):
        monkeypatch.setattr(comparisons, name, spy := Mock(wraps=getattr(comparisons, name)))
        built.append(spy)
    assert "Use A" in partial_page(compared) and "Use A" in summary_text(compared)
    assert [spy.call_count for spy in built] == [1, 1]

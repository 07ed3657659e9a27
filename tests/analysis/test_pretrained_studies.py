"""The three shipped studies with pretrained models, every cell, on tiny encoders."""

import re
from dataclasses import replace

import polars as pl
import pytest

from analysis.make_tables import make_tables
from gele_ray import InputError, Row, Study
from gele_ray.data import benchmark
from gele_ray.models import Elmo, Gele, NaiveBayes, Transformer
from gele_ray.results.stored import StudyResults
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study, shipped_studies
from gele_ray.sweep import driver
from tests.support import read_table, sweep_here
from tests.tiny import write_benchmarks


@pytest.fixture(scope="module")
def swept(tmp_path_factory, tiny_bert, tiny_elmo):
    folder = tmp_path_factory.mktemp("studies")
    data = write_benchmarks(folder / "data")

    def shrink(model):
        if isinstance(model, Row):
            return replace(model, model=shrink(model.model))
        if isinstance(model, Gele):
            vectors = model.vectors and data / "vectors.txt"
            return model.but(word_dim=8, filters=3, rnn_size=3, drnn_size=3, vectors=vectors)
        if isinstance(model, Transformer):
            return model.but(encoder=tiny_bert, hidden_size=4)
        return model.but(weights=tiny_elmo, hidden_size=4) if isinstance(model, Elmo) else model

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        for name in ("sentiment_transfer", "protest_transfer", "table7"):
            study = load_study(shipped_studies()[name])
            study = replace(study, models={key: shrink(row) for key, row in study.models.items()})
            budget = {"trials": 0, "seeds": 1} if name == "table7" else {"trials": 2, "seeds": 3}
            sweep_here(study, folder, name, data=data, max_epochs=1, **budget)
    make_tables(str(folder), None)
    return folder


pytestmark = pytest.mark.xdist_group("pretrained studies")


def table(folder, number):
    keys = [] if number < 5 else ["Task", "Model"] if number < 14 else ["Models", "Score"]
    return read_table(folder / f"tables/cross_context_table{number}.csv", *keys)


def finals(folder, study, model):
    return StudyResults.read(Folder(folder), f"{study}@epochs1").runs.filter(
        stage="final", model=model
    )


@pytest.mark.parametrize(
    ("study", "cells"), [("sentiment_transfer", 10), ("protest_transfer", 15), ("table7", 54)]
)
def test_every_cell_runs(swept, study, cells):
    results = StudyResults.read(Folder(swept), f"{study}@epochs1")
    assert set(results.runs["status"]) == {"done"}
    assert len(results.cells_by_place) == cells


def test_every_row_that_can_be_ours_is_filled(swept):
    only_published = {"SA ELMo (highest 2)", "PC Radford (2019)"}
    for number in range(1, 14):
        for name, row in table(swept, number).items():
            ours = [value for title, value in row.items() if title.endswith("ours")]
            assert bool(ours[-1]) == (name not in only_published), (number, name)
    table7 = read_table(swept / "tables/gele_table7.csv")
    assert len(table7) == 10 and all(row["AG ours"] for row in table7.values())
    assert table7["Encoder1-DRNN-S-GloVe"]["Yah. A. paper"] == "76.2"
    assert "vectors.txt covers" in table7["CNN"]["notes"]
    assert table(swept, 1)["Ctest"]["Positive share ours"] == "0.25"
    assert table(swept, 3)["lr"]["ours"] == "5e-05, 0.001, 0.1"


def test_drop_is_taken_per_seed_and_then_averaged(swept):
    for key, row in table(swept, 7).items():
        task, model = key.split()
        runs = finals(swept, "protest_transfer" if task == "PC" else "sentiment_transfer", model)
        drops = 100 * (1 - runs["cross_macro_f1"] / runs["test_macro_f1"])
        assert float(row["Drop ours"]) == pytest.approx(drops.mean(), abs=0.051)
        assert float(row["Drop ours sd"]) == pytest.approx(drops.std(), abs=0.051)


def test_best_variants_are_chosen_on_validation_and_averages_take_the_common_ones(swept):
    names = ["ELMo", "ELMo-ft", "ELMo-BiLSTM", "ELMo-ft-BiLSTM"]
    runs = {name: finals(swept, "sentiment_transfer", name) for name in names}
    best = max(names, key=lambda name: runs[name]["validation_macro_f1"].mean())
    assert table(swept, 9)["SA ELMo (highest 1)"]["Variant ours"] == best
    expected = 100 * pl.concat(runs.values())["cross_macro_f1"].mean()
    assert float(table(swept, 11)["SA ELMo"]["Ctest ours"]) == pytest.approx(expected, abs=0.051)


@pytest.mark.parametrize(
    ("number", "baseline", "printed"), [(14, "MNB", "0/0.009"), (15, "LSVM", "0/0")]
)
def test_the_papers_test_stands_beside_our_verdict(swept, number, baseline, printed):
    rows = table(swept, number)
    assert len(rows) == 6 and "no verdict" in next(iter(rows.values()))["notes"]
    (row,) = (row for key, row in rows.items() if re.fullmatch(f"ELMo.* {baseline}.* Ctest", key))
    paper, ours, corrected = list(row.values())[2:5]
    assert paper == printed and re.fullmatch(r"(0/)?[\d.e-]+", ours) and 0 < float(corrected) <= 1
    assert row["Our test verdict"] in ("better", "worse", "no evidence", "no verdict")


def without_elmo():
    return Study(
        datasets=[benchmark("mr_cr")], models={"MNB": NaiveBayes(), "ELMo": Elmo()}, seeds=1
    )


def test_without_elmos_weights_the_plan_names_the_fix_and_its_cells_stay_dashes(tmp_path):
    data, plans = write_benchmarks(tmp_path / "data"), []
    results = sweep_here(without_elmo(), tmp_path, "sentiment_transfer", data=data).results
    assert set(results.runs["model"]) == {"MNB"}
    driver.sweep(
        without_elmo(), "s", Options(out=str(tmp_path), data=data, dry_run=True), plans.append
    )
    assert "Left as dashes: ELMo." in plans[0] and "gele-ray data fetch elmo" in plans[0]
    make_tables(str(tmp_path), None)
    assert table(tmp_path, 10)["SA ELMo (lowest)"]["Ntest ours"] == ""
    assert table(tmp_path, 10)["SA MNB"]["Ntest ours"] != ""
    with pytest.raises(InputError, match="data fetch elmo"):
        sweep_here(without_elmo(), tmp_path, data=data, models=["ELMo"])


def test_a_failed_download_of_weights_costs_only_their_cells(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Forbidden")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    data, plans = write_benchmarks(tmp_path / "data"), []
    study = replace(
        without_elmo(), models={"MNB": NaiveBayes(), "X": Transformer(encoder="no/such")}
    )
    sweep_here(study, tmp_path, data=data, models=["MNB"])
    plan = driver.sweep(study, "study", Options(out=str(tmp_path), data=data), plans.append)
    assert "Download: no/such" in plans[0]
    assert "Left as dashes: X. Could not download no/such from Hugging Face: 403" in plans[1]
    assert [cell.complete for cell in plan.cells] == [True]

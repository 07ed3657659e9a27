from dataclasses import replace

import polars as pl
import pytest
from matplotlib.image import imread

from analysis.make_tables import make_tables
from gele_ray import InputError, Study
from gele_ray.data import benchmark
from gele_ray.models import Gele, gele_grid
from gele_ray.study.study_file import load_study, shipped_studies
from tests.support import ROOT, TINY, Scripted, numbered, python, read_table, sweep_here


def test_table4_takes_the_encoder1_that_is_best_on_validation(tmp_path, capsys):
    models = {
        "CNN": Scripted(curve=[0.7], seed_effect=0.02),
        "CNN-CNN-S": Scripted(curve=[0.8], on_test=0.99),
        "RNN-CNN-S": Scripted(curve=[0.9], on_test=0.85),
    }
    study = Study(datasets=[numbered(name="ag_news")], models=models, seeds=3)
    sweep_here(study, tmp_path, "table4")
    sweep_here(study, tmp_path, "table4", max_train=10, seeds=1)
    make_tables(str(tmp_path), None)
    table = read_table(tmp_path / "tables/gele_table4.csv")
    cnn = table["CNN (Kim, 2014)"]
    assert [cnn[f"AG {part}"] for part in ("ours", "ours sd", "ours seeds", "paper")] == [
        "74.0", "2.0", "3", "91.9"
    ]  # fmt: skip
    assert table["Encoder1-CNN-S"]["AG ours"] == "85.0"
    assert table["Encoder1-CNN-S"]["DBP ours"] == table["Encoder1-CNN-A"]["AG ours"] == ""
    assert "RNN on AG (of 2 run)" in (tmp_path / "tables/gele_table4.md").read_text()
    printed = capsys.readouterr().out
    assert "Using table4, the largest scale. --study can choose table4@train10." in printed
    assert "gele_table7" in printed.partition("gele-ray sweep table7")[0].splitlines()[-1]

    row = read_table(tmp_path / "tables/gele_table5.csv")["CNN-CNN-S"]
    assert [row[c] for c in ("AG ours", "AG paper", "Yelp P. ours", "Yelp P. paper")] == [
        "99.0", "", "", "96.0"
    ]  # fmt: skip


def test_a_smaller_scale_can_be_chosen_and_leaves_other_studies_alone(tmp_path, capsys):
    study = Study(datasets=[numbered(name="ag_news")], models={"CNN": Scripted()}, seeds=3)
    sweep_here(study, tmp_path, "table4")
    sweep_here(study, tmp_path, "table4", max_train=10, seeds=1)
    sweep_here(study, tmp_path, "table7")
    make_tables(str(tmp_path), None, "table4@train10")
    table = read_table(tmp_path / "tables/gele_table4.csv")
    assert table["CNN (Kim, 2014)"]["AG ours seeds"] == "1"
    assert "table7" not in capsys.readouterr().out
    assert not (tmp_path / "tables/gele_table7.csv").exists()
    for name, message in ("table4@train11", "table4@train10"), ("demo", "table5"):
        with pytest.raises(InputError, match=message):
            make_tables(str(tmp_path), None, name)


def test_choosing_one_study_keeps_the_others_in_a_table_that_they_share(tmp_path):
    for name, dataset in ("table4", "ag_news"), ("table5", "yelp_full"):
        study = Study(datasets=[numbered(name=dataset)], models={"CNN": Scripted()}, seeds=2)
        sweep_here(study, tmp_path, name)
    sweep_here(study, tmp_path, "table5", max_train=10, seeds=1)
    sweep_here(study, tmp_path, "table5", max_train=20, stop_after=0)
    make_tables(str(tmp_path), None, "table5@train10")
    rows = read_table(tmp_path / "tables/gele_table2.csv")
    assert (rows["AG"]["Train ours"], rows["Yelp F."]["Train ours"]) == ("200", "110")
    with pytest.raises(InputError, match="no finished run"):
        make_tables(str(tmp_path), None, "table5@train20")


def test_tables_replace_only_themselves_in_a_folder_of_the_users(tmp_path):
    study = Study(datasets=[numbered(name="ag_news")], models={"CNN": Scripted()})
    results, paper = str(tmp_path / "results"), tmp_path / "paper"
    for seeds in (1, 2):
        sweep_here(study, results, "table4", seeds=seeds)
        make_tables(results, str(paper))
    assert read_table(paper / "gele_table4.csv")["CNN (Kim, 2014)"]["AG ours seeds"] == "2"
    (paper / "gele_table4.tex").write_text("my edits")
    with pytest.raises(InputError, match=r"gele_table4\.tex is there already"):
        make_tables(results, str(paper))
    assert (paper / "gele_table4.tex").read_text() == "my edits"


def test_all_of_table5_on_real_data(tmp_path, real_data):
    names = ["yelp_polarity", "yelp_full", "yahoo_answers"]
    study = Study(datasets=list(map(benchmark, names)), models=gele_grid(TINY), seeds=1)
    scale = {"max_train": 20, "max_test": 10, "max_epochs": 1}
    sweep_here(study, tmp_path / "results", "table5", data=real_data / "benchmarks", **scale)
    done = python(ROOT / "analysis/make_tables.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    tables = tmp_path / "results/tables"
    table = read_table(tables / "gele_table5.csv")
    assert len(table) == 14
    assert all(
        row[f"{d} ours"] for row in table.values() for d in ("Yelp P.", "Yelp F.", "Yah. A.")
    )
    assert table["RNN-DRNN-A"]["Yah. A. paper"] == "75.0"
    for suffix in ("md", "tex", "csv"):
        text = (tables / f"gele_table5.{suffix}").read_text()
        assert "Reduced scale" in text and "Yelp F. (5,000 of 700,000)" in text
    assert read_table(tables / "gele_table2.csv")["Yah. A."]["Classes ours"] == "10"
    assert read_table(tables / "gele_table3.csv")["Yelp F."]["Vocabulary limit ours"] == "200000"


def test_table5s_effects_and_both_figures(tmp_path, capsys):
    """Each row is given a score from its factors, which the effects must recover."""

    def scripted(model):
        gain = 0.1 * (model.encoder1 == "rnn") + 0.04 * (model.encoder2 == "drnn")
        return Scripted(curve=[0.6 + gain], seed_effect=0.002)

    for name in ("table5", "concat_ablation", "window_size"):
        study = load_study(shipped_studies()[name])
        with pytest.MonkeyPatch.context() as patch:
            for method in ("featurizer", "schedule", "start"):
                patch.setattr(Gele, method, lambda m, *a, own=method: getattr(scripted(m), own)(*a))
            data = [numbered(500, "yelp_full")]
            sweep_here(replace(study, datasets=data), tmp_path, name, trials=0, seeds=3)
    make_tables(str(tmp_path), None)
    effects = read_table(tmp_path / "tables/gele_table5_effects.csv", "Factor", "Against")
    assert {
        key: (row["Difference"], row["Verdict"], row["Rests on"]) for key, row in effects.items()
    } == {
        "Encoder1: cnn none": ("+0.00", "no evidence", "4 pairs"),
        "Encoder1: rnn none": ("+10.00", "better", "4 pairs"),
        "Encoder1: attention none": ("+0.00", "no evidence", "4 pairs"),
        "Encoder2: drnn cnn": ("+4.00", "better", "7 pairs"),
        "Mode: attend same": ("+0.00", "no evidence", "6 pairs"),
    }
    interactions = pl.read_csv(tmp_path / "tables/gele_table5_interactions.csv", n_rows=6)
    assert interactions["Verdict"].to_list() == ["no evidence"] * 6  # the gains only add up
    assert len(read_table(tmp_path / "tables/gele_table5_verdicts.csv", "Model")) == 13
    table = (tmp_path / "tables/gele_table5.tex").read_text()
    assert "74.4" in table and "textbf" not in table  # it has no validation scores to mark
    for figure in ("gele_figure2", "gele_figure3"):
        assert (tmp_path / f"tables/{figure}.pdf").read_bytes().startswith(b"%PDF")
        assert imread(tmp_path / f"tables/{figure}.png")[..., :3].std() > 0.05
    assert "cross_context_table14: gele-ray sweep protest_transfer" in capsys.readouterr().out


def test_a_folder_without_results_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no results"):
        make_tables(str(tmp_path), None)

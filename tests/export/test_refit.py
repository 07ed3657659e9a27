"""`export --refit`: the chosen settings, trained on all labelled rows."""

import json
import math
import shlex
import shutil

import numpy as np
import polars as pl
import pytest

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.export import refit
from gele_ray.models import Blend, FineTuned, LinearSvm, NaiveBayes
from tests.data.company_files import Mix, mixes
from tests.support import TINY, Listed, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

SPLITS = {split: labelled(40, split) for split in ("train", "validation", "test")}
SPLITS["test"] += [("splendid", "1"), ("dreadful", "0")] * 3
TEXTS = [text for text, _ in labelled(20, 5)]


def swept(folder, data=None, **rows):
    sweep_here(Study(datasets=[data or Listed(SPLITS)], models=rows, seeds=1), folder)
    return read_results(folder)


def origin(folder):
    return json.loads((folder / "model.json").read_text())["origin"]


def test_it_is_the_model_of_a_study_whose_train_holds_every_row(tmp_path):
    results = swept(tmp_path / "a", MNB=NaiveBayes())
    results.export(tmp_path / "refit", refit=True, calibrate=False)
    everything = Listed({**SPLITS, "train": [row for rows in SPLITS.values() for row in rows]})
    swept(tmp_path / "b", everything, MNB=NaiveBayes()).export(tmp_path / "all", calibrate=False)
    found, expected = (load_model(tmp_path / name) for name in ("refit", "all"))
    np.testing.assert_allclose(found.probabilities(TEXTS), expected.probabilities(TEXTS), atol=1e-6)
    assert found.predict(["splendid", "dreadful"]) == ["1", "0"]
    card = (tmp_path / "refit/README.md").read_text()
    assert "all 126 labelled texts" in card and "are the study's" in card
    assert read_results(tmp_path / "a").scores.equals(results.scores)


@pytest.mark.parametrize("family", ["gele", "fine_tuned"])
def test_a_network_trains_for_the_steps_that_the_study_found_and_only_once(
    tmp_path, tiny_bert, monkeypatch, family
):
    tuned = FineTuned(tiny_bert, lr=0.01, batch_size=8)
    results = swept(tmp_path, net=TINY.but(max_epochs=4) if family == "gele" else tuned)
    events, execute = [], refit.execute
    monkeypatch.setattr(refit, "execute", lambda *given: execute(*given[:3], events.append))
    for name in ("first", "second"):
        results.export(tmp_path / name, refit=True)
    best = results.epochs().sort("validation_score", descending=True, maintain_order=True)
    one_pass = math.ceil(126 / (16 if family == "gele" else 8))
    steps = [event["step"] for event in events if "step" in event]
    assert steps == [max(best["step"][0], one_pass)]


def test_the_printed_command_exports_the_recommended_blend(tmp_path, monkeypatch):
    results = swept(tmp_path / "my results", Blend=Blend(), LSVM=LinearSvm(), MNB=NaiveBayes())
    command = str(results).partition("to export it: ")[2].splitlines()[0]
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)[1:]) == 0
    assert origin(tmp_path / "model")["model"] == results.recommendation["model"][0]
    results.export("blend", "Blend", refit=True)
    assert load_model("blend").predict(["splendid", "dreadful"]) == ["1", "0"]


def test_after_folds_it_is_the_default_and_never_falls_back(tmp_path, private_cache):
    rows = [{"text": f"{text} {n}", "label": y} for n, (text, y) in enumerate(labelled(90, 0))]
    study = Study(datasets=[labelled_texts(rows)], models={"MNB": NaiveBayes()}, folds=3)
    sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    results.export(tmp_path / "all")
    results.export(tmp_path / "fold", refit=False)
    assert [origin(tmp_path / name)["refit_rows"] for name in ("all", "fold")] == [90, None]
    shutil.rmtree(private_cache)
    with pytest.raises(InputError, match=r"not in this machine's cache.*give --no-refit"):
        results.export(tmp_path / "elsewhere")
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("mix", mixes(8))
def test_it_has_every_row_whatever_the_study_set_aside(tmp_path_factory, mix):
    frame, folder = mix.frame(), tmp_path_factory.mktemp("study")
    frame.write_parquet(folder / "rows.parquet")
    data = mix.dataset(frame if mix.seed % 2 else folder / "rows.parquet")
    swept(folder, data, MNB=NaiveBayes()).export(folder / "model", refit=True)
    assert origin(folder / "model")["refit_rows"] == len(frame)
    assert set(load_model(folder / "model").classes) == set(frame["label"].explode())


@pytest.mark.parametrize("several", [False, True])
def test_a_class_that_first_appears_in_the_test_period_is_learnt(tmp_path, several):
    frame = Mix(dates="even", templates=True).frame().sort("sent")
    is_new = pl.int_range(pl.len()) >= 370
    label = pl.when(is_new).then(pl.lit("added")).otherwise("label")
    frame = frame.with_columns(
        text=pl.when(is_new).then(pl.format("recall notice {}", "message")).otherwise("text"),
        label=pl.concat_list(label, pl.lit("any")) if several else label,
    )
    rows = {"LSVM": LinearSvm(), "MNB": NaiveBayes(), "Blend": Blend()}
    data = Mix(dates="even").dataset(frame)
    sweep_here(Study(datasets=[data], models=rows, seeds=1, metric="macro_f1"), tmp_path)
    for name in ("LSVM", "Blend"):
        read_results(tmp_path).export(tmp_path / name, name, refit=True)
        found = load_model(tmp_path / name).predict(["recall notice 9", "Code 7 was refused"])
        assert found == ([["added", "any"], ["any", "c"]] if several else ["added", "c"])
        assert "It also learnt 'added'" in origin(tmp_path / name)["refit_changes"][0]


def test_it_reads_the_files_as_they_now_are_and_says_what_changed(tmp_path, capsys):
    frame = Mix(templates=True).frame().select("text", "label")
    frame.write_csv(path := tmp_path / "rows.csv")
    swept(tmp_path, labelled_texts(path), MNB=NaiveBayes())
    is_mended = pl.col("text").str.starts_with("Code")
    mended = frame.with_columns(label=pl.when(is_mended).then(pl.lit("a")).otherwise("label"))
    added = pl.DataFrame({"text": ["one more", "and another"], "label": "b"})
    pl.concat([mended.sort(is_mended)[1:], added]).write_csv(path)
    command = ["export", str(tmp_path), "--refit", "--to"]
    assert main([*command, str(tmp_path / "model")]) == 0
    printed = capsys.readouterr().out
    assert "all 401 labelled rows" in printed
    assert "66 rows relabelled, 2 rows added and 1 row removed" in printed
    assert load_model(tmp_path / "model").predict(["Code 7 was refused"]) == ["a"]
    path.unlink()
    assert main([*command, str(tmp_path / "other")]) == 2
    assert "rows.csv is not there" in capsys.readouterr().err


def test_a_study_at_a_reduced_scale_is_refitted_on_all_rows_or_not_at_all(tmp_path):
    for name, data in {
        "own": Listed(SPLITS),
        "published": Listed(SPLITS, published={"train": 40}),
    }.items():
        study = Study(datasets=[data], models={"MNB": NaiveBayes()}, seeds=1)
        sweep_here(study, tmp_path / name, max_train=20)
    read_results(tmp_path / "own").export(tmp_path / "model", refit=True)
    assert origin(tmp_path / "model")["refit_rows"] == 126
    with pytest.raises(InputError, match="only a part"):
        read_results(tmp_path / "published").export(tmp_path / "other", refit=True)


def test_a_results_folders_code_runs_only_with_trust(tmp_path):
    results = swept(tmp_path, own=Row(NaiveBayes(), preprocess=lambda text: text.upper()))
    with pytest.raises(InputError, match="--trust-code"):
        results.export(tmp_path / "model", refit=True)
    results.export(tmp_path / "model", refit=True, trust_code=True)
    assert load_model(tmp_path / "model", trust_code=True).predict(["splendid"]) == ["1"]

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from gele_ray import InputError, Study
from gele_ray.data import benchmark, distant_cue
from gele_ray.data.corpus import load_corpus
from gele_ray.models import Gele
from gele_ray.models.settings import setting
from gele_ray.store import runs as runs_module
from gele_ray.store.files import DamagedError
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Runs
from gele_ray.training.job import Job
from gele_ray.training.run import blank_run
from tests.support import Scripted, numbered, sweep_here


def job(model=None, dataset=None, **changes):
    model = (model or Gele()).resolved(benchmark("ag_news").defaults())
    splits = load_corpus(dataset or distant_cue(16), None, None, None).splits
    return replace(
        Job(model=model, stage="final", seed=1, metric="accuracy", splits=splits), **changes
    )


def test_golden_ids():
    """If these change, every stored run is lost to its owner."""
    assert job().run_id == "458d5cadf28c429bba596988"
    assert (
        job(Gele(encoder1="attention", encoder2="drnn", mode="attend")).run_id
        == "92111dbb2a9d8f8e95e66388"
    )


def test_what_decides_a_result_decides_the_id():
    variants = [
        job(),
        job(seed=2),
        job(stage="search"),
        job(metric="macro_f1"),
        job(Gele(lr=0.5)),
        job(Gele(max_length=64)),
        job(dataset=distant_cue(20)),
    ]
    assert len({variant.run_id for variant in variants}) == len(variants)


def test_nothing_else_does():
    @dataclass(frozen=True, kw_only=True)
    class Later(Gele):
        novelty: int = setting(3, added_later=True)

    same = [
        job(title="another name", keep_weights=True),
        job(Gele(lr=1, dropout=np.float64(0.2), widths=[3, 5, 7])),
        job(Gele(window=99, mode="attend", rnn_size=7)),  # a plain CNN uses none of these
        job(Gele(vocabulary=50_000, weight_decay=0)),
        job(Later()),
    ]
    assert {variant.run_id for variant in same} == {job().run_id}
    assert job(Later(novelty=4)).run_id != job().run_id


def test_the_earliest_result_is_the_run(tmp_path):
    runs = Runs(Folder(tmp_path))
    for status in ("failed", "pruned"):
        runs.commit(blank_run(job(), status), {})
    assert runs.find(job().run_id) is None
    first = runs.commit(blank_run(job(), "diverged", "why"), {"epochs.parquet": b"x"})
    runs.commit(blank_run(job(), "done"), {})
    assert runs.find(job().run_id) == first


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[30] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["run.parquet", "predictions.parquet", "weights.safetensors"])
@pytest.mark.parametrize(
    "damage",
    [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9]), flip_a_bit],
    ids=["missing", "cut", "changed"],
)
def test_a_damaged_run_is_named_and_trained_again(tmp_path, name, damage):
    study = Study(datasets=[numbered()], models={"m": Scripted()}, seeds=1)
    (path,) = sweep_here(study, tmp_path).results.runs["path"]
    damage(tmp_path / path / name)
    again = sweep_here(study, tmp_path)
    assert len(again.trained) == 1
    assert list(again.schedule.runs.damaged) == [path]
    assert again.results.runs["path"][0] != path


def test_a_large_file_is_hashed_when_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(runs_module, "HASH_ON_FIND_BYTES", 10)
    runs = Runs(Folder(tmp_path))
    run = runs.commit(blank_run(job(), "done"), {"weights.safetensors": bytes(50)})
    flip_a_bit(tmp_path / run.path / "weights.safetensors")
    with pytest.raises(DamagedError, match=r"weights\.safetensors"):
        runs.file(runs.find(run.run_id), "weights.safetensors")


def test_the_columns_that_outside_scripts_use(tmp_path):
    blank_first = [("", "a"), *numbered().splits["test"]]
    study = Study(
        datasets=[numbered(extra=["cross"], test=blank_first)], models={"m": Scripted()}, seeds=1
    )
    sweep_here(study, tmp_path)
    assert (tmp_path / "format.json").read_text() == '{"version": 2}'
    runs = pl.read_parquet(tmp_path / "studies/study/runs.parquet")
    wanted = "run_id path dataset model stage trial seed status params seconds cross_macro_f1"
    assert set(wanted.split()) <= set(runs.columns)
    attempt = tmp_path / runs["path"][0]
    epochs = pl.read_parquet(attempt / "epochs.parquet")
    assert {"epoch", "examples", "train_seconds", "loss", "validation_macro_f1"} <= set(
        epochs.columns
    )
    test = pl.read_parquet(attempt / "predictions.parquet").filter(split="test")
    assert test.row(0, named=True) == {
        "split": "test", "example": 1, "label": "a", "predicted": "a", "scores": [1.0, 0.0]
    }  # fmt: skip
    assert (test["label"] == test["predicted"]).mean() == runs["test_accuracy"][0] == 0.9


@pytest.mark.parametrize(
    ("marker", "message"),
    [('{"version": 3}', "format 3.*Upgrade"), ("{", "format.json is damaged")],
)
def test_a_folder_of_an_unknown_format_is_refused(tmp_path, marker, message):
    (tmp_path / "format.json").write_text(marker)
    with pytest.raises(InputError, match=message):
        Folder(tmp_path).check_format()


def test_a_uri_works_like_a_path(tmp_path):
    study = Study(datasets=[numbered()], models={"m": Scripted()}, seeds=1)
    sweep_here(study, (tmp_path / "a b").as_uri())
    assert not sweep_here(study, tmp_path / "a b").trained

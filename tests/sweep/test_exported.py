"""An export as a row: which texts it is tested on, and whether to keep or replace it."""

import json
import random
import shutil
from hashlib import blake2b
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import binomtest

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.common import checksums
from gele_ray.common.hashing import hash_file
from gele_ray.data import labelled_texts
from gele_ray.data.text_hashes import text_hashes
from gele_ray.models import Exported, NaiveBayes
from gele_ray.store.arrays import to_safetensors
from tests.support import sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gele_ray.report.canvas.render", lambda figure, form: b"figure")


def tickets(count, seed, cues=("refund", "crash"), noise=0.1):
    """Each text has a cue of its class, or with `noise` of the other, among rare words."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        label = rng.randrange(2)
        words = ["".join(rng.choices("abcdefghijk", k=7)) for _ in range(6)]
        cue = cues[label ^ (rng.random() < noise)]
        rows.append({"text": " ".join([*words, cue]), "label": ["money", "bug"][label]})
    return pl.DataFrame(rows)


def export(rows, *flags, to="exports/march", **options):
    study = Study(datasets=[labelled_texts(rows)], models={"MNB": NaiveBayes()}, seeds=1)
    sweep_here(study, "old", **options)
    assert main(["export", "old", "--to", to, *flags]) == 0


def compare(rows, *flags, models="exports/march,MNB", status=0):
    rows.write_csv("april.csv")
    small = ["--trials", "0", "--executor", "serial"]
    assert main(["compare", "april.csv", "--models", models, *small, *flags]) == status
    return read_results("results") if status == 0 else None


def texts_of_test():
    return set(pl.read_parquet("results/studies/april/examples/april.parquet")["text"])


def test_an_export_that_has_fallen_behind_is_to_be_replaced(capsys):
    export(tickets(600, 0), "--refit")
    april = pl.concat([tickets(700, 1), tickets(700, 2, cues=("invoice", "freeze"))])
    results = compare(april, "--no-folds")
    printed = capsys.readouterr().out
    assert "april: Replace exports/march with MNB. On 210 test texts" in printed
    assert "--model=MNB" in printed
    assert results.recommendation.select("model", "action", "recommended").rows() == [
        ("MNB", None, True),
        ("exports/march", "replace", False),
    ]
    stored = results.predictions().filter(split="test", seed=1).sort("example")
    old, new = (stored.filter(model=name) for name in ("exports/march", "MNB"))
    texts = april["text"].gather(old["example"])
    assert old["predicted"].to_list() == load_model("exports/march").predict(texts)
    old_right, new_right = (part["predicted"] == part["label"] for part in (old, new))
    assert binomtest((new_right & ~old_right).sum(), (new_right != old_right).sum()).pvalue < 0.01

    compare(april, "--no-folds")
    assert "Testing exports/march" not in capsys.readouterr().err  # its run is stored


def test_an_export_that_is_as_good_is_kept(capsys):
    export(tickets(600, 0))
    results = compare(tickets(900, 1))  # small, and so in folds
    printed = capsys.readouterr().out
    assert "april: Keep exports/march: there is no evidence that MNB" in printed
    assert "On 900 test texts" in printed and "to export it" not in printed
    assert results.recommendation.filter("recommended")["action"].to_list() == ["keep"]


@pytest.mark.parametrize("flags", [["--no-folds"], ["--folds", "3"]])
def test_what_it_learnt_by_heart_earns_it_nothing(flags):
    march, fresh = tickets(900, 0, noise=0.5), tickets(600, 1, noise=0.5)
    export(march, "--refit")
    assert (pl.Series(load_model("exports/march").predict(march)) == march["label"]).mean() > 0.95
    retyped = march.with_columns(pl.col("text").str.to_uppercase() + "!")
    edited = march.with_columns(pl.col("text") + " x")
    results = compare(pl.concat([retyped[:600], edited[300:], fresh]), *flags)
    assert texts_of_test() <= set(fresh["text"]) and len(texts_of_test()) > 60
    assert results.recommendation.filter(model="exports/march")["test"][0] < 0.63


def test_a_changed_number_under_a_footer_makes_no_new_text(capsys):
    def sent(rows, first):
        footer = "This mail is meant for its addressee alone, so delete it if that is not you."
        number = pl.int_range(pl.len()) + first
        return rows.with_columns(text=pl.format("{} ref {} {}", "text", number, pl.lit(footer)))

    march, fresh = tickets(300, 0, noise=0.5), sent(tickets(400, 1, noise=0.5), 7000)
    export(sent(march, 1000), "--refit")
    compare(sent(march, 5000), status=2)
    assert "trained on every text" in capsys.readouterr().err
    compare(pl.concat([sent(march, 5000), fresh]), "--folds", "3")
    assert texts_of_test() == set(fresh["text"])


def test_the_texts_that_it_taught_itself_are_not_new():
    taught, fresh = tickets(200, 1), tickets(400, 2)
    data = labelled_texts(tickets(300, 0), unlabelled=taught.select("text"))
    adapted = Row(NaiveBayes(), adapt="self-training")
    sweep_here(Study(datasets=[data], models={"MNB": adapted}, seeds=1), "old")
    assert main(["export", "old", "--to", "exports/march"]) == 0
    compare(pl.concat([taught, fresh]), "--folds", "3")
    assert texts_of_test() == set(fresh["text"])


def test_the_hashes_stay_in_the_results_folder_which_can_be_named(private_cache, capsys):
    march, fresh = tickets(300, 0), tickets(300, 1)
    export(march, "--refit")
    held = b"".join(path.read_bytes() for path in Path("exports/march").iterdir())
    hashes = text_hashes(pa.chunked_array([march["text"].to_list()]))["spelling"].to_numpy()
    assert not any(value.tobytes() in held for value in hashes) and bytes(Path.cwd()) not in held
    export(tickets(300, 2), to="later")  # the study's data changes, and its folder moves
    Path("old").rename("moved")
    compare(april := pl.concat([march, fresh]), status=2)
    assert "--trained-in" in capsys.readouterr().err
    compare(april, "--trained-in", "moved", "--folds", "3")
    assert texts_of_test() == set(fresh["text"])


def test_an_earlier_export_is_tested_by_the_hashes_that_it_holds(capsys):
    march, fresh = tickets(300, 0), tickets(300, 1)
    export(march, "--refit")
    shutil.rmtree("old")
    hashes = text_hashes(pa.chunked_array([march["text"].to_list()]))["spelling"].to_numpy()
    path = Path("exports/march/seen_texts.safetensors")
    path.write_bytes(to_safetensors({"hashes": hashes.view(np.int64)}))
    about = json.loads(path.with_name("model.json").read_text())
    del about["seen_texts"], about["label_type"]
    about["sha256"][path.name] = hash_file(path)
    path.with_name("model.json").write_bytes(checksums.to_json(about))
    compare(pl.concat([march, fresh]), "--folds", "3")
    assert texts_of_test() == set(fresh["text"])
    assert "show no edited copy" in "".join(capsys.readouterr())


def test_a_known_text_takes_its_group_out_of_the_test():
    march, fresh = tickets(300, 0), tickets(900, 1)
    export(march, "--refit")
    april = pl.concat([march, fresh]).with_columns(author=pl.int_range(1200) % 600)
    compare(april, "--group", "author", "--no-folds")
    authors = april.filter(pl.col("text").is_in(texts_of_test()))["author"]
    assert len(authors) > 50 and authors.min() >= 300


def test_without_a_refit_its_own_test_texts_count_as_unseen(private_cache):
    march = tickets(600, 0)
    study = Study(datasets=[labelled_texts(march)], models={"MNB": NaiveBayes()}, seeds=1)
    sweep_here(study, "old")
    shutil.rmtree(private_cache)  # as on another machine
    assert main(["export", "old", "--to", "exports/march"]) == 0
    compare(march, "--no-folds")
    (held_out,) = Path("old/studies/study/examples").iterdir()
    assert texts_of_test() == set(pl.read_parquet(held_out)["text"])


def test_a_test_that_could_not_be_fair_is_refused(capsys):
    march = tickets(300, 0)
    export(march, "--refit")
    compare(march, status=2)
    assert "trained on every text of the test split" in capsys.readouterr().err
    two_columns = tickets(300, 1).with_columns(subject=pl.lit("about it"))
    compare(two_columns, "--text", "subject,text", status=2)
    assert "reads text, and this study subject + text" in capsys.readouterr().err
    with pytest.raises(InputError, match="does not exist"):
        Exported("exports/may")


def test_no_texts_keeps_the_hashes_out_and_the_user_must_then_vouch(capsys):
    export(tickets(300, 0))
    assert list(Path("old").rglob("text_hashes/*"))
    export(tickets(300, 0), to="private", no_texts=True)
    assert not list(Path("old").rglob("text_hashes/*"))
    compare(tickets(300, 1), models="private,MNB", status=2)
    assert "Found no hashes" in capsys.readouterr().err
    compare(tickets(300, 1), "--all-texts-new", "--no-folds", models="private,MNB")


def test_classes_that_came_or_went_count_as_its_errors(capsys):
    export(tickets(300, 0))
    renamed = tickets(600, 1).with_columns(pl.col("label").replace("bug", "fault"))
    compare(renamed, "--no-folds")
    printed = capsys.readouterr().out
    assert "Replace exports/march" in printed and "does not know the class 'fault'" in printed


def test_the_hashes_never_change():
    """Results folders and exports that were released hold them."""
    found = text_hashes(
        pa.chunked_array([["Où est ma CARTE, n° 12?", "où est ma carte n°12", "?!"]])
    )
    spellings = ["oùestmacarten°12", "oùestmacarten°12", "?!"]
    expected = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in spellings)
    assert found["spelling"].to_numpy().tobytes() == expected
    words = [crc32(word.encode()) // 2 * 2 for word in ("où", "est", "ma", "carte", "n°")]
    assert found["words"][0].as_py() == [*words, crc32(b"12") | 1]

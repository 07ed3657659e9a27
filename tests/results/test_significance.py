import gzip
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gele_ray import InputError, Study, significance
from gele_ray.cli.main import main
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.significance import as_frame
from tests.support import Scripted, numbered, sweep_here

CLASSES = np.array(["NA", "01", "1"])


def predictions(accuracies, seeds=3, examples=300, seed=0, **constants):
    rng, labels, parts = np.random.default_rng(seed), np.arange(examples) % 3, []
    for model, accuracy in accuracies.items():
        for number in range(seeds):
            predicted = (labels + (rng.random(examples) > accuracy)) % 3
            columns = {
                "example": np.arange(examples),
                "label": CLASSES[labels],
                "predicted": CLASSES[predicted],
            }
            parts.append(pl.DataFrame({"model": model, "seed": number, **columns, **constants}))
    return pl.concat(parts)


THREE = predictions({"base": 0.7, "strong": 0.9, "same": 0.7, "weak": 0.5})


def test_verdicts_and_the_json_contract(tmp_path, capsys):
    THREE.write_parquet(tmp_path / "p[1].parquet")
    assert (
        main(["significance", str(tmp_path / "p[1].parquet"), "--baseline", "base", "--json"]) == 0
    )
    rows = json.loads(capsys.readouterr().out)
    assert [row["verdict"] for row in rows] == ["better", "no evidence", "worse"]
    contract = "dataset split model baseline metric difference low high p p_holm"
    assert " ".join(list(rows[0])[:10]) == contract
    accuracy = dict(
        THREE.group_by("model").agg((pl.col("label") == pl.col("predicted")).mean()).rows()
    )
    for row in rows:
        assert row["difference"] == pytest.approx(accuracy[row["model"]] - accuracy["base"])
        assert row["low"] < row["difference"] < row["high"] and row["p"] <= row["p_holm"]


def test_the_printed_table_with_the_papers_test(tmp_path, capsys):
    THREE.write_csv(tmp_path / "p.csv")
    arguments = ["--baseline", "base", "--metric", "f1:01", "--difference", "5", "--replication"]
    assert main(["significance", str(tmp_path / "p.csv"), *arguments]) == 0
    out = capsys.readouterr().out
    for expected in ("F1 of 01", "To detect 5 points", "as tuned here", "A replication", "0/0"):
        assert expected in out


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: f"Our results\n\nsep=,\n{text},,,,\n\n".replace("model,", " Model ,").encode(),
        lambda text: text.replace(",", ", ").replace("\n", ",\n").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["clean", "excel", "utf-16", "title and empty rows", "spaces and an empty column", "gzip"],
)
def test_a_csv_as_people_save_it(tmp_path, save):
    (tmp_path / "p.csv").write_bytes(save(THREE.write_csv()))
    assert_frame_equal(significance(tmp_path / "p.csv", "base"), significance(THREE, "base"))


def test_a_byte_that_does_not_decode_is_named(tmp_path, monkeypatch):
    header = b"model,seed,example,label,predicted\n"
    monkeypatch.setattr("gele_ray.data.readers.decoding.DETECTION_BYTES", len(header))
    (tmp_path / "p.csv").write_bytes(header + "café,1,1,a,a\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2: not utf-8 text\. Save the file as UTF-8"):
        significance(tmp_path / "p.csv", "base")


def test_row_order_and_the_kind_of_frame_do_not_matter():
    expected = significance(THREE, "base", "macro_f1").sort("model")
    shuffled = THREE.sample(fraction=1, shuffle=True, seed=0)
    for table in (shuffled, shuffled.to_pandas(), shuffled.to_arrow(), shuffled.lazy()):
        assert_frame_equal(significance(table, "base", "macro_f1").sort("model"), expected)


def test_one_seed_gives_no_p_unless_the_model_is_deterministic():
    frame = pl.concat([predictions({"svm": 0.5}, seeds=1), predictions({"net": 0.9})])
    assert significance(frame, "svm").select("p", "reason").row(0) == (None, "under 3 seeds")
    assert significance(frame, "svm", deterministic=["svm"])["verdict"][0] == "better"
    repeated = pl.concat([frame, frame.filter(model="svm").with_columns(pl.col("seed") + 1)])
    assert significance(repeated, "svm")["verdict"][0] == "better"
    with pytest.raises(InputError, match="'net' is named as deterministic, but its seeds differ"):
        significance(frame, "svm", deterministic=["net"])


def test_holms_family_is_one_dataset_and_split_and_drop_spans_two():
    frame = pl.concat(
        predictions(accuracies, seed=seed, dataset=dataset, split=split)
        for dataset in "xy"
        for seed, (split, accuracies) in enumerate(
            [("test", {"a": 0.9, "b": 0.9}), ("cross", {"a": 0.5, "b": 0.8})]
        )
    )
    found = significance(frame, "a")
    assert len(found) == 4 and found["p"].equals(found["p_holm"], check_names=False)
    drops = significance(frame, "a", "drop")
    assert drops.select("dataset", "split", "verdict").rows() == [
        (d, "cross", "better") for d in "xy"
    ]
    assert drops["difference"].max() < -0.25


def changed(column, value):
    where = (pl.col("model") == "weak") & (pl.col("example") == 7) & (pl.col("seed") == 1)
    return THREE.with_columns(pl.when(where).then(pl.lit(value)).otherwise(column).alias(column))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (THREE[:-1], "different examples: '299' is there for model 'base'.*not for model 'weak'"),
        (changed("example", 999), "different examples"),
        (changed("example", 8), "Example '8' stands twice for model 'weak', seed '1'"),
        (changed("label", "NA"), "Example '7' has one label .* and another"),
        (changed("predicted", None), "no `predicted` in row 3008"),
        (changed("predicted", "1.0"), "`predicted` has '1.0' where `label` has"),
        (THREE.with_columns(predicted=pl.lit("LABEL_0")), "No prediction of 'base' is one of"),
        (THREE.drop("seed"), "no column `seed`"),
        (THREE.filter(model="weak"), "Unknown model 'base'"),
        (THREE.filter(model="base"), "nothing to compare"),
        (THREE.clear(), "no rows"),
    ],
)
def test_predictions_that_cannot_be_paired_are_refused(frame, message):
    with pytest.raises(InputError, match=message):
        significance(frame, "base")


def test_a_ragged_row_is_refused(tmp_path):
    (tmp_path / "p.csv").write_text(THREE.write_csv() + "weak,1,7\n")
    with pytest.raises(InputError, match="line 3602: 3 fields"):
        significance(tmp_path / "p.csv", "base")


def test_a_studys_own_predictions_give_the_reports_verdicts(tmp_path):
    models = {
        "a": Scripted(curve=[0.6], seed_effect=0.02),
        "b": Scripted(curve=[0.7], seed_effect=0.01),
    }
    study = Study(datasets=[numbered()], models=models, metric="macro_f1", seeds=4)
    results = sweep_here(study, tmp_path).results
    frame = pl.concat(
        pl.read_parquet(tmp_path / path / "predictions.parquet").with_columns(
            model=pl.lit(model), seed=seed, dataset=pl.lit("numbered")
        )
        for path, model, seed in results.runs.select("path", "model", "seed").rows()
    )
    found = significance(frame.filter(split="test"), "a", "macro_f1")
    assert_frame_equal(found, as_frame(Comparisons(results).verdicts, "macro_f1"))
    gap = results.score("numbered", "b").mean - results.score("numbered", "a").mean
    assert 100 * found["difference"][0] == pytest.approx(gap)

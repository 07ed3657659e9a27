"""`predict` writes labels in the type that the model gives them."""

import json
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gele_ray.cli.main import main
from gele_ray.export.prediction_writers import added_columns
from gele_ray.export.predictor import Answer, Predictor
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import task_of
from tests.support import ROOT


@pytest.mark.parametrize(
    ("classes", "kind", "spelt"),
    [
        ([-1, 0], pa.int64(), ["-1", "0"]),
        ([0.5, 1.5], pa.float64(), ["0.5", "1.5"]),
        ([False, True], pa.bool_(), ["false", "true"]),
        (["01", "1"], pa.string(), ["01", "1"]),
    ],
)
def test_each_format_has_the_models_labels(classes, kind, spelt, tmp_path, monkeypatch):
    def stream(texts):
        return (Answer(label) for _, label in zip(texts, classes, strict=True))

    monkeypatch.setattr(Predictor, "of", lambda _: SimpleNamespace(classes=classes, stream=stream))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("so bad\nso good\n")
    for ending in ("parquet", "jsonl", "csv"):
        model = ROOT / "tests/released/format-1/LSVM"
        assert main(["predict", str(model), "in.txt", f"--out=out.{ending}"]) == 0
    column = pq.read_table("out.parquet")["predicted"]
    assert (column.type, column.to_pylist()) == (kind, classes)
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert repr([json.loads(line)["predicted"] for line in lines]) == repr(classes)
    rows = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert [row.split(",")[1] for row in rows] == spelt
    several = Decision(task_of(spelt, True))
    assert added_columns(several, classes).field("predicted").type == pa.list_(kind)

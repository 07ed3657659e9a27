"""`predict --address`, on a real Ray."""

import io
from contextlib import closing

import polars as pl
import pytest
from pyarrow import fs

from gele_ray import Row
from gele_ray.cli.main import main
from gele_ray.models import NaiveBayes
from tests.cluster.exports import TEXTS, assert_as_local, exported
from tests.cluster.harness import Cluster, until
from tests.tiny import reviews

pytestmark = pytest.mark.xdist_group("ray")


def test_this_machines_ray_gives_the_local_answers_in_order(laptop, blend, tmp_path):
    texts = TEXTS * 20  # three blocks
    rows = pl.DataFrame({"id": range(len(texts)), "text": texts, "tags": [["a"]] * len(texts)})
    (tmp_path / "in").mkdir()
    rows[:700].write_parquet(tmp_path / "in/a.parquet")
    rows[700:].write_parquet(tmp_path / "in/b.parquet")
    out = tmp_path / "out.parquet"
    done = laptop.run("predict", blend, tmp_path / "in", "--out", out, "--address", "local")
    assert done.out == f"Wrote 1,260 rows to {out}.\n"
    assert "Warning" not in done.err and "INFO" not in done.err
    found = pl.read_parquet(out)
    assert found.select(rows.columns).equals(rows)
    assert_as_local(found.to_dicts(), blend, texts)
    until(lambda: not laptop.processes(), 30)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-workers", "2"], "Add --address"),
        (["--address", "http://127.0.0.1:9"], "cannot find in.csv"),
        (["--address", "local", "--gpus-per-worker", "2"], "at most one GPU"),
    ],
)
def test_flags_that_cannot_work_are_refused(blend, capsys, flags, cause):
    assert main(["predict", str(blend), "in.csv", "--out", "/out.csv", *flags]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.cluster
def test_every_family_on_nodes_that_cannot_see_the_export(cluster, every_export):
    pl.DataFrame({"text": TEXTS}).write_parquet(cluster.folder / "in.parquet")
    for number, home in enumerate(every_export.values()):
        out = cluster.folder / f"{number}.parquet"
        flags = "--out", out, "--address", cluster.address, "--trust-code"
        cluster.run("predict", home, "in.parquet", *flags)
        assert_as_local(pl.read_parquet(out).to_dicts(), home)
    assert any(list(cache.glob("exports/*/model.json")) for cache in cluster.nodes)


@pytest.mark.cluster
def test_a_job_reads_and_writes_s3(cluster, blend, s3, tmp_path):
    (tmp_path / "in").mkdir()
    pl.DataFrame({"note": "so it was", "body": TEXTS}).write_csv(tmp_path / "in/a.csv")
    places = []
    for folder in (blend, tmp_path / "in"):
        store, path = fs.FileSystem.from_uri(uri := s3.new_folder())
        fs.copy_files(str(folder), path, destination_filesystem=store)
        places.append(uri)
    out = s3.new_folder().replace("?", ".jsonl?")
    command = ["predict", *places, "--out", out, "--address", cluster.dashboard, "--text", "body"]
    assert "Wrote 63 rows to s3://bucket/" in cluster.run(*command).err
    written = store.open_input_stream(fs.FileSystem.from_uri(out)[1]).read()
    assert_as_local(pl.read_ndjson(io.BytesIO(written)).to_dicts(), blend)
    assert "is there already" in cluster.run(*command, status=2).err


def slowly(text):
    import time

    if "poison" in text:
        raise ValueError("refused")
    time.sleep(0.001)
    return text


@pytest.mark.cluster
def test_a_lost_node_costs_no_row_and_a_failure_leaves_no_file(tmp_path):
    home = exported(tmp_path, reviews(400, 0), {"m": Row(NaiveBayes(), preprocess=slowly)})["m"]
    rows = reviews(50_000, 1).with_row_index("id")
    with closing(Cluster(tmp_path / "cluster")) as cluster:
        nodes = [cluster.add_node(), cluster.add_node()]
        rows.write_parquet(cluster.folder / "in.parquet")
        flags = "--address", cluster.address, "--trust-code"
        running = cluster.start("predict", home, "in.parquet", "--out", "out.parquet", *flags)
        until(lambda: all(list(cache.glob("exports/*/model.json")) for cache in nodes))
        until(lambda: any(p.stat().st_size > 100 for p in cluster.folder.glob(".*.partial")))
        assert running.process.poll() is None
        cluster.remove_node(nodes[0])
        running.ends_with(0)
        found = pl.read_parquet(cluster.folder / "out.parquet")
        assert found.select(rows.columns).equals(rows)
        assert_as_local(found[::50].to_dicts(), home, found["text"][::50])

        (cluster.folder / "bad.txt").write_text("so good\npoison\n")
        failed = cluster.run("predict", home, "bad.txt", "--out", "bad.csv", *flags, status=1)
        assert "failed on 'poison'" in failed.err and "Traceback" not in failed.err
        assert not (cluster.folder / "bad.csv").exists()

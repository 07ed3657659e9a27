"""`predict --address`, on a real Ray."""

import io
import sys
from contextlib import closing
from dataclasses import replace

import polars as pl
import pytest
from pyarrow import fs

from gele_ray import Row
from gele_ray.cli.main import main
from gele_ray.inference.export import Export
from gele_ray.models import NaiveBayes
from tests.cluster.exports import TEXTS, assert_as_local, exported
from tests.cluster.harness import Cluster, until
from tests.tiny import reviews

pytestmark = pytest.mark.xdist_group("ray")


# Runs the command that follows it with one GPU, which Ray only counts, and a model that wants it.
WITH_A_GPU = """
import sys
from gele_ray.cli.main import main
from gele_ray.inference.export import Export
from gele_ray.schedule.cost import resources

Export.gpu_share = 0.25
resources._gpus = lambda: 1
sys.exit(main(sys.argv[4:]))
"""


def test_this_machines_ray_gives_the_local_answers_in_order_on_a_gpu(laptop, blend, tmp_path):
    texts = TEXTS * 20
    long = " ".join(["a" * 99] * 6000)
    texts[100:102] = texts[900:902] = long, long  # each pair ends a block
    rows = pl.DataFrame({"id": range(len(texts)), "text": texts, "tags": [["a"]] * len(texts)})
    (tmp_path / "in").mkdir()
    rows[:700].write_parquet(tmp_path / "in/a.parquet")
    rows[700:].write_parquet(tmp_path / "in/b.parquet")
    out = tmp_path / "out.parquet"
    command = "predict", blend, tmp_path / "in", "--out", out, "--address", "local"
    before = [sys.executable, "-c", WITH_A_GPU]
    done = laptop.run(*command, before=before, GELE_RAY_LOGICAL_GPUS="1")
    assert "and 0.25 GPU each" in done.err
    assert done.out == f"Wrote 1,260 rows to {out}.\n"
    assert "Warning" not in done.err and "INFO" not in done.err
    found = pl.read_parquet(out)
    assert found.select(rows.columns).equals(rows)
    assert_as_local(found.to_dicts(), blend, texts)
    until(lambda: not laptop.processes(), 30)


@pytest.mark.parametrize(("encoders", "share"), [(0, 0), (1, 0.25), (3, 0.75), (5, 1)])
def test_a_blend_takes_the_sum_of_its_members_shares_of_a_gpu(blend, encoders, share):
    export = Export.open(blend, trust_code=False)
    words, encoder = (Export.open(blend.with_name(f"export-{n}"), False).about for n in (0, 1))
    about = export.about | {"members": [words, *[encoder] * encoders]}
    assert replace(export, about=about).gpu_share == share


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

"""A model of pairs with columns, on a real Ray."""

import polars as pl
import pytest

from gele_ray import load_model
from tests.cluster.exports import call
from tests.cluster.harness import until
from tests.export.test_fields import home, rows  # noqa: F401

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("ray")]


def test_ray_data_gives_the_local_answers(laptop, home, tmp_path):  # noqa: F811
    rows(40, 5).write_csv(new := tmp_path / "new.csv")
    out = tmp_path / "out.parquet"
    laptop.run("predict", home / "model", new, "--out", out, "--address", "local")
    expected = load_model(home / "model").predict(rows(40, 5))
    assert pl.read_parquet(out)["predicted"].to_list() == expected and len(set(expected)) == 2


def test_a_real_server_gives_the_local_answers(laptop, home):  # noqa: F811
    server = laptop.start("serve", home / "model", "--port", 0)
    until(lambda: server.out or server.process.poll() is not None)
    status, found = call(server.out.split()[-1], {"texts": rows(40, 5).to_dicts()})
    expected = load_model(home / "model").predict(rows(40, 5))
    assert status == 200 and [answer["predicted"] for answer in found["predictions"]] == expected

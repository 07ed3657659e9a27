import os
from contextlib import closing

import polars as pl
import pytest

from gele_ray.schedule.cell_spec import capped
from gele_ray.study.study_file import load_study
from tests.cluster.exports import abstaining_blend, exported
from tests.cluster.harness import S3, Cluster, Machine, outcome, write_study
from tests.custom_models import every_family
from tests.support import sweep_here
from tests.tiny import labelled


@pytest.fixture(scope="session")
def s3():
    server = S3()
    yield server
    server.down()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """What the study gives without Ray, in one process."""
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GELE_RAY_CACHE", str(folder / "cache"))
        sweep_here(load_study(write_study(folder)), folder / "results", "mine")
    return outcome(folder / "results")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as made:
        made.add_node()
        made.add_node()
        made.study = write_study(made.folder / "study")
        yield made


@pytest.fixture
def laptop(tmp_path):
    with closing(Machine(tmp_path / "laptop")) as made:
        made.study = write_study(made.folder / "study")
        yield made


@pytest.fixture
def isolated():
    """`ray start`, `ray stop` and `ray up` listen on every interface, ask cloud metadata addresses
    and end other people's Ray. So they run only through a command that walls them in."""
    wrapper = os.environ.get("GELE_RAY_TEST_ISOLATE")
    if not wrapper or os.geteuid():
        pytest.skip("needs root, and GELE_RAY_TEST_ISOLATE: see CONTRIBUTING.md")
    return os.path.abspath(wrapper)  # noqa: PTH100


@pytest.fixture(scope="session")
def blend(tmp_path_factory, tiny_bert):
    return abstaining_blend(tmp_path_factory.mktemp("blend"), tiny_bert)


@pytest.fixture(scope="session")
def every_export(tmp_path_factory, tiny_bert, tiny_elmo, blend):
    models = {name: capped(model, 3) for name, model in every_family(tiny_bert, tiny_elmo).items()}
    data = pl.DataFrame(labelled(300, 0), ["text", "label"], orient="row")
    homes = exported(tmp_path_factory.mktemp("families"), data, models)
    several = data.with_columns(
        label=pl.when(pl.col("text").str.contains("film"))
        .then(pl.concat_list("label", pl.lit("film")))
        .otherwise(pl.concat_list("label"))
    )
    homes |= exported(tmp_path_factory.mktemp("several"), several, {"labels": models["NGRAM"]})
    return homes | {"blend": blend}

"""Ray's autoscaler and launcher, as far as they go without a cloud."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import python

pytestmark = pytest.mark.cluster


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as made:  # short, for the paths of Ray's sockets
        yield Path(made)


def played(scene, folder, isolated):
    home = {"LOOPBACK_HOME": str(folder / "home")}
    done = python("-m", "tests.cluster.launched", scene, folder, before=[isolated], **home)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return json.loads((folder / "seen.json").read_text())


def test_gpu_nodes_come_for_a_study_and_go_when_it_ends(folder, isolated):
    seen = played("autoscaler", folder, isolated)
    assert "with 1 CPU each" in seen["err"]  # for scikit-learn
    assert "6 workers with 0.5 CPU and 0.25 GPU each" in seen["err"]
    assert (seen["gpus"][0], max(seen["gpus"]), seen["gpus"][-1]) == (0, 2, 0)
    assert max(seen["wanted"]) == 6  # of the 8 that there is room for


def test_ray_up_gives_a_cluster_where_the_commands_need_no_flags(folder, isolated):
    if not (Path("/usr/sbin/sshd").exists() and shutil.which("rsync")):
        pytest.skip("needs sshd and rsync")
    seen = played("local_yaml", folder, isolated)
    assert "on the cluster (2 workers" in seen["sweep"] and "Ray dashboard" not in seen["sweep"]
    assert f"{folder}/results/tables/gele_table5" in seen["tables"]
    assert f"{folder}/127.0.0.1/gele-ray/gele_ray" in seen["package"]

"""What `gele_ray/cluster/internals.py` does without a running Ray. Sweeps test the rest."""

import re
from pathlib import Path

from gele_ray.cluster import internals
from tests.support import ROOT, python


def test_no_other_file_uses_rays_internals():
    private = re.compile(r"\bray(\.\w+)*\._[a-z]|ray\.train\.v2|__internal_")
    files = (ROOT / "gele_ray").rglob("*.py")
    assert [path.name for path in files if private.search(path.read_text())] == ["internals.py"]


def test_a_starting_head_learns_where_it_runs_without_asking_the_network(monkeypatch):
    from ray._common.usage.usage_lib import get_cluster_config_to_report

    asked = []
    monkeypatch.setattr("requests.get", lambda url, **_: asked.append(url))
    with internals.no_cloud_metadata_queries():
        found = get_cluster_config_to_report(str(Path("~/ray_bootstrap_config.yaml").expanduser()))
    assert (found.cloud_provider, asked) == ("local", [])


def test_a_wait_for_a_node_is_told_from_a_fault():
    from ray.train import ControllerError
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    assert internals.waited_for_a_node(ControllerError(WorkerGroupStartupTimeoutError(1)))
    assert not internals.waited_for_a_node(ControllerError(RuntimeError()))


def test_a_workers_title_is_one_word_that_ray_does_not_overwrite():
    script = (
        "import psutil, ray\nfrom gele_ray.cluster.internals import set_worker_title\n"
        "set_worker_title('first')\nset_worker_title('CNN on texts')\n"
        "ray._raylet.setproctitle('ray::Other')\nprint(ascii(psutil.Process().cmdline()[0]))"
    )
    assert python("-c", script).stdout.strip() == r"'CNN\xa0on\xa0texts'"


def test_a_finished_trial_can_be_emptied_and_dropped():
    from ray.tune.experiment import Trial

    trials = [Trial("any", config={"job": 1}, stub=True) for _ in range(3)]
    for trial in trials[1:]:
        trial.set_status(Trial.TERMINATED)
        internals.forget_trial(trial)
    kept = list(trials)
    internals.drop_finished(kept)
    assert kept == [trials[0], trials[2]] and [t.config for t in kept] == [{"job": 1}, {}]

import pytest

from gele_ray import InputError
from gele_ray.sweep.cluster.resources import Capacity, NodeType, Share
from gele_ray.sweep.options import Options

LAPTOP = Capacity([NodeType(8, 0)], max_workers=6)
CLUSTER = Capacity([NodeType(0, 0), NodeType(8, 2, count=3)], max_workers=100)


@pytest.mark.parametrize(
    ("capacity", "uses_gpu", "flags", "share", "workers"),
    [
        (LAPTOP, True, {}, Share(0, 1), 6),
        (LAPTOP, True, {"cpus_per_trial": 3}, Share(0, 3), 2),
        (CLUSTER, True, {}, Share(0.25, 1), 24),
        (CLUSTER, False, {"gpus_per_trial": 0.5}, Share(0, 1), 24),
        (CLUSTER, True, {"gpus_per_trial": 0.4}, Share(0.4, 1), 12),  # two a card, not 2.5
        (CLUSTER, True, {"gpus_per_trial": 0}, Share(0, 1), 24),
        (Capacity([NodeType(2, 1)], 9), True, {}, Share(0.25, 0.5), 4),
    ],
)
def test_shares_and_workers(capacity, uses_gpu, flags, share, workers):
    assert capacity.share(uses_gpu, Options(**flags)) == share
    assert capacity.workers(share) == workers


@pytest.mark.parametrize(
    ("capacity", "flags", "fix"),
    [
        (LAPTOP, {"gpus_per_trial": 0.25}, "--gpus-per-trial"),
        (CLUSTER, {"cpus_per_trial": 9}, "--cpus-per-trial"),  # 24 in all, but 8 a node
    ],
)
def test_a_request_that_no_node_can_meet_is_refused(capacity, flags, fix):
    with pytest.raises(InputError, match=fix):
        capacity.share(True, Options(**flags))

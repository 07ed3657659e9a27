from dataclasses import replace

import pytest
import torch

from gele_ray import InputError, Study
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.devices import claim_device
from gele_ray.models import Elmo, Gele, LinearSvm, Transformer
from gele_ray.schedule.cost import resources
from gele_ray.schedule.cost.resources import Capacity, NodeType, Share
from gele_ray.study.options import Options
from tests.support import TINY, numbered, python, sweep_here

LAPTOP = Capacity([NodeType(8, 0)], max_workers=6)
CLUSTER = Capacity([NodeType(0, 0), NodeType(8, 2, count=3)], max_workers=100)


@pytest.mark.parametrize(
    ("capacity", "gpu_share", "flags", "share", "workers"),
    [
        (LAPTOP, 0.25, {}, Share(0, 1), 6),
        (LAPTOP, 0.25, {"cpus_per_trial": 3}, Share(0, 3), 2),
        (CLUSTER, 0.25, {}, Share(0.25, 1), 24),
        (CLUSTER, 0, {"gpus_per_trial": 0.5}, Share(0, 1), 24),
        (CLUSTER, 0.25, {"gpus_per_trial": 0.4}, Share(0.4, 1), 12),  # two a card, not 2.5
        (CLUSTER, 0.25, {"gpus_per_trial": 0}, Share(0, 1), 24),
        (CLUSTER, 0.5, {}, Share(0.5, 1), 12),
        (replace(CLUSTER, asked_for=5), 0.25, {}, Share(0.25, 1), 5),
        (Capacity([NodeType(2, 1)], 9), 0.25, {}, Share(0.25, 0.5), 4),
    ],
)
def test_shares_and_workers(capacity, gpu_share, flags, share, workers):
    assert capacity.share(gpu_share, Options(**flags)) == share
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
        capacity.share(0.25, Options(**flags))


def test_each_kind_of_model_has_its_share_of_a_gpu():
    models = [Gele(), Transformer(), Transformer(fine_tune=True), Elmo(fine_tune=True), LinearSvm()]
    assert [model.gpu_share for model in models] == [0.25, 0.25, 0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("share", "fix"),
    [
        (0.1, "--gpus-per-trial 0.2."),
        (0.125, "--gpus-per-trial 0.25."),
        (0.25, "--gpus-per-trial 0.5."),
        (0.4, "--gpus-per-trial 1."),
        (0.5, "--gpus-per-trial 1."),
        (1, "Lower its batch_size"),
    ],
)
def test_a_run_beyond_its_gpu_memory_names_the_share_to_ask_for(share, fix):
    assert fix in Hardware(gpu=share).cause_of(torch.OutOfMemoryError("CUDA out of memory"))


def test_a_lack_of_ram_is_not_blamed_on_the_gpu():
    from ray.exceptions import OutOfMemoryError

    cause = Hardware(gpu=0.25).cause_of(OutOfMemoryError("the node is low on memory"))
    assert "the node is low on memory" in cause and "GPU" not in cause


def test_a_worker_caps_its_gpu_memory_at_its_share_less_the_cuda_context(monkeypatch):
    card, caps = type("Card", (), {"total_memory": 20e9}), []
    monkeypatch.setattr(Hardware, "has_usable_gpu", lambda own: own.gpu > 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", caps.append)
    for share in (0, 0.25, 1):
        claim_device(Hardware(gpu=share, threads=0))
    assert caps == [pytest.approx(0.225), 1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot use CUDA")
def test_a_gpu_that_torch_cannot_use_ends_the_sweep_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.delenv("GELE_RAY_LOGICAL_GPUS", raising=False)
    monkeypatch.setattr(resources, "this_machine", lambda _: Capacity([NodeType(2, 1)], 2))
    with pytest.raises(InputError, match=r"0.25 of a GPU, but torch .* cannot use it: \w+"):
        sweep_here(Study(datasets=[numbered()], models={"CNN": TINY}), tmp_path)
    assert not (tmp_path / "runs").exists()


@pytest.mark.gpu
def test_the_cap_holds_on_a_real_gpu():
    script = (
        "import torch\nfrom gele_ray.encoders.devices import Hardware, claim_device\n"
        "size = torch.cuda.get_device_properties(0).total_memory * 3 // 10\n"
        "torch.empty(size, dtype=torch.uint8, device=claim_device(Hardware(gpu=0.25)))"
    )
    assert "OutOfMemoryError" in python("-c", script).stderr

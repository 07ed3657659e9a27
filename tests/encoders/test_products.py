"""The products that go through oneDNN, whatever this CPU is, against torch's own."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel

from benchmarks import plain
from gele_ray.encoders import products
from gele_ray.encoders.transformer import load_pretrained
from tests.models.test_gele_against_plain import AWKWARD, MODELS, packed, pair

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")

SIZES = st.sampled_from([1, 2, 31, 32, 33, 300])
LAYOUTS = {
    "dense": lambda *shape: torch.randn(shape),
    "transposed": lambda *shape: torch.randn(shape[::-1]).T,
    "some columns": lambda rows, columns: torch.randn(rows, 2 * columns)[:, columns:],
    "one row, repeated": lambda rows, columns: torch.randn(columns).expand(rows, columns),
}
MATRICES = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)


@pytest.fixture(autouse=True, scope="module")
def onednn_for_every_size():
    with mock.patch.multiple(products, onednn_is_faster=lambda: True, FEWEST_MULTIPLICATIONS=1):
        yield


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@settings(max_examples=60)
@given(SIZES, SIZES, SIZES, MATRICES, MATRICES, MATRICES, st.integers(0, 2))
def test_products_and_their_gradients_are_torchs(n, d, k, first, second, third, frozen):
    torch.manual_seed(0)
    rows, weight, grad = first(n, d), second(k, d), third(n, k)
    products.add_linear(total := torch.ones(n, k), rows, weight)
    assert_close(total, 1 + rows @ weight.T)
    products.add_weight_gradient(total := torch.ones(k, d), grad, rows)
    assert_close(total, 1 + grad.T @ rows)

    given = [rows, weight, torch.randn(k)]
    trained = [tensor.requires_grad_() for i, tensor in enumerate(given) if i != frozen]
    found, expected = products.linear(*given).mul_(2), F.linear(*given) * 2
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out, trained, grad) for out in (found, expected)))


def gradients(network, output):
    output.square().sum().backward()
    return {name: p.grad.to_dense() for name, p in network.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("name", ["CNN-CNN-S", "RNN-CNN-A", "DRNN", "RNN-DRNN-A"])
def test_geles_logits_and_gradients_are_the_plain_models(name):
    ours, theirs = (network.float().eval() for network in pair(MODELS[name]))
    found, expected = ours(packed(AWKWARD)), theirs(plain.pad(AWKWARD))
    assert_close(found, expected)
    found, expected = gradients(ours, found), gradients(theirs, expected)
    assert len(found) > 4
    assert_close(found, {name: expected[name] for name in found})


def test_an_encoder_multiplies_with_onednn_and_agrees_with_the_librarys_own(tiny_bert):
    ours, theirs = load_pretrained(AutoModel, tiny_bert), AutoModel.from_pretrained(tiny_bert)
    ids = torch.arange(15).view(3, 5)
    with mock.patch.object(products, "_onednn", wraps=products._onednn) as onednn:
        found, expected = (model(ids).last_hidden_state[..., 0] for model in (ours, theirs))
    assert onednn.call_count == sum(type(m) is torch.nn.Linear for m in theirs.modules())
    assert_close(found, expected)
    assert_close(gradients(ours, found), gradients(theirs, expected))


def test_bf16_and_an_exported_graph_keep_to_stock_operations():
    layer, rows = torch.nn.Linear(4, 3), torch.randn(2, 4)
    products.speed_up_linear_layers(layer)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(rows).dtype == torch.bfloat16
    assert "mkldnn" not in str(torch.export.export(layer, (rows,)).graph)

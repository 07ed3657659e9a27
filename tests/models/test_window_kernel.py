"""The Triton kernel against `nn.GRU`, and through Triton's compiler. `make test-kernel`."""

from importlib.util import find_spec

import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton: make test-kernel")

AGAINST_GRU = """
import sys, torch
from gele_ray.models.gele import gru
from gele_ray.models.gele.window_kernel import Windows

windows, size, steps = map(int, sys.argv[2:])
torch.set_default_device(sys.argv[1])
torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.manual_seed(0)
cell, slots = gru.Gru(5, size), torch.randint(9, (steps, windows))
vectors = torch.randn(9, 5, requires_grad=True)
start = torch.randn(windows, size, requires_grad=True)
grad = torch.randn(windows, size) * (torch.rand(windows, 1) < 0.7)  # some windows win nothing
inputs = [vectors, start, *cell.parameters()]
ours = Windows.apply(gru.project(cell, vectors), slots, start, cell.weight_hh_l0, cell.bias_hh_l0)
theirs = cell(vectors[slots], start[None])[1][0]
torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
gradients = [torch.autograd.grad(last, inputs, grad) for last in (ours, theirs)]
torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
"""
COMPILES = """
import sys, triton
from triton.backends.compiler import GPUTarget
from gele_ray.models.gele.resident import window_kernel as kernels

fixed = {"H": 300, "DEPTH": kernels.DEPTH, "PRECISION": "tf32", **kernels.BLOCK}
kinds = {"slots": "*i64", "windows": "i32", "grad_table": "*fp32"}
kinds |= dict.fromkeys(fixed, "constexpr")
for kernel in (kernels.step_forward, kernels.step_backward):
    signature = {name: kinds.get(name, sys.argv[1]) for name in kernel.arg_names}
    constants = {name: fixed[name] for name in fixed if name in signature}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    built = triton.compile(source, target=GPUTarget("cuda", int(sys.argv[2]), 32))
    assert built.asm["cubin"] and built.metadata.shared <= 99 * 1024  # an A10G's limit
"""


def run(script, *arguments, **environment):
    home = find_spec("triton").origin.removesuffix("/triton/__init__.py")
    done = python("-c", script, *arguments, PYTHONPATH=f"{ROOT}:{home}", **environment)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("windows", "size", "steps"), [(1, 1, 1), (64, 64, 2), (70, 300, 4)])
def test_states_and_gradients_equal_torchs(device, windows, size, steps):
    run(AGAINST_GRU, device, windows, size, steps, TRITON_INTERPRET=str(int(device == "cpu")))


@pytest.mark.parametrize(("kind", "capability"), [("*fp32", 86), ("*bf16", 90)])
def test_it_compiles_for_real_gpus(kind, capability, tmp_path):
    run(COMPILES, kind, capability, TRITON_CACHE_DIR=str(tmp_path))

"""A device that computes on the CPU, and counts what a GPU would be asked to do.

Its tensors hold CPU data and report the device "pretend". Mixing them with CPU tensors raises, as
on CUDA. Autocast casts nothing. Importing this registers the device for the whole process.
"""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from gele_ray.common.hardware import Hardware
from gele_ray.encoders import devices, sentence_network, state_network
from gele_ray.encoders.devices import claim_device
from gele_ray.models import torch_learner
from gele_ray.models.contextual import learner

aten = torch.ops.aten


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, state, *_):
        torch.set_rng_state(state)

    @contextmanager
    def device(self, _):
        yield


_setup_privateuseone_for_python_backend("pretend", Backend())
DEVICE = torch.device("pretend", 0)
AUTOCAST = torch.library.Library("_", "IMPL")
AUTOCAST.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")

ALLOCATE = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view}
# The host needs their values, or the size of their result.
READ = {aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.masked_select, aten.equal}
COPY = {aten._to_copy, aten.copy_}
# CUDA has one kernel or library call for each of these, where the CPU would run their parts.
FUSED = {torch.gru, torch.lstm, F.scaled_dot_product_attention, F.dropout}


class Counts:
    operations, waits = Counter(), Counter()
    uploaded_bytes = 0


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        own = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        own.held = held
        return own

    def untyped_storage(self):
        return self.held.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return run(operation, arguments, options or {})


_foreach_utils._foreach_supported_types.append(OnDevice)


def held(value):
    return value.held if isinstance(value, OnDevice) else value


def on_device(value):
    return OnDevice(value) if isinstance(value, torch.Tensor) else value


def run(operation, arguments, options):
    kind, target = operation.overloadpacket, options.get("device")
    tensors = [t for t in tree_flatten((arguments, options))[0] if isinstance(t, torch.Tensor)]
    ours = {id(t.held): t for t in tensors if isinstance(t, OnDevice)}
    to_device = target.type == DEVICE.type if target else bool(ours)
    if not ours and not to_device:
        return operation(*arguments, **options)
    mixed = any(t.dim() and not isinstance(t, OnDevice) for t in tensors)
    if kind in COPY:
        _count_copy(operation, arguments, options, to_device)
    elif mixed and kind is not aten._pack_padded_sequence:  # which wants its lengths on the host
        raise RuntimeError(f"{operation} was given tensors on two devices")
    masks = kind in (aten.index, aten.index_put_) and any(
        t.dtype == torch.bool for t in tensors[1:]
    )
    if kind in READ or masks:
        Counts.waits[kind.__name__] += 1
    if not operation.is_view and kind not in ALLOCATE:
        Counts.operations[kind.__name__] += 1
    plain = tree_map(held, options) | ({"device": torch.device("cpu")} if target else {})
    found = operation(*tree_map(held, arguments), **plain)
    if kind is aten._pack_padded_sequence:
        return OnDevice(found[0]), found[1]
    if kind is aten.copy_:
        return arguments[0]
    return (
        tree_map(lambda t: ours.get(id(t)) if id(t) in ours else on_device(t), found)
        if to_device
        else found
    )


def _count_copy(operation, arguments, options, to_device):
    into = operation.overloadpacket is aten.copy_
    source = arguments[into]
    to_device = isinstance(arguments[0], OnDevice) if into else to_device
    if isinstance(source, OnDevice) and not to_device:
        Counts.waits["copy to the host"] += 1
    elif not isinstance(source, OnDevice):
        Counts.uploaded_bytes += source.nbytes
        if source.dim() and not (any(arguments[2:]) or options.get("non_blocking")):
            Counts.waits["blocking copy to the device"] += 1


class Fused(torch.autograd.Function):
    """Runs a function on the held tensors, as one operation forward and one backward."""

    @staticmethod
    def forward(ctx, function, structure, *leaves):
        Counts.operations[function.__name__] += 1
        ctx.name, needs = function.__name__, ctx.needs_input_grad[2:]
        ctx.inputs = [
            leaf.held.detach().requires_grad_() if needed else held(leaf)
            for leaf, needed in zip(leaves, needs, strict=True)
        ]
        arguments, options = tree_unflatten(ctx.inputs, structure)
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(*[lambda t: t] * 2):
            ctx.outputs = tree_flatten(function(*arguments, **options))[0]
        return tuple(OnDevice(output.detach()) for output in ctx.outputs)

    @staticmethod
    def backward(ctx, *grads):
        Counts.operations[f"{ctx.name} backward"] += 1
        needs = ctx.needs_input_grad[2:]
        wanted = [own for own, needed in zip(ctx.inputs, needs, strict=True) if needed]
        with _disable_current_modes():
            found = iter(torch.autograd.grad(ctx.outputs, wanted, [grad.held for grad in grads]))
        return None, None, *(OnDevice(next(found)) if needed else None for needed in needs)


class Factories(TorchDispatchMode):
    """Catches what has no tensor of ours among its inputs, such as `zeros` and uploads."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return run(operation, arguments, options or {})


class Functions(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function in (torch.tensor, torch.as_tensor) and (device := options.get("device")):
            return function(*arguments, **{**options, "device": None}).to(device)
        idle = function is F.dropout and not (options["training"] and options["p"])
        if function not in FUSED or idle or not isinstance(arguments[0], OnDevice):
            return function(*arguments, **options)
        if function in (torch.gru, torch.lstm) and torch.is_autocast_enabled(DEVICE.type):
            raise RuntimeError("under autocast, cuDNN would run this in fp16")
        leaves, structure = tree_flatten((arguments, options))
        outputs = Fused.apply(function, structure, *leaves)
        return outputs if len(outputs) > 1 else outputs[0]


@contextmanager
def pretend_gpu(memory):
    """Within it, the models take the pretend device for a GPU share of `memory` bytes."""

    def claim(hardware):
        return DEVICE if hardware.gpu else claim_device(hardware)

    with (
        patch.object(devices, "claim_device", claim),
        patch.object(torch_learner, "claim_device", claim),
        patch.object(state_network, "claim_device", claim),
        patch.object(sentence_network, "claim_device", claim),
        patch.object(learner, "share_bytes", lambda _: memory),
        # sentence-transformers encodes in inference mode, where operations arrive undecomposed.
        patch.object(torch._C, "_InferenceMode", lambda _: torch.no_grad()),
        torch.autograd.set_multithreading_enabled(False),
        Functions(),
        Factories(),
    ):
        yield Hardware(gpu=1, threads=0)


@contextmanager
def counted():
    Counts.operations, Counts.waits, Counts.uploaded_bytes = Counter(), Counter(), 0
    yield Counts
